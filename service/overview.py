"""What the dashboard shows of a project as a whole."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from ..core import run as document
from ..core.errors import NotFoundError
from ..core.words import Verdict
from . import commits
from .catalogue import Catalogue
from .graph import Graph
from .judging.evidence import Evidence
from .models import Commit, Environment, Judgement, Project, among

_COMMITS, _BRANCHES = 100, 10


@dataclass(frozen=True)
class CommitRow:
    sha: str
    message: str | None
    branch: str | None
    verdict: Verdict
    failing: int
    # The geometric mean of its latencies, with the first commit shown as 1.
    latency: float | None = None


@dataclass(frozen=True)
class Overview:
    environments: dict[int, document.Environment]
    chosen: int | None
    # The default branch, oldest first; and the newest commit of each other branch.
    line: list[CommitRow]
    branches: list[CommitRow]


def public_projects(session: Session) -> list[str]:
    return list(session.scalars(select(Project.name).where(Project.public).order_by(Project.name)))


def overview(session: Session, project: Project, environment_id: int | None) -> Overview:
    """By default, of the environment that was judged last."""
    rows = session.scalars(
        select(Environment)
        .where(Environment.project_id == project.id)
        .order_by(Environment.judged_revision.desc(), Environment.id)
    )
    environments = {row.id: document.Environment(device=row.device, backend=row.backend) for row in rows}
    if environment_id is not None and environment_id not in environments:
        raise NotFoundError(f'the project "{project.name}" has no such environment')
    if not environments:
        return Overview({}, None, [], [])
    chosen = environment_id or next(iter(environments))
    graph = commits.load_graph(session, project)
    evidence = Evidence(session, chosen, graph, Catalogue(session, project))
    eligible = evidence.attempted & graph.mainline or evidence.attempted
    line = [sha for sha in graph.first_parents(_tip(graph, eligible)) if sha in evidence.attempted][:_COMMITS][::-1]
    tips = {graph.branch(sha): sha for sha in graph.in_order(evidence.attempted - set(line)) if graph.on_side(sha)}
    others = sorted(tips.values(), key=lambda sha: -graph.nodes[sha].id)[:_BRANCHES]

    query = (
        select(Commit, Judgement.verdict)
        .join(Judgement)
        .where(
            Judgement.environment_id == chosen,
            among(Commit.id, (graph.nodes[sha].id for sha in (*line, *others))),
        )
    )
    judged = {commit.sha: (commit, Verdict(verdict)) for commit, verdict in session.execute(query)}
    latency = _latency_index(evidence, line)

    def row(sha: str) -> CommitRow:
        commit, verdict = judged[sha]
        failing = len({key.case_id for key in evidence.outcomes(sha).flags})
        return CommitRow(sha, commit.message, graph.branch(sha), verdict, failing, latency.get(sha))

    return Overview(environments, chosen, list(map(row, line)), list(map(row, others)))


def _tip(graph: Graph, shas: set[str]) -> str:
    """After a force-push there are two. The one that was stored last is the live one."""
    behind: set[str] = set()
    for sha in shas:
        for older in graph.first_parents(sha):
            if older in behind:
                break
            if older != sha:
                behind.add(older)
    return max(shas - behind, key=lambda sha: graph.nodes[sha].id)


def _latency_index(evidence: Evidence, line: list[str]) -> dict[str, float]:
    """Chained over the cases that neighbours share, so that adding a case is not a step."""
    evidence.preload(line)
    times = np.array([id for id, key in evidence.catalogue.series.items() if key.unit == "s"], int)
    index: dict[str, float] = {}
    level, last = 1.0, np.full(len(times), np.nan)
    for sha, values in zip(line, evidence.table(np.sort(times), line).values.T, strict=True):
        timed = values > 0
        if (shared := timed & (last > 0)).any():
            level *= float(np.exp(np.mean(np.log(values[shared] / last[shared]))))
        if timed.any():
            index[sha], last = level, np.where(timed, values, np.nan)
    return index
