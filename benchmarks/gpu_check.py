"""Checks the built-in kernels and the CUDA mutants on a GPU, then times the kernels against their marks.

Usage: make gpu-check, or python benchmarks/gpu_check.py [--device emulated] [--select shape=128x768]
Exit status: 0 if all is well, 1 for a failed check, an uncaught mutant or a missed mark, 3 for what was not measured.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import gpu_marks

from normwatch.core import summary
from normwatch.core.case import Selector
from normwatch.core.config import Config
from normwatch.core.errors import NormwatchError
from normwatch.core.run import Result
from normwatch.core.words import DeviceChoice, DType, Suite
from normwatch.runners import gpus, matrix, rules
from normwatch.runners.case import Case
from normwatch.runners.child.tasks import Task
from normwatch.runners.pool import Pool
from normwatch.runners.results import as_result
from normwatch.runners.source import Source
from normwatch.runners.target import Choice, Target, Workspace, targets_of

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))
from support.mutants import MUTANTS, Mutant  # noqa: E402

# The second at which each stage must have ended, so that the whole takes under 8 minutes. What is left is reported.
DEADLINES = {"checks": 170, "ours": 270, "eager": 370, "spread": 410, "compiled": 450}
# Checking leaves a GPU mostly idle, so several processes share it. Timing has it alone.
CHECKING_PROCESSES = 6
PASSED, FAILED, UNKNOWN = 0, 1, 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "emulated"], default="cuda", help="emulated is a rehearsal")
    parser.add_argument("--select", action="append", default=[], help="only these cases of the built-in kernels")
    parser.add_argument("--mutants", default="*", help="only those whose name fits this pattern")
    parser.add_argument("--repeats", type=int, default=10, help="processes for the spread")
    parser.add_argument("--python", help="the interpreter that has CuPy")
    parser.add_argument("--torch-python", help="the interpreter that has torch")
    options = parser.parse_args()
    try:
        visible = gpus.visible_gpus()[:1] if options.device == "cuda" else []
        with gpus.reserved(visible):
            statuses = GpuCheck(options, next(iter(visible), None)).run()
    except NormwatchError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    return FAILED if FAILED in statuses else max(statuses)


class GpuCheck:
    def __init__(self, options: argparse.Namespace, gpu: gpus.Gpu | None) -> None:
        self.options, self.gpu, self.began = options, gpu, time.monotonic()
        self.on_gpu = options.device == "cuda"
        # torch.compile does its work inside the first call of a case.
        self.workspace = Workspace(Config(timeout=120), HERE, HERE)
        self.ours = self.target(self.workspace, "builtin", options.python)

    def run(self) -> list[int]:
        selection = Selector.parse(self.options.select)
        rules.validate(self.workspace.config, selection)
        with Pool(self.ours) as pool:
            abilities = pool.start()
        versions = ", ".join(f"{name} {version}" for name, version in pool.environment.versions.items())
        print(f"{pool.environment.title}: {versions}", flush=True)
        wanted = rules.Rules(self.workspace.config, self.ours.name, selection).wants
        checked, timed = (list(filter(wanted, cases)) for cases in matrix.of_suite(Suite.ALL, abilities))
        statuses = [*self.check(checked), *self.time(timed)]
        print(f"\nFinished in {time.monotonic() - self.began:.0f} s.")
        return statuses

    def check(self, cases: Sequence[Case]) -> Iterator[int]:
        mutants = [each for each in MUTANTS if each.base != "numpy" and fnmatchcase(each.name, self.options.mutants)]
        # Each dtype has kernels of its own, so no two processes wait for the same build.
        hands = [[case for case in cases if case.dtype is dtype] for dtype in DType]
        with ThreadPoolExecutor(CHECKING_PROCESSES) as threads:
            checks = threads.map(lambda hand: list(self.results(self.ours, Task.CHECK, hand, "checks")), hands)
            hunts = threads.map(self.hunt, mutants)
            results = [result for hand in checks for _, result in hand]
            left = len(cases) - len(results)
            print(f"\nChecks: {summary.count_line(results) or 'none'}" + f", {left:,} not run in time" * bool(left))
            for line in (*summary.failure_lines(results), *summary.aside_lines(results)):
                print(f"  {line}")
            yield summary.verdict_of(results).exit_status
            yield UNKNOWN if left or any(result.skipped for result in results) else PASSED
            print("\nMutants:")
            for mutant, (status, text) in zip(mutants, hunts, strict=True):
                print(f"  {mutant.name}: {text}", flush=True)
                yield status

    def hunt(self, mutant: Mutant) -> tuple[int, str]:
        """It stops at the first case that shows the fault, since on a GPU each crash costs a new process."""
        expected = mutant.on_gpu if self.on_gpu else (mutant.flag, mutant.tensor)
        with tempfile.TemporaryDirectory() as folder:
            workspace = Source.locate(folder=mutant.write(Path(folder))).working_tree
            target = self.target(workspace, "mine", self.options.python)
            cases, seen = mutant.cases(target), 0
            for case, result in self.results(target, Task.CHECK, cases, "checks"):
                seen += 1
                for flag in result.flags:
                    if expected in (None, (flag.kind, flag.tensor)):
                        return PASSED, f"caught, {flag.kind} in {case.label}"
        if not expected:
            return PASSED, "not seen; only the emulator shows it every time"
        return (FAILED, f"MISSED, expected {expected[0]}") if seen == len(cases) else (UNKNOWN, "not finished in time")

    def time(self, cases: Sequence[Case]) -> Iterator[int]:
        cases = sorted(cases, key=lambda case: not gpu_marks.is_marked(case))
        ours = self.timings(self.ours, cases, "ours")
        torch = self.target(self.workspace, "torch", self.options.torch_python)
        eager = self.timings(torch, cases, "eager")
        # What follows is for comparison, and is costly, so it takes a few cases.
        few = [case for case in cases if case.dtype is DType.BFLOAT16 and case.name in ("layer_norm", "rms_norm")]
        few = list(filter(gpu_marks.is_marked, few)) if self.on_gpu else few
        repeated = [*few[:2], *sorted(cases, key=lambda case: case.size)[:1]]
        repeats = [self.timings(self.ours, repeated, "spread") for _ in range(self.options.repeats)]
        compiled = self.timings(
            replace(torch, name="compiled", adapter=str(HERE / "torch_compiled.py")), few, "compiled"
        )

        print("\nLatency:" if self.on_gpu else "\nCPU time, which says nothing of a GPU:")
        for line in gpu_marks.table(cases, ours, {"torch eager": eager, "torch.compile": compiled}):
            print(f"  {line}")
        print("\nSpread:")
        for case in dict.fromkeys(repeated):
            print(f"  {gpu_marks.spread(case, repeats)}")
        if not self.on_gpu:
            print("\nThe marks can be judged only on a GPU.")
            yield UNKNOWN
            return
        print("\nMarks, which were set for an H100:")
        for mark in gpu_marks.marks(cases, ours, eager):
            print(f"  {mark}")
            yield PASSED if mark.met else FAILED if mark.missed else UNKNOWN

    def timings(self, target: Target, cases: Sequence[Case], stage: str) -> gpu_marks.Timings:
        """What cannot be timed leaves gaps in the table, and the rest goes on."""
        found, problems = {}, []
        try:
            for case, result in self.results(target, Task.TIME, list(dict.fromkeys(cases)), stage):
                if "latency" in result.metrics:
                    found[case] = result.metrics["latency"]
                else:
                    problems.append(f"{case.label}: {result.skipped or result.flags[0].detail}")
        except NormwatchError as error:
            problems.insert(0, str(error))
        if problems:
            print(f"\n{target.name} could not be timed in full: {problems[0]}", flush=True)
        return found

    def results(self, target: Target, task: Task, cases: Sequence[Case], stage: str) -> Iterator[tuple[Case, Result]]:
        deadline = self.began + DEADLINES[stage] if self.on_gpu else float("inf")
        if not cases or time.monotonic() > deadline:
            return
        own = rules.Rules(target.workspace.config, target.name, Selector())
        with Pool(target, timing=task is Task.TIME) as pool:
            for case, reply in pool.run(task, [own.job(case, self.options.device) for case in cases]):
                yield case, as_result(target, case, reply)
                if time.monotonic() > deadline:
                    return

    def target(self, workspace: Workspace, name: str, python: str | None) -> Target:
        [target] = targets_of(workspace, Choice((name,), DeviceChoice(self.options.device), python))
        return replace(target, gpu=self.gpu)


if __name__ == "__main__":
    sys.exit(main())
