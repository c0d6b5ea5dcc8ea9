"""The pages' routes."""

from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware

from ..core import report_text, text
from ..core.errors import NormwatchError
from ..service import alerts, overview, reports
from ..service.api.access import Reader as Viewer
from ..service.api.access import database_of
from ..service.api.app import error_reply, status_and_message
from . import figures

_HERE = Path(__file__).parent
_PLOTLY = f"/plotly-{version('plotly')}.min.js"
_ALERTS = 50
# Plotly sets styles on its elements and draws its icons from data addresses.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline';"
    " img-src 'self' data: blob:; frame-ancestors 'none'"
)

_templates = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"short": report_text.short, "subject": report_text.subject, "plural": text.plural}
_templates.globals["plotly"] = _PLOTLY

router = APIRouter(include_in_schema=False)


def add_pages(app: FastAPI) -> None:
    app.include_router(router)
    app.mount("/static", StaticFiles(directory=_HERE / "static"))
    app.add_middleware(GZipMiddleware, compresslevel=3)
    for error in (NormwatchError, HTTPException, RequestValidationError):
        app.add_exception_handler(error, _error)


@router.get("/")
def home(request: Request) -> Response:
    with database_of(request).reading() as session:
        return _page("home.html", projects=overview.public_projects(session))


@router.get("/projects/{project}")
def project_page(viewer: Viewer, environment: int | None = None) -> Response:
    shown = overview.overview(viewer.session, viewer.project, environment)
    name = viewer.project.name
    listed = alerts.listed(viewer.session, viewer.project, limit=_ALERTS)
    return _page(
        "project.html",
        project=name,
        overview=shown,
        alerts=listed,
        active=[alert for alert in listed if alert.state in alerts.ACTIVE],
        latency=figures.latency_history(name, shown.line),
        failures=figures.failure_history(name, shown.line),
    )


@router.get("/projects/{project}/commits/{sha}")
def commit_page(viewer: Viewer, sha: str) -> Response:
    report = reports.of_commit(viewer.session, viewer.project, sha)
    metrics = reports.sensitivity(viewer.session, viewer.project, sha)
    return _page(
        "commit.html",
        project=viewer.project.name,
        report=report,
        alerts=alerts.listed(viewer.session, viewer.project, commit=sha),
        failures=figures.findings_by_shape(report.findings),
        changes={
            each.environment.title: figures.latency_changes(each.environment.title, metrics, report.findings)
            for each in report.environments
        },
    )


@router.get(_PLOTLY)
def plotly_script() -> Response:
    path = str(files("plotly") / "package_data/plotly.min.js")
    return FileResponse(
        path, media_type="text/javascript", headers={"Cache-Control": "public, max-age=31536000, immutable"}
    )


def _page(template: str, status: int = 200, **context: Any) -> Response:
    headers = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}
    return HTMLResponse(_templates.get_template(template).render(context), status, headers)


def _error(request: Request, error: Exception) -> Response:
    if request.url.path.startswith(("/api/", "/healthz")):
        return error_reply(request, error)
    status, message = status_and_message(error)
    page = _page("error.html", status, code=status, message=message)
    page.headers.update(getattr(error, "headers", None) or {})
    return page
