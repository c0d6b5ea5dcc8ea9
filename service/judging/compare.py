"""Compares one commit with its baseline. It stores nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.report import Comparison, Counts, Finding, MissingCase, Reason
from ...core.run import FlagRecord
from ...core.words import SLOWDOWN, Suite
from .. import detection, models
from ..packing import Rows
from .evidence import Evidence, FlagKey, Outcomes
from .slowdowns import judge_metrics

# Enough to see what happened; the counts say how many there are in all.
_LISTED = 200


class FindingKey(NamedTuple):
    case_id: int
    kind: str
    tensor: str | None = None
    series_id: int | None = None

    @classmethod
    def of(cls, row: models.Finding) -> "FindingKey":
        return cls(row.case_id, row.kind, row.tensor, row.series_id)


@dataclass(frozen=True)
class Judged:
    comparison: Comparison
    findings: dict[FindingKey, Finding]


def lineage_of(evidence: Evidence, sha: str) -> list[str]:
    """It starts at the nearest commit that ran the same suite, if there is one."""
    lineage = evidence.graph.lineage(sha, evidence.measured, detection.WINDOW - 1)
    start = next((at for at, each in enumerate(lineage) if len(_due(evidence, sha, each))), 0)
    return lineage[start:]


def _due(evidence: Evidence, sha: str, baseline: str) -> Rows:
    """The baseline's cases that this commit should have too."""
    suites, before = evidence.outcomes(sha).suites, evidence.outcomes(baseline)
    if suites not in ({Suite.CHECKS}, {Suite.LATENCY}):
        return before.ran
    timed = np.intersect1d(evidence.cases_of(evidence.levels(baseline)["series"]), before.ran)
    return timed if Suite.LATENCY in suites else np.setdiff1d(before.ran, timed)


def _lost(evidence: Evidence, sha: str, baseline: str, due: Rows) -> Rows:
    """Those that did not run, or that ran with no flag and lost every metric that they had."""
    now, series, old_series = (
        evidence.outcomes(sha),
        evidence.levels(sha)["series"],
        evidence.levels(baseline)["series"],
    )
    unmeasured = evidence.cases_of(np.setdiff1d(old_series, series))
    if len(unmeasured):
        excused = [*evidence.cases_of(np.intersect1d(old_series, series)), *(key.case_id for key in now.flags)]
        unmeasured = np.setdiff1d(unmeasured, np.array(excused, int))
    return np.setdiff1d(due, np.setdiff1d(now.ran, unmeasured))


def compare(evidence: Evidence, sha: str) -> Judged:
    lineage = lineage_of(evidence, sha)
    baseline = next(iter(lineage), None)
    now = evidence.outcomes(sha)
    every_ancestor = evidence.graph.lineage(sha, evidence.measured, detection.WINDOW - 1) if now.flags else []
    findings, still_failing = _new_flags(evidence, now, every_ancestor)
    changes = judge_metrics(evidence, sha, lineage)
    for id, finding in changes.slower.items():
        findings[FindingKey(evidence.catalogue.series[id].case_id, SLOWDOWN, None, id)] = finding

    known = {key.case_id for key, flag in now.flags.items() if flag.known}
    comparison = Comparison(
        baseline=baseline,
        counts=Counts(
            ran=len(now.ran),
            skipped=len(now.cases) - len(now.ran),
            still_failing=still_failing,
            known=len(known),
            shards_expected=now.shards_expected,
            shards_arrived=now.shards_arrived,
        ),
        suspects=list(changes.suspects.values()),
        unsure=list(changes.unsure.values()),
        improvements=list(changes.faster.values())[:_LISTED],
    )
    if baseline:
        comparison.unmeasured = unmeasured_since(evidence, sha, baseline)[-_LISTED:]
    if baseline and sha in evidence.measured:
        _note_differences(evidence, sha, baseline, comparison)
    if now.shards_arrived < now.shards_expected:
        comparison.missing, comparison.counts.missing = [], 0
    comparison.reason = _reason(evidence, sha, comparison)
    return Judged(comparison, findings)


