"""Webhooks from GitHub and GitLab."""

from fastapi import APIRouter

from .access import PREFIX

router = APIRouter(prefix=PREFIX)
