"""What workers call."""

from fastapi import APIRouter

from .access import PREFIX

router = APIRouter(prefix=PREFIX)
