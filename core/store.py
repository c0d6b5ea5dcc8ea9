"""Where results go: the local database, or a server."""

from collections.abc import Sequence
from typing import Protocol

from .report import Alert, Report, Sensitivity, Triage
from .run import Run
from .words import AlertState


class Store(Protocol):
    """One project's results."""

    def prepare(self, default_branch: str) -> None:
        """Fails now, before anything is measured, if results could not be stored."""

    def submit(self, runs: Sequence[Run]) -> None: ...

    def review(self) -> None:
        """Looks over the history again, unless something else does so by itself."""

    def runs(self, sha: str) -> list[Run]: ...

    def report(self, sha: str) -> Report: ...

    def sensitivity(self, sha: str) -> list[Sensitivity]: ...

    def alerts(self, states: Sequence[AlertState] = ()) -> list[Alert]: ...

    def triage(self, alert: int, change: Triage) -> Alert: ...
