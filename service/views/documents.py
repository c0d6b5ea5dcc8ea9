"""What only a run's full document has. Each reader validates just the part that it needs, which is far quicker."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from pydantic_core import from_json
from sqlalchemy import select

from ...core.bandwidth import BYTES_MOVED, COPY_RATE
from ...core.run import Build, Result
from ..models import Run
from ..packing import CASE
from .project import ProjectView


class _WithBuild(BaseModel):
    build: Build | None = None


class _Conditions(BaseModel):
    conditions: dict[str, str] = Field(default_factory=dict)


class _Metrics(BaseModel):
    metrics: dict[str, _Conditions] = Field(default_factory=dict)


class _WithConditions(BaseModel):
    results: list[_Metrics] = Field(default_factory=list)


@dataclass(frozen=True)
class Traffic:
    # By case id.
    bytes_moved: dict[int, float]
    copy_rate: float | None


def builds(view: ProjectView, environment_id: int, sha: str) -> list[Build]:
    """Those that failed come first. Shards that built alike give one."""
    found = (_WithBuild.model_validate_json(text).build for _, text in _documents(view, environment_id, sha))
    unique = {(each.ok, each.log): each for each in found if each and (each.log or not each.ok)}
    return [unique[key] for key in sorted(unique)]


def results_of(view: ProjectView, environment_id: int, sha: str, case_id: int) -> list[Result]:
    """One for each run that has the case."""
    return [
        Result.model_validate(from_json(text)["results"][ids.index(case_id)])
        for ids, text in _documents(view, environment_id, sha, case_id)
    ]


def traffic(view: ProjectView, environment_id: int, sha: str) -> Traffic:
    """Empty but on a real GPU, whatever a run claims."""
    moved, rates = {}, []
    if view.environments[environment_id].backend == "cuda":
        for ids, text in _documents(view, environment_id, sha):
            for id, result in zip(ids, _WithConditions.model_validate_json(text).results, strict=True):
                for metric in result.metrics.values():
                    if size := _positive(metric.conditions.get(BYTES_MOVED)):
                        moved[id] = size
                    if rate := _positive(metric.conditions.get(COPY_RATE)):
                        rates.append(rate)
    return Traffic(moved, float(np.median(rates)) if rates else None)


def _documents(
    view: ProjectView, environment_id: int, sha: str, having: int | None = None
) -> Iterator[tuple[Sequence[int], bytes]]:
    """The case ids of each run's results, in their order, and its JSON. Confirmations are left out."""
    query = select(Run.cases, Run.document).filter_by(
        environment_id=environment_id, commit_id=view.graph.nodes[sha].id, paired_with=None
    )
    for cases, packed in view.session.execute(query.order_by(Run.id)):
        ids = np.frombuffer(cases, CASE)["case"].tolist()
        if having is None or having in ids:
            yield ids, zlib.decompress(packed)


def _positive(text: Any) -> float | None:
    try:
        number = float(text)
    except (TypeError, ValueError):
        return None
    return number if 0 < number < 1e100 else None
