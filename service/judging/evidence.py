"""What the runs of one environment say about each commit, read as it is needed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from ...core.run import FlagRecord
from ...core.words import ABORTING, FlagKind
from .. import detection, packing
from ..catalogue import Catalogue
from ..graph import Graph
from ..models import Run, among
from ..packing import CASE, POINT, ROUND, Rows, State


class FlagKey(NamedTuple):
    case_id: int
    kind: str
    tensor: str | None


@dataclass(frozen=True)
class Outcomes:
    """The cases of all of a commit's runs together. A flag in any run counts."""

    cases: Rows
    flags: dict[FlagKey, FlagRecord]
    skipped: dict[int, str]
    versions: dict[str, str]
    suites: set[str | None]
    shards_expected: int
    shards_arrived: int

    @cached_property
    def states(self) -> dict[int, int]:
        return dict(zip(self.cases["case"].tolist(), self.cases["state"].tolist(), strict=True))

    @property
    def ran(self) -> Rows:
        return np.asarray(self.cases["case"][self.cases["state"] != State.SKIPPED])

    def tests(self, key: FlagKey) -> bool:
        """Whether the flag would show here. A crash hides every flag but its own kind's."""
        needed = State.ABORTED if FlagKind(key.kind) in ABORTING else State.FINISHED
        return key in self.flags or self.states.get(key.case_id, State.SKIPPED) >= needed


class Evidence:
    def __init__(self, session: Session, environment_id: int, graph: Graph, catalogue: Catalogue) -> None:
        self.session, self.environment_id, self.graph, self.catalogue = (
            session,
            environment_id,
            graph,
            catalogue,
        )
        rows = session.execute(
            select(Run.commit_id, Run.measured, Run.built).where(Run.environment_id == environment_id)
        ).all()
        self.attempted = {graph.shas[id] for id, _, _ in rows}
        self.measured = {graph.shas[id] for id, measured, _ in rows if measured}
        # A retry that builds makes up for a run that did not, unless that run built some of its targets.
        rebuilt = {graph.shas[id] for id, _, built in rows if built}
        self.unbuilt = {
            graph.shas[id] for id, measured, built in rows if not built and (measured or graph.shas[id] not in rebuilt)
        }
        self._points: dict[str, list[Rows]] = {}
        self._levels: dict[str, Rows] = {}
        self._outcomes: dict[str, Outcomes] = {}

    def outcomes(self, sha: str) -> Outcomes:
        if sha not in self._outcomes:
            query = select(Run.cases, Run.remarks, Run.versions).where(*self._runs_of([sha]), Run.paired_with.is_(None))
            runs = self.session.execute(query.order_by(Run.digest)).all()
            cases = np.frombuffer(b"".join(run.cases for run in runs), CASE)
            cases = cases[np.lexsort((-cases["state"].astype(int), cases["case"]))]
            remarks = [packing.unpack_remarks(run.remarks) for run in runs]
            # A shard that was run again counts once: by its number, or else by its cases.
            shards = {
                each.shard or np.sort(np.frombuffer(run.cases, CASE)["case"]).tobytes()
                for run, each in zip(runs, remarks, strict=True)
                if each.shards
            }
            self._outcomes[sha] = Outcomes(
                cases[np.unique(cases["case"], return_index=True)[1]],
                {FlagKey(id, flag.kind.value, flag.tensor): flag for each in remarks for id, flag in each.flags},
                {id: reason for each in remarks for id, reason in each.skipped.items()},
                {name: version for run in runs for name, version in run.versions.items()},
                {each.suite for each in remarks},
                max((each.shards or 0 for each in remarks), default=0),
                len(shards),
            )
        return self._outcomes[sha]

    def levels(self, sha: str) -> Rows:
        """One point for each series, by id. Repeated runs give their median."""
        if sha not in self._levels:
            self.preload([sha])
            layers = self._points[sha]
            levels = layers[0].copy()
            if len(layers) > 1:
                levels["value"] = np.nanmedian([_aligned(layer, levels["series"], "value") for layer in layers], axis=0)
            self._levels[sha] = levels
        return self._levels[sha]

    def cases_of(self, series: Rows) -> Rows:
        return np.unique(np.array([self.catalogue.series[id].case_id for id in series.tolist()], int))

    def value(self, sha: str, series_id: int) -> float | None:
        levels = self.levels(sha)
        at = int(levels["series"].searchsorted(series_id))
        return float(levels["value"][at]) if at < len(levels) and levels["series"][at] == series_id else None

    def table(self, series: Rows, shas: Sequence[str]) -> detection.Table:
        self.preload(shas)
        values, errors = (np.empty((len(series), len(shas))) for _ in range(2))
        for column, sha in enumerate(shas):
            values[:, column], errors[:, column] = (
                _aligned(self.levels(sha), series, field) for field in ("value", "error")
            )
        ids = series.tolist()
        keys = [self.catalogue.series[id] for id in ids]
        return detection.Table(
            values,
            errors,
            np.array([key.higher_is_better for key in keys], bool),
            np.array([key.exact for key in keys], bool),
            np.array([self.catalogue.min_effect(id) for id in ids], float),
        )

    def measurements(self, sha: str, series: Rows) -> Rows:
        """Series x runs."""
        self.preload([sha])
        return np.column_stack([_aligned(layer, series, "value") for layer in self._points[sha]])

    def rounds(self, sha: str, baseline: str) -> Rows:
        """The paired measurements of the two commits, in the order that they were taken."""
        query = select(Run.points).where(*self._runs_of([sha]), Run.paired_with == baseline).order_by(Run.name)
        return np.frombuffer(b"".join(self.session.scalars(query)), ROUND)

    def preload(self, shas: Iterable[str]) -> None:
        wanted = [sha for sha in shas if sha not in self._points]
        if not wanted:
            return
        query = select(Run.commit_id, Run.points).where(*self._runs_of(wanted), Run.measured).order_by(Run.digest)
        packed = defaultdict(list)
        for id, points in self.session.execute(query):
            packed[self.graph.shas[id]].append(points)
        self._points |= {sha: _layers(np.frombuffer(b"".join(packed[sha]), POINT)) for sha in wanted}

    def _runs_of(self, shas: Sequence[str]) -> tuple[ColumnElement[bool], ...]:
        return Run.environment_id == self.environment_id, among(
            Run.commit_id, (self.graph.nodes[sha].id for sha in shas)
        )


def _layers(points: Rows) -> list[Rows]:
    """The first measurement of each series, then the second of those that have one, and so on."""
    layers = []
    while True:
        first = np.unique(points["series"], return_index=True)[1]
        layers.append(points[first])
        if len(first) == len(points):
            return layers
        points = np.delete(points, first)


def _aligned(points: Rows, series: Rows, field: str) -> Rows:
    if np.array_equal(points["series"], series):
        return np.asarray(points[field], float)
    found = np.full(len(series), np.nan)
    _, here, there = np.intersect1d(series, points["series"], assume_unique=True, return_indices=True)
    found[here] = points[field][there]
    return found
