"""Puts the targets of one tree of code through their cases."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from ..core.case import Selector
from ..core.errors import BuildError, InputError
from ..core.report_text import short
from ..core.run import Build, Commit, Environment, Result, Run, clip
from ..core.words import ABORTING, FlagKind, Suite
from ..kernels import host
from . import matrix, process, rules
from .case import Case
from .child.tasks import Task
from .child.tiled import is_large
from .pool import Pool, Reply
from .progress import track
from .shapes import Geometry
from .source import Checkout
from .target import Choice, Target, Workspace, targets_of

# Each lane imports the target's framework, which more lanes than this would not repay.
_MAX_LANES = 8
_CASES_PER_LANE = 20


@dataclass(frozen=True)
class Request:
    suite: Suite = Suite.CHECKS
    choice: Choice = field(default_factory=Choice)
    selection: Selector = field(default_factory=Selector)
    # For each target, exactly which cases to run, in place of the suite's matrix.
    cases: Mapping[str, Sequence[Case]] | None = None


@dataclass(frozen=True)
class Measurement:
    """Of one target."""

    environment: Environment
    results: list[Result] = field(default_factory=list)
    failure: BuildError | None = None
    build_log: str | None = None


def validate(workspace: Workspace, request: Request) -> None:
    rules.validate(workspace.config, request.selection)
    targets_of(workspace, request.choice)


def measure_working_tree(workspace: Workspace, request: Request) -> list[Measurement]:
    """Code that does not build or load is an error here, not a result."""
    validate(workspace, request)
    measurements = _measure(workspace, request, "", process.build(workspace))
    if failure := next((each.failure for each in measurements if each.failure), None):
        raise failure
    return measurements


def measure_checkout(checkout: Checkout, request: Request) -> list[Measurement]:
    if not checkout.failure:
        return _measure(checkout.workspace, request, short(checkout.sha), checkout.build_log)
    # The failure is recorded in each environment where results were due.
    measurements = []
    for target in targets_of(checkout.workspace, request.choice):
        with Pool(target) as pool:
            measurements.append(Measurement(pool.probe(), failure=checkout.failure))
    return measurements


def _measure(workspace: Workspace, request: Request, title: str, build_log: str | None) -> list[Measurement]:
    measurements = [
        _measure_target(target, request, title, build_log) for target in targets_of(workspace, request.choice)
    ]
    if request.cases is None and not any(each.results or each.failure for each in measurements):
        raise InputError("no case is left to run; widen --select, or the configuration's [matrix]")
    return measurements


def _measure_target(target: Target, request: Request, title: str, build_log: str | None) -> Measurement:
    title = f"{title} {target.name}".strip()
    own_rules = rules.Rules(target.workspace.config, target.name, request.selection)
    pool = Pool(target)
    try:
        with pool:
            checked, timed = _cases(pool.start(), target, request, own_rules)
            results = _check(pool, checked, own_rules, title)
        timed = [case for case in timed if _can_be_timed(results[case])]
        for case, timing in time_cases(target, timed, title).items():
            results[case].metrics = timing.metrics
            results[case].flags += timing.flags
    except BuildError as error:
        assert pool.environment
        return Measurement(pool.environment, failure=BuildError(f"{target.name}: {error}", error.log))
    for case, result in results.items():
        for flag in result.flags:
            flag.known = own_rules.known_reason(case, flag)
    assert pool.environment
    return Measurement(pool.environment, [results[case] for case in checked], build_log=build_log)


def time_cases(target: Target, cases: Sequence[Case], title: str | None) -> dict[Case, Result]:
    """In one fresh process with ordinary memory, while nothing else of ours runs."""
    if not cases:
        return {}
    own_rules = rules.Rules(target.workspace.config, target.name, Selector())
    with Pool(target, timing=True) as pool:
        abilities = pool.start()
        jobs = [own_rules.job(case, "") for case in cases if abilities.can_run(case)]
        replies = pool.run(Task.TIME, jobs)
        with closing(track(replies, f"{title}: timing", len(jobs)) if title else replies) as each:
            return {case: as_result(target, case, reply) for case, reply in each}


def as_runs(measurements: Sequence[Measurement], commit: Commit, suite: Suite) -> list[Run]:
    """One run for each environment."""
    by_environment: dict[str, list[Measurement]] = {}
    for each in measurements:
        by_environment.setdefault(each.environment.title, []).append(each)
    runs = []
    for group in by_environment.values():
        versions = {name: version for each in group for name, version in each.environment.versions.items()}
        logs = dict.fromkeys(f"{each.failure.log.rstrip()}\n{each.failure}".strip() for each in group if each.failure)
        log = "\n\n".join(logs) if logs else group[0].build_log
        runs.append(
            Run(
                commit=commit,
                suite=suite,
                environment=group[0].environment.model_copy(update={"versions": versions}),
                build=None if log is None else Build(ok=not logs, log=clip(log)),
                results=[result for each in group for result in each.results],
            )
        )
    return runs


def as_result(target: Target, case: Case, reply: Reply) -> Result:
    fields: dict[str, Any] = {
        **reply,
        "flags": [{**flag, "detail": clip(flag["detail"])} for flag in reply.get("flags", ())],
    }
    if reply.get("skipped"):
        fields["skipped"] = clip(reply["skipped"][:1000])
    return Result(name=case.name, target=target.name, params=dict(case.params), **fields)


def _cases(
    abilities: matrix.Abilities, target: Target, request: Request, own_rules: rules.Rules
) -> tuple[list[Case], list[Case]]:
    if request.cases is not None:
        checked = [case for case in request.cases.get(target.name, ()) if abilities.can_run(case)]
        return checked, checked if request.suite is Suite.LATENCY else []
    added = target.workspace.config.matrix
    extra = (map(Geometry.parse, texts) for texts in (added.shapes, added.latency_shapes))
    checked, timed = matrix.of_suite(request.suite, abilities, *extra)
    return list(filter(own_rules.wants, checked)), list(filter(own_rules.wants, timed))


def _check(pool: Pool, cases: Sequence[Case], own_rules: rules.Rules, title: str) -> dict[Case, Result]:
    assert pool.environment
    backend = pool.environment.backend
    jobs = [own_rules.job(case, backend) for case in cases]
    # One process owns a GPU, and large cases must not compete for memory.
    alone = backend == "cuda" or any(map(is_large, cases))
    lanes = 1 if alone else min(host.usable_cores(), _MAX_LANES, 1 + len(jobs) // _CASES_PER_LANE)
    with closing(track(pool.run(Task.CHECK, jobs, lanes), f"{title}: checking", len(jobs))) as replies:
        return {case: as_result(pool.target, case, reply) for case, reply in replies}


def _can_be_timed(result: Result) -> bool:
    return not result.skipped and not any(flag.kind in {*ABORTING, FlagKind.OUT_OF_BOUNDS} for flag in result.flags)
