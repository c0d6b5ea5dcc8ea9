"""How long `normwatch check` takes with no GPU: the built-in kernels from an empty cache, again, and a NumPy target.

Usage: python benchmarks/runner.py [--repeats 3] [--cores 2]
Exits with 1 if a limit is passed, or if a repeat builds anything.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from normwatch.kernels import host, nvrtc

NUMPY_EXAMPLE = Path(__file__).resolve().parents[1] / "examples/numpy"
COLD_SECONDS, REPEAT_SECONDS = 60, 30


def check(folder: Path, cache: Path) -> tuple[float, float, str]:
    """Seconds by the clock, seconds of CPU with the children's, and the count of cases."""
    began, before = time.perf_counter(), cpu_seconds()
    done = subprocess.run(
        [sys.executable, "-m", "normwatch.cli", "check", "--device", "emulated"],
        cwd=folder,
        env=os.environ | {"NORMWATCH_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - began, cpu_seconds() - before, done.stdout.splitlines()[0].rpartition(": ")[2]


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def show(title: str, checks: list[tuple[float, float, str]], limit: float | None = None) -> bool:
    """Prints the medians, and says whether they are within the limit."""
    clocks, cpus, counts = zip(*checks, strict=True)
    seconds = statistics.median(clocks)
    within = limit is None or seconds <= limit
    verdict = f", {'within' if within else 'OVER'} {limit} s" if limit else ""
    print(f"{title}: {seconds:.1f} s ({statistics.median(cpus):.1f} s of CPU), {counts[0]}{verdict}", flush=True)
    return within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    compiler = f"NVRTC {nvrtc.version()}" if nvrtc.installed() else "no NVRTC"
    print(f"{host.usable_cores()} cores of {host.cpu_name()}, {compiler}")
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch), Path(scratch, "cache")
        cold = show("built-in kernels, empty cache", [check(folder, cache)], COLD_SECONDS)
        built = set(cache.glob("builds/*/"))
        warm = show("the same again", [check(folder, cache) for _ in range(options.repeats)], REPEAT_SECONDS)
        rebuilt = set(cache.glob("builds/*/")) - built
        print(f"builds: {len(built)} at first, {len(rebuilt)} in the repeats")
        show("examples/numpy", [check(NUMPY_EXAMPLE, cache)])
    return 0 if cold and warm and not rebuilt else 1


if __name__ == "__main__":
    sys.exit(main())
