"""Result files in other tools' formats."""

from fastapi import APIRouter

from .access import PREFIX

router = APIRouter(prefix=PREFIX)
