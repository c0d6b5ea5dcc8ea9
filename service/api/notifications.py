"""Where a project's notifications go, and its badge."""

from fastapi import APIRouter

from .access import PREFIX

router = APIRouter(prefix=PREFIX)
