"""Results as CSV and JSON."""

from fastapi import APIRouter

from .access import PREFIX

router = APIRouter(prefix=PREFIX)
