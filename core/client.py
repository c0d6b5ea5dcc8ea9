"""The store behind a normwatch server."""

import time
import uuid
from collections.abc import Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter, ValidationError

from . import settings
from .errors import ConflictError, InputError, NormwatchError, NotFoundError, UnavailableError
from .page import Page
from .report import Alert, Report, Sensitivity, Triage
from .run import Run
from .words import AlertState

Reply = TypeVar("Reply")

_RETRY_SECONDS = (0.5, 2.0, 6.0)
_TRANSIENT = (429, 502, 503, 504)
_TIMEOUT = httpx.Timeout(120, connect=10)


class Client:
    def __init__(self, server: str, token: str | None, project: str) -> None:
        try:
            url = httpx.URL(server)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError("NORMWATCH_SERVER must be an address such as http://127.0.0.1:8000")
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("NORMWATCH_TOKEN is not a token; make one with `normwatch token create`")
        self._server = str(url.copy_with(username=None, password=None)).rstrip("/")
        self._base = f"{self._server}/api/v1/projects/{quote(project, safe='')}"
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def prepare(self, default_branch: str) -> None:
        self.call("GET", "/access", dict)

    def submit(self, runs: Sequence[Run]) -> None:
        # With an id, a retry of a request that did arrive stores nothing twice.
        runs = [run if run.id else run.model_copy(update={"id": uuid.uuid4().hex}) for run in runs]
        for position, run in enumerate(runs):
            try:
                self.call("POST", "/runs", dict, content=run.to_json())
            except NormwatchError as error:
                raise type(error)(f"{error}\n{self._keep(runs[position:])}") from None

    def review(self) -> None:
        """The server does this in the background."""

    def runs(self, sha: str) -> list[Run]:
        return self.call("GET", f"/commits/{quote(sha, safe='')}/runs", list[Run])

    def report(self, sha: str) -> Report:
        return self.call("GET", f"/commits/{quote(sha, safe='')}/report", Report)

    def sensitivity(self, sha: str) -> list[Sensitivity]:
        return self.call("GET", f"/commits/{quote(sha, safe='')}/sensitivity", list[Sensitivity])

    def alerts(self, states: Sequence[AlertState] = ()) -> list[Alert]:
        return self.every("/alerts", Page[Alert], state=[state.value for state in states])

    def triage(self, alert: int, change: Triage) -> Alert:
        return self.call("PATCH", f"/alerts/{alert}", Alert, content=change.model_dump_json())

    def every(self, path: str, reply: type[Page[Reply]], **query: Any) -> list[Reply]:
        """The items of all of a list's pages."""
        found: list[Reply] = []
        while True:
            page = self.call("GET", path, reply, params=query | {"offset": len(found)})
            found += page.items
            if not page.next:
                return found

    def call(self, method: str, path: str, reply: type[Reply], **request: Any) -> Reply:
        """`path` is under the project's. It is tried again if the server is down, so it must be safe to repeat."""
        response = self._send(method, path, **request)
        if response.is_success:
            try:
                return TypeAdapter(reply).validate_json(response.content)
            except ValidationError:
                raise UnavailableError(f"{self._server} does not answer like a normwatch server") from None
        try:
            detail = response.json()["detail"]
        except (ValueError, KeyError, TypeError):
            detail = f"{response.status_code} {response.reason_phrase}"
        kinds = {404: NotFoundError, 409: ConflictError}
        kind = kinds.get(response.status_code, InputError if response.is_client_error else UnavailableError)
        hint = "; check NORMWATCH_TOKEN" if response.status_code in (401, 403) else ""
        raise kind(f"{self._server}: {detail}{hint}")

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        for pause in (*_RETRY_SECONDS, 0):
            try:
                response = httpx.request(method, self._base + path, headers=self._headers, timeout=_TIMEOUT, **request)
            except httpx.RequestError as error:
                problem = str(error) or type(error).__name__
            else:
                if response.status_code not in _TRANSIENT:
                    return response
                problem = f"{response.status_code} {response.reason_phrase}"
            time.sleep(pause)
        raise UnavailableError(f"{self._server} cannot be reached: {problem}")

    def _keep(self, runs: Sequence[Run]) -> str:
        folder = settings.cache_folder() / "unsent"
        folder.mkdir(parents=True, exist_ok=True)
        lines = ["The results are kept. To send them later:"]
        for run in runs:
            path = folder / f"{uuid.uuid4().hex}.json"
            path.write_text(run.to_json(), encoding="utf-8")
            lines.append(f"""  curl -H "Authorization: Bearer $NORMWATCH_TOKEN" --json '@{path}' '{self._base}/runs'""")
        return "\n".join(lines)
