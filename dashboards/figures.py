"""Plotly figures, as the JSON that plotly.js draws. charts.js fills in the colours named `var(--...)`."""

import math
from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Any

from ..core.report import Finding, Sensitivity
from ..core.report_text import subject
from ..core.text import quantity
from ..core.words import SLOWDOWN, Verdict
from ..service.overview import CommitRow

Figure = dict[str, Any]

_BARS = 25
_SYMBOLS = {Verdict.PASS: "circle", Verdict.FAIL: "x", Verdict.INCONCLUSIVE: "diamond-open"}


def latency_history(project: str, line: Sequence[CommitRow]) -> Figure | None:
    if all(row.latency is None for row in line):
        return None
    marker = {
        "symbol": [_SYMBOLS[row.verdict] for row in line],
        "color": [f"var(--{row.verdict})" for row in line],
        "size": [12 if row.verdict is Verdict.FAIL else 7 for row in line],
    }
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "y": [row.latency for row in line],
        "marker": marker,
        "line": {"color": "var(--muted)", "width": 1.5},
    }
    return _over_commits(project, line, trace, "%{y:.2f}x", {"ticksuffix": "x", "rangemode": "tozero"})


def failure_history(project: str, line: Sequence[CommitRow]) -> Figure:
    trace = {"type": "bar", "y": [row.failing for row in line], "marker": {"color": "var(--fail)"}}
    return _over_commits(
        project, line, trace, "%{y} failing", {"range": [0, max([4, *(row.failing for row in line)]) * 1.05]}
    )


def findings_by_shape(findings: Sequence[Finding]) -> Figure | None:
    cases = {(each.target, each.case): each for each in findings if each.kind != SLOWDOWN}.values()
    counts = Counter(
        " ".join([each.name, *(str(each.params[key]) for key in ("pass", "shape") if key in each.params)])
        for each in cases
    )
    if not counts:
        return None
    labels, values = zip(*counts.most_common(_BARS), strict=True)
    return _bars(
        labels,
        {"x": values, "marker": {"color": "var(--fail)"}, "hovertemplate": "%{x} cases<extra></extra>"},
        {"dtick": max(max(values) // 5, 1)},
    )


def latency_changes(environment: str, metrics: Sequence[Sensitivity], findings: Sequence[Finding]) -> Figure | None:
    """The cases whose time moved most."""
    ratios = [
        (row.value / row.baseline_value, row)
        for row in metrics
        if row.environment == environment and row.unit == "s" and row.value and row.baseline_value
    ]
    if not ratios:
        return None
    ratios = sorted(sorted(ratios, key=lambda pair: -abs(math.log(pair[0])))[:_BARS], key=lambda pair: -pair[0])
    slower = {
        (each.target, each.case) for each in findings if each.kind == SLOWDOWN and each.environment == environment
    }
    failed = [(row.target, row.case) in slower for _, row in ratios]
    trace = {
        "x": [ratio - 1 for ratio, _ in ratios],
        "marker": {"color": ["var(--fail)" if each else "var(--muted)" for each in failed]},
        "text": ["slowdown" if each else "" for each in failed],
        "hovertext": [
            f"{quantity(row.baseline_value or 0, 's')} to {quantity(row.value, 's')}"
            + ("" if row.detectable is None else f"<br>would fail at {row.detectable:+.0%}")
            for _, row in ratios
        ],
        "hovertemplate": "%{x:+.1%}: %{hovertext}<extra></extra>",
    }
    several_targets = len({row.target for _, row in ratios}) > 1
    return _bars(
        [f"{row.target}: {row.case}" if several_targets else row.case for _, row in ratios],
        trace,
        {"tickformat": "+.0%"},
    )


def _over_commits(project: str, line: Sequence[CommitRow], trace: Figure, value: str, yaxis: Figure) -> Figure:
    trace |= {
        "x": list(range(len(line))),
        "hovertext": [f"{row.sha[:10]} {_plain(subject(row.message))}<br>{row.verdict}" for row in line],
        "hovertemplate": f"%{{hovertext}}, {value}<extra></extra>",
        "customdata": [f"/projects/{project}/commits/{row.sha}" for row in line],
    }
    ticks = list(range(len(line) - 1, -1, -max(len(line) // 5, 1)))
    xaxis = {
        "tickvals": ticks,
        "ticktext": [line[at].sha[:7] for at in ticks],
        "showgrid": False,
        "zeroline": False,
        "range": [-0.7, len(line) - 0.3],
    }
    return {"data": [trace], "layout": {"height": 210, "xaxis": xaxis, "yaxis": yaxis}}


def _bars(labels: Sequence[str], trace: Figure, xaxis: Figure) -> Figure:
    rows = list(range(len(labels)))
    yaxis = {
        "tickvals": rows,
        "ticktext": [_plain(label[:70]) for label in labels],
        "autorange": "reversed",
        "showgrid": False,
        "zeroline": False,
    }
    return {
        "data": [{"type": "bar", "orientation": "h", "y": rows, **trace}],
        "layout": {"height": 50 + 24 * len(rows), "xaxis": xaxis, "yaxis": yaxis},
    }


def _plain(text: str) -> str:
    """Plotly reads a subset of HTML in labels."""
    return escape(text, quote=False)
