"""Sets the built-in kernels' latencies against their marks, for gpu_check.py."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from normwatch.core.bandwidth import BYTES_MOVED, COPY_RATE
from normwatch.core.run import Metric
from normwatch.runners.case import Case, Pass

Timings = Mapping[Case, Metric]

SHARE_OF_COPY = {Pass.FORWARD: 0.9, Pass.BACKWARD: 0.75}


@dataclass(frozen=True)
class Mark:
    title: str
    # For each case that it applies to: 1 or more meets it. None if it was not measured.
    scores: Mapping[Case, float | None]

    @property
    def missed(self) -> list[Case]:
        below = {case: score for case, score in self.scores.items() if score is not None and score < 1}
        return sorted(below, key=below.get)

    @property
    def met(self) -> bool:
        return bool(self.scores) and not self.missed and None not in self.scores.values()

    def __str__(self) -> str:
        word = "MET" if self.met else "MISSED" if self.missed else "UNKNOWN"
        unmeasured = sum(score is None for score in self.scores.values())
        text = f"{word} {self.title}: {len(self.scores) - len(self.missed) - unmeasured} of {len(self.scores)} cases"
        text += f"; the furthest off is {self.missed[0].label}" if self.missed else ""
        return text + (f"; {unmeasured} not measured" if unmeasured else "")


def is_marked(case: Case) -> bool:
    """Whether it is large enough to be held to the copy rate."""
    rows, cols = case.as_rows
    return not case.groups and rows >= 4096 and 4096 <= cols <= 16_384


def marks(cases: Sequence[Case], ours: Timings, eager: Timings) -> list[Mark]:
    def against_copy(case: Case) -> float | None:
        share = _share_of_copy(ours.get(case))
        return share and share / SHARE_OF_COPY[case.pass_]

    def against_eager(case: Case) -> float | None:
        return eager[case].value / ours[case].value if case in ours and case in eager else None

    return [
        *(
            Mark(
                f"{pass_} at {share:.0%} of the copy rate",
                {case: against_copy(case) for case in cases if is_marked(case) and case.pass_ is pass_},
            )
            for pass_, share in SHARE_OF_COPY.items()
        ),
        Mark("never slower than torch eager", {case: against_eager(case) for case in cases}),
    ]


def table(cases: Sequence[Case], ours: Timings, others: Mapping[str, Timings]) -> Iterator[str]:
    """Only a latency from a GPU says how many bytes moved, so no other is shown as a bandwidth."""
    rates = {float(each.conditions[COPY_RATE]) for each in ours.values() if COPY_RATE in each.conditions}
    if rates:
        yield f"copy rate: {statistics.median(rates) / 1e9:,.0f} GB/s"
    width = max((len(case.label) for case in cases), default=0)
    yield f"{'':{width}} {'ours':>22} {'of copy':>7}" + "".join(f" {name:>22}" for name in others)
    for case in cases:
        share = _share_of_copy(ours.get(case))
        theirs = "".join(f" {_cell(timings.get(case)):>22}" for timings in others.values())
        yield f"{case.label:{width}} {_cell(ours.get(case)):>22} {f'{share:.0%}' if share else '-':>7}{theirs}"


def spread(case: Case, repeats: Sequence[Timings]) -> str:
    values = [timings[case].value for timings in repeats if case in timings]
    if len(values) < 2:
        return f"{case.label}: not measured"
    middle = statistics.median(values)
    return (
        f"{case.label}: {min(values) * 1e6:,.1f} to {max(values) * 1e6:,.1f} us in {len(values)} processes,"
        f" standard deviation {statistics.stdev(values) / middle:.2%}"
    )


def _cell(latency: Metric | None) -> str:
    if latency is None:
        return "-"
    rate = _bandwidth(latency)
    return f"{latency.value * 1e6:,.1f} us" + (f" {rate / 1e9:5,.0f} GB/s" if rate else "")


def _bandwidth(latency: Metric) -> float | None:
    moved = latency.conditions.get(BYTES_MOVED)
    return int(moved) / latency.value if moved and latency.value else None


def _share_of_copy(latency: Metric | None) -> float | None:
    if latency and COPY_RATE in latency.conditions and (rate := _bandwidth(latency)):
        return rate / float(latency.conditions[COPY_RATE])
    return None
