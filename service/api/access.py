"""Who may do what. A route states its permission by the type of a parameter."""

import base64
import binascii
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.orm import Session

from .. import projects, tokens
from ..database import Database
from ..models import Project, Token

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


@dataclass(frozen=True)
class Reading:
    session: Session
    project: Project


@dataclass(frozen=True)
class Writing:
    """The route opens its own transaction, so that no lock is held while a body arrives."""

    database: Database
    project: str
    token_name: str


def database_of(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


def _reader(project: str, request: Request, bearer: Bearer) -> Iterator[Reading]:
    yield from _reading(request, project, bearer.credentials if bearer else None, "Bearer")


def _viewer(project: str, request: Request, bearer: Bearer) -> Iterator[Reading]:
    """A browser gives the token as the password of HTTP Basic authentication."""
    secret = bearer.credentials if bearer else _basic_password(request.headers.get("Authorization", ""))
    yield from _reading(request, project, secret, 'Basic realm="normwatch: the password is a token"')


def _writer(project: str, request: Request, bearer: Bearer) -> Writing:
    with database_of(request).reading() as session:
        token = _authorised(session, projects.find(session, project), bearer.credentials if bearer else None, "Bearer")
        return Writing(database_of(request), project, token.name)


def _reading(request: Request, name: str, secret: str | None, challenge: str) -> Iterator[Reading]:
    with database_of(request).reading() as session:
        project = projects.find(session, name)
        if not (project and project.public):
            _authorised(session, project, secret, challenge)
        assert project
        yield Reading(session, project)


def _authorised(session: Session, project: Project | None, secret: str | None, challenge: str) -> Token:
    """An unknown project is refused like a private one, so that names cannot be probed."""
    token = tokens.find(session, secret) if secret else None
    if token and project and token.project_id == project.id:
        return token
    # A browser asks for another password only after a 401.
    if token and challenge == "Bearer":
        raise HTTPException(403, "this token belongs to another project")
    problem = "this token is not valid for the project" if secret else "a token is needed, or there is no such project"
    raise HTTPException(401, problem, {"WWW-Authenticate": challenge})


def _basic_password(header: str) -> str | None:
    scheme, _, encoded = header.partition(" ")
    try:
        return base64.b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else None
    except (binascii.Error, ValueError):
        return None


Reader = Annotated[Reading, Depends(_reader)]
Viewer = Annotated[Reading, Depends(_viewer)]
Writer = Annotated[Writing, Depends(_writer)]
