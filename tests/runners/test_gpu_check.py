"""`make gpu-check`, as far as it goes with no GPU. The latencies here are made up, to test the arithmetic."""

import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

from normwatch.core.bandwidth import BYTES_MOVED, COPY_RATE
from normwatch.core.run import Metric
from normwatch.core.words import DType
from normwatch.kernels import driver
from normwatch.kernels.operations import OPERATIONS
from normwatch.runners import matrix
from normwatch.runners.case import Case
from support.commands import ROOT
from support.needs import need_module

gpu_marks = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/gpu_marks.py")))
FORWARD, BACKWARD, SMALL = CASES = [
    Case.from_label(f"rms_norm/{rest}/float16")
    for rest in ("forward/4096x4096", "backward/4096x4096", "forward/1x4096")
]
NOT_INSTALLED = ["alembic", "fastapi", "httpx", "jinja2", "plotly", "scipy", "sqlalchemy", "typer", "uvicorn"]


def timings(*seconds):
    conditions = {BYTES_MOVED: "1000000000", COPY_RATE: "1e9"}
    return {
        case: Metric(unit="s", value=each, conditions=conditions) for case, each in zip(CASES, seconds, strict=False)
    }


@pytest.mark.parametrize(
    ("ours", "eager", "words"),
    [
        ((1.11, 1.33, 9), (2, 2, 9), ["MET", "MET", "MET"]),
        ((1.12, 1.33, 9), (2, 2, 8), ["MISSED", "MET", "MISSED"]),
        ((1.11, 1.34, 9), (2, 2), ["MET", "MISSED", "UNKNOWN"]),
        ((), (), ["UNKNOWN"] * 3),
    ],
)
def test_a_mark_is_met_only_if_every_case_was_measured_and_meets_it(ours, eager, words):
    assert [str(mark).split()[0] for mark in gpu_marks.marks(CASES, timings(*ours), timings(*eager))] == words


def test_the_table_sets_bandwidth_beside_the_copy_rate_and_the_others():
    lines = [" ".join(line.split()) for line in gpu_marks.table([FORWARD], timings(0.5), {"a": timings(0.25), "b": {}})]
    assert lines[0] == "copy rate: 1 GB/s"
    assert lines[2] == f"{FORWARD.label} 500,000.0 us 2 GB/s 200% 250,000.0 us 4 GB/s -"


def test_the_latency_suite_of_a_gpu_spans_the_marks():
    cases = matrix.latency(matrix.Abilities(dict.fromkeys(OPERATIONS, "adapter"), list(DType), gpu=True))
    assert {case.shape for case in cases if gpu_marks.is_marked(case)} == {(4096, 4096), (4096, 8192), (4096, 16_384)}


@pytest.mark.skipif(driver.has_gpu(), reason="this machine has a GPU")
def test_with_no_gpu_it_says_so_in_one_line():
    done = subprocess.run([ROOT / "scripts/gpu-check"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (3, "", 1)


def test_a_rehearsal_needs_none_of_the_servers_packages_and_shows_no_bandwidth():
    need_module("torch")
    code = f"import sys; sys.modules.update(dict.fromkeys({NOT_INSTALLED})); from gpu_check import main; exit(main())"
    options = ["--device=emulated", "--select=name=rms_norm,shape=128x768,dtype=float16", "--mutants=empty*"]
    done = subprocess.run(
        [sys.executable, "-Bc", code, *options, "--repeats=2"], cwd=ROOT / "benchmarks", capture_output=True, text=True
    )
    assert done.returncode == 3, done.stderr
    for part in ("Checks: 2 passed", "empty grid: caught, out_of_bounds", "in 2 processes", "only on a GPU"):
        assert part in done.stdout
    assert next(line for line in done.stdout.splitlines() if "rms_norm/backward" in line).count(" us") == 2
    assert "GB/s" not in done.stdout
