"""Tokens that read and write one project. Only their digests are stored."""

import hashlib
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from .models import Project, Token


def create(session: Session, project: Project, name: str | None = None) -> str:
    secret = "nw_" + secrets.token_urlsafe(32)
    digest = _digest(secret)
    session.add(Token(project_id=project.id, name=name or digest[:8], digest=digest))
    return secret


def find(session: Session, secret: str) -> Token | None:
    return session.scalar(select(Token).where(Token.digest == _digest(secret)))


def _digest(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
