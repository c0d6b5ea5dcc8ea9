"""Score the slowdown detector beside Otava, asv and PELT on real GPU noise with planted slowdowns.

Usage: python benchmarks/detection.py HISTORIES [--seed N] [--no-peers]

HISTORIES holds cuda_jl.csv.gz, metal_jl.csv.gz and liger_norms_h100.csv.gz; its parent folder holds
make_cases.py, score.py and peers.py. The peers need apache-otava, asv and ruptures installed.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normwatch.service.detection import Table, gate, history

Matrix = NDArray[np.float64]
Detector = Callable[[Matrix], Iterable[tuple[int, int]]]
Suite = dict[str, Any]

# Each set: its histories, planted and clean suites per history, and the running median's window.
SETS = {
    "standard": (("cuda_jl", "metal_jl"), 20, 10, 11),
    "drift": (("cuda_jl", "metal_jl"), 20, 10, 31),
    "norms": (("liger_norms_h100",), 60, 30, 11),
}
# The scorer ignores earlier commits.
WARMUP = 15


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the slowdown detector beside its peers.")
    parser.add_argument("histories", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="first seed")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--only", choices=("history", "gate"))
    args = parser.parse_args()
    sys.path.insert(0, str(args.histories.resolve().parent))
    peers = None if args.no_peers else importlib.import_module("peers")
    sets = {name: make_set(args.histories, args.seed, *recipe) for name, recipe in SETS.items()}
    if args.only != "gate":
        print_history(sets, peers)
    if args.only != "history":
        print_gate(sets["standard"], peers)


def make_set(folder: Path, seed: int, names: Iterable[str], planted: int, clean: int, window: int) -> list[Suite]:
    cases = importlib.import_module("make_cases")
    return [
        cases.make_scenario(source, seed + i, untouched, window)
        for source in (cases.load_history(folder / f"{name}.csv.gz") for name in names)
        for untouched, count in ((False, planted), (True, clean))
        for i in range(count)
    ]


def print_history(sets: dict[str, list[Suite]], peers: Any) -> None:
    detectors: dict[str, Detector] = {
        "normwatch": lambda x: [(c.series, c.position) for c in history(Table(x)) if c.worse]
    }
    if peers:
        detectors["Apache Otava, tuned"] = lambda x: peers.otava(x, window=100, p=1e-5, magnitude=0.02)
        detectors["asv, tuned"] = lambda x: peers.asv(x, threshold=0.02)
        detectors["PELT (RBF), tuned"] = lambda x: peers.pelt(x, 1, 5, 0.02, "rbf")
        detectors["PELT with a vote across series"] = lambda x: peers.vote(peers.pelt(x, 1, 5, 0.02, "rbf"))
    print_row("history", *(f"{name} F1 | clean flagged" for name in sets))
    print_row(*["---"] * (1 + 2 * len(sets)))
    print_row("target", "0.90 | 0.2%", "0.85 | 0.5%", "0.85 | 0.5%")
    for name, detector in detectors.items():
        print_row(name, *(scored(suites, detector, tolerance=2) for suites in sets.values()))
    print()


def print_gate(suites: list[Suite], peers: Any) -> None:
    print_row("gate, standard set", "F1", "clean flagged", "clean inconclusive")
    print_row(*["---"] * 4)
    for label, repeats, target in (("one measurement", 0, "0.35 | 1%"), ("two more", 2, "0.65 | 0.5%")):
        print_row(f"target, {label}", target, "")
        unsure: list[bool] = []

        def ours(x: Matrix, repeats: int = repeats, unsure: list[bool] = unsure) -> list[tuple[int, int]]:
            positions = range(WARMUP, x.shape[1] - repeats)
            gates = [gate(Table(x[:, : t + 1]), x[:, t + 1 : t + 1 + repeats]) for t in positions]
            unsure += [bool(g.suspects and not g.slower) for g in gates]
            return [(c.series, c.position) for g in gates for c in g.slower]

        figures = scored(suites, ours, tolerance=0)
        clean = np.reshape(unsure, (len(suites), -1))[[not suite["truth"] for suite in suites]]
        print_row(f"normwatch, {label}", figures, f"{clean.mean():.1%}")
    if peers:
        rules = {
            "Conbench's rule": peers.conbench,
            "Bencher's rule": peers.bencher,
            "10% over the previous commit": partial(peers.ratio, threshold=0.1),
        }
        for name, rule in rules.items():
            for label, repeats in (("one measurement", 0), ("two more", 2)):
                print_row(f"{name}, {label}", scored(suites, partial(rule, confirm=repeats), tolerance=0), "")


def scored(suites: list[Suite], detector: Detector, tolerance: int) -> str:
    flags = {}
    for suite in suites:
        names = list(suite["series"])
        flags[suite["name"]] = [(names[s], t) for s, t in detector(np.array(list(suite["series"].values())))]
    result = importlib.import_module("score").score(suites, flags)
    return f"{result[f'commit_f1_{tolerance}']:.3f} | {result['clean_commit_flag_rate']:.2%}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
