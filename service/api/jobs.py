"""The fleet's jobs."""

from fastapi import APIRouter

from .access import PREFIX

router = APIRouter(prefix=PREFIX)
