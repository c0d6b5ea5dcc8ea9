"""The routes under /api/v1/projects/{project}."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from ...core.errors import InputError
from ...core.page import Page
from ...core.report import Alert, Report, Sensitivity, Triage
from ...core.run import Run
from ...core.text import either
from ...core.words import FINDING_KINDS, AlertState
from .. import alerts, ingest, projects, reports
from .access import PREFIX, Reader, Writer
from .bodies import Body, ResultsBody, documented, parsed
from .paging import Paging

router = APIRouter(prefix=PREFIX)


class Stored(BaseModel):
    id: str
    commit: str
    results: int


class Access(BaseModel):
    project: str
    token: str


@router.get("/access")
def check_access(writer: Writer) -> Access:
    """Succeeds if the token may write to the project."""
    return Access(project=writer.project, token=writer.token_name)


@router.post("/runs", status_code=201, openapi_extra=documented(Run))
def store_run(writer: Writer, body: ResultsBody, response: Response) -> Stored:
    """Stores all of the run or none of it. The same run again gives 200, and its id with other content 409."""
    run = parsed(Run, body)
    with writer.database.writing() as session:
        receipt = ingest.store(session, projects.get(session, writer.project, lock=True), run)
    response.status_code = 201 if receipt.created else 200
    return Stored(id=receipt.id, commit=run.commit.sha, results=len(run.results))


@router.get("/runs/{id:path}", response_model_exclude_none=True)
def get_run(reader: Reader, id: str) -> Run:
    return ingest.fetch(reader.session, reader.project, id)


@router.get("/commits/{sha}/runs", response_model_exclude_none=True)
def list_runs(reader: Reader, sha: str) -> list[Run]:
    return ingest.fetch_all(reader.session, reader.project, sha)


@router.get("/commits/{sha}/report")
def get_report(reader: Reader, sha: str) -> Report:
    return reports.of_commit(reader.session, reader.project, sha)


@router.get("/commits/{sha}/sensitivity")
def get_sensitivity(reader: Reader, sha: str) -> list[Sensitivity]:
    """Each metric beside the baseline's, with the smallest slowdown that would fail the commit."""
    return reports.sensitivity(reader.session, reader.project, sha)


@router.get("/alerts")
def list_alerts(
    reader: Reader,
    paging: Paging,
    state: Annotated[list[AlertState], Query(default_factory=list)],
    kind: Annotated[list[str], Query(default_factory=list)],
    commit: str | None = None,
) -> Page[Alert]:
    """Open ones first, and worst first. `next` is the path of the following page."""
    if unknown := set(kind) - set(FINDING_KINDS):
        raise InputError(f'kind: unknown "{min(unknown)[:80]}"; use {either(FINDING_KINDS)}')
    return paging.page(alerts.listed(reader.session, reader.project, state, kind, commit, paging.offset, paging.fetch))


@router.get("/alerts/{id}")
def get_alert(reader: Reader, id: int) -> Alert:
    return alerts.get(reader.session, reader.project, id)


@router.patch("/alerts/{id}", openapi_extra=documented(Triage))
def triage_alert(writer: Writer, id: int, body: Body) -> Alert:
    change = parsed(Triage, body)
    who = f"{change.by} (token {writer.token_name})" if change.by else f"token {writer.token_name}"
    with writer.database.writing() as session:
        return alerts.triage(session, projects.get(session, writer.project, lock=True), id, change, who)