def unmeasured_since(evidence: Evidence, sha: str, baseline: str) -> list[str]:
    """The commits between the two that no measured commit of a branch vouches for.

    One on the default branch vouches for nothing: had it run the case, it would be the baseline.
    """
    graph = evidence.graph
    measured = [each for each in graph.since(sha, [baseline]) if each in evidence.measured]
    line = set(graph.first_parents(sha)) if measured else set()
    passed_over = {each for each in line if not graph.on_side(each)}
    return graph.since(sha, [baseline, *(each for each in measured if each not in passed_over)])


def _new_flags(evidence: Evidence, now: Outcomes, lineage: Sequence[str]) -> tuple[dict[FindingKey, Finding], int]:
    """Each flag is judged against the nearest commit that could have shown it."""
    findings, old = {}, set()
    for key, flag in now.flags.items():
        if flag.known:
            continue
        witness = next((each for each in lineage if evidence.outcomes(each).tests(key)), None)
        if witness and key in evidence.outcomes(witness).flags:
            old.add(key.case_id)
        else:
            findings[FindingKey(*key)] = _flag_finding(evidence, key, flag, witness)
    return findings, len(old)


def _flag_finding(evidence: Evidence, key: FlagKey, flag: FlagRecord, baseline: str | None = None) -> Finding:
    name = dict(evidence.catalogue.name(key.case_id))
    return Finding(**name, kind=key.kind, tensor=key.tensor, detail=flag.detail, baseline=baseline)


def _note_differences(evidence: Evidence, sha: str, baseline: str, comparison: Comparison) -> None:
    now, before = evidence.outcomes(sha), evidence.outcomes(baseline)
    fixed = [
        _flag_finding(evidence, key, flag)
        for key, flag in before.flags.items()
        if key not in now.flags and now.tests(key)
    ]
    comparison.fixed = sorted(fixed, key=simplest_first)[:_LISTED]

    due = _due(evidence, sha, baseline)
    gone = _lost(evidence, sha, baseline, due).tolist()
    missing = [MissingCase(**dict(evidence.catalogue.name(id)), skipped=now.skipped.get(id)) for id in gone]
    comparison.missing = sorted(missing, key=lambda each: (each.case, each.target or ""))[:_LISTED]
    comparison.counts.missing, comparison.counts.baseline_ran = len(gone), len(due)

    _, here, there = np.intersect1d(now.cases["case"], before.cases["case"], return_indices=True)
    digests, old_digests = now.cases["digest"][here], before.cases["digest"][there]
    comparable = (digests != 0) & (old_digests != 0)
    comparison.counts.numbers_compared = int(comparable.sum())
    comparison.counts.numbers_changed = int((comparable & (digests != old_digests)).sum())

    shared = sorted(now.versions.keys() & before.versions.keys())
    pairs = {name: (before.versions[name], now.versions[name]) for name in shared}
    comparison.version_changes = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _reason(evidence: Evidence, sha: str, comparison: Comparison) -> Reason | None:
    if sha in evidence.unbuilt:
        return Reason.NOT_BUILT
    if comparison.counts.shards_arrived < comparison.counts.shards_expected:
        return Reason.AWAITING_SHARDS
    if sha not in evidence.measured or not comparison.counts.ran:
        return Reason.NO_RESULTS
    if not comparison.baseline:
        return Reason.NO_BASELINE
    if 2 * comparison.counts.missing > comparison.counts.baseline_ran:
        return Reason.MISSING_CASES
    return Reason.AWAITING_CONFIRMATION if comparison.suspects else None


def simplest_first(finding: Finding) -> tuple[int, int, str, str, str]:
    return (
        len(finding.params),
        len(finding.case),
        finding.case,
        finding.target or "",
        f"{finding.kind} {finding.tensor}",
    )
