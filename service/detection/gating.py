"""Is the last commit slower than its baseline, given only the past?"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .costs import LARGEST_EXPONENT, Costs, largest_first
from .counts import latest_count_changes
from .creep import creeping
from .group_gate import SMALL_SUITE, likeliest_group
from .noise import FORGIVEN, jump_unit, least_bar, outlier_bar, plain_bar, suite_noise, usual_noise
from .records import Change, Floats, Gate, Mask, Table
from .robust import counted, mean, previous, quantile
from .tracking import JUMP, MEMORY, track

# Commits looked at, the candidate included: enough to have seen a one-in-twenty outlier a few times.
WINDOW = 64
# A series is a suspect from this share of the jump that would fail.
SUSPECT_SHARE = 0.6
# Repeats lower the bar by their number to this power: far less than a root, as bad runs come in bursts.
REPEAT_CREDIT = 0.15
# A run is disturbed when more than two series plus this share lie this many units from their level.
RESTLESS_SHARE = 0.02
RESTLESS = 3.0
# In a disturbed run one series alone must jump this many times further; less is a matter for its group.
DISTURBED = 2.0
# With a past shorter than this the unit is wide enough already.
SETTLED = 10
# A group must move by this much, divided by the commits known: a few percent means nothing on day one.
EARLY_MOVE = 0.4
# Noise estimated from n commits is itself uncertain, which widens an interval by about this over n.
ROUGH_ESTIMATE = 5


@dataclass(frozen=True)
class Bar:
    """What a group must reach; see `Group`."""

    score: float
    standing: float


# Set for under 1% of clean commits failing on real GPU noise, and under 0.5% once runs are repeated.
FAIL_ONCE = Bar(score=5.0, standing=4.0)
FAIL_REPEATED = Bar(score=2.0, standing=4.0)
SUSPECT = Bar(score=1.5, standing=3.0)
# More series offer chance more groups, so a score loses this much for each e-fold past a small suite.
CROWDING = 0.25


@dataclass(frozen=True, eq=False)
class _Moves:
    """Series x columns of distances from the level, with up as the direction of interest."""

    past: Floats
    last: Floats
    runs: Floats
    unit: Floats
    bar: Floats
    least_noise: Floats


def gate(table: Table, repeats: Floats | None = None) -> Gate:
    """Judge the last column. `repeats` is series x further measurements of that same commit."""
    count, length = np.shape(table.values)
    if repeats is None:
        repeats = np.empty((count, 0))
    if np.ndim(repeats) != 2 or len(repeats) != count:
        raise ValueError(f"repeats: expected {count} series x measurements, got shape {np.shape(repeats)}")
    if length < 2 or count == 0:
        return Gate((), (), (), np.full(count, np.inf))
    width = min(length, WINDOW)
    recent = np.hstack([table.values[:, -WINDOW:], repeats])
    errors = None if table.errors is None else np.hstack([table.errors[:, -WINDOW:], repeats * np.nan])
    costs = Costs.of(replace(table, values=recent, errors=errors))
    values = np.where(costs.exact[:, None], np.nan, costs.values)
    judged = replace(costs, values=values[:, :width])
    found, suspects, detectable = _judge(judged, values[:, width:])
    found += latest_count_changes(recent[:, :width], costs)
    counts = costs.exact & (counted(costs.values[:, : width - 1]) > 0)
    detectable[counts] = costs.min_effect[counts]
    found, suspects = ([replace(c, position=length - 1) for c in group] for group in (found, suspects))
    return Gate(
        largest_first(change for change in found if change.worse),
        largest_first(change for change in found if not change.worse),
        largest_first(suspects),
        np.expm1(np.where(detectable < LARGEST_EXPONENT, detectable, np.inf)),
    )


def _judge(costs: Costs, repeats: Floats) -> tuple[list[Change], list[Change], Floats]:
    values = costs.values
    noise = usual_noise(values[:, :-1], costs.errors)
    tracked = track(values[:, :-1], noise)
    level, past = tracked.level, tracked.residuals
    last = previous(values)[:, -1] - level
    runs = np.hstack([values[:, -1:], repeats]) - level[:, None]
    spread, unit, once = _solo_bar(values, past, noise)
    bar = once / np.maximum(counted(runs), 1) ** REPEAT_CREDIT

    youth = np.maximum(1 - counted(past) / SETTLED, 0)
    least = np.maximum(costs.errors, youth * suite_noise(values))
    slower, suspect = _find(_Moves(tracked.swings, last, runs, unit, bar, least), costs)
    # Coming back from a jump up is a revert, so the jump is the baseline for a speed-up.
    peak = np.where(last > JUMP * noise, last, 0)
    faster, _ = _find(_Moves(-tracked.swings, peak - last, peak[:, None] - runs, unit, bar, least), costs)

    after = level + quantile(runs, 0.5)
    memory = np.clip(counted(values) - 1, 1, MEMORY)
    widen = 1 + ROUGH_ESTIMATE / np.maximum(counted(past), ROUGH_ESTIMATE)
    error = widen * spread * np.sqrt(1 / np.maximum(counted(runs), 1) + 1 / memory)

    def changes(chosen: Mask, before: Floats) -> list[Change]:
        return [costs.change(s, 0, before[s], after[s], error[s]) for s in np.flatnonzero(chosen)]

    found = changes(slower, level + peak) + changes(faster & ~slower, level + peak)
    creeps = [change for change in creeping(costs, noise) if not slower[change.series]]
    suspect[[change.series for change in creeps]] = False
    detectable = np.where(np.isnan(level), np.inf, np.maximum(bar * unit, costs.min_effect))
    return found + creeps, changes(suspect & ~slower, level + peak), detectable


def _solo_bar(values: Floats, past: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """Each series' noise with its outliers counted in, the unit of its jumps, and the units that fail."""
    squares = np.nan_to_num(past) ** 2
    total, known = squares.sum(axis=1), np.maximum(counted(past), 1)
    # A slowdown that was reverted must not excuse the next one.
    wildest = np.sort(squares, axis=1)[:, -FORGIVEN:]
    jumps = (squares > (JUMP * noise[:, None]) ** 2).sum(axis=1)
    forgiven = (wildest * (wildest > (JUMP * noise[:, None]) ** 2)).sum(axis=1) * (jumps <= FORGIVEN)
    spread = np.maximum(np.sqrt(np.maximum(total - forgiven, 0) / known), noise)
    unit = jump_unit(spread, values)
    # Each past residual is measured in the unit that the series would have had without it.
    without = np.maximum((total[:, None] - squares) / known[:, None], noise[:, None] ** 2)
    without = np.minimum(without, spread[:, None] ** 2) + (unit**2 - spread**2)[:, None]
    outliers = past / np.sqrt(without)
    least = least_bar(int((counted(past) > 0).sum()))
    return spread, unit, np.minimum(outlier_bar(outliers, least), plain_bar(outliers, unit, least))


def _find(moves: _Moves, costs: Costs) -> tuple[Mask, Mask]:
    """The series that surely moved up, and those that may have."""
    # A step that the previous commit already had is not this commit's, nor is the way back from a dip.
    rise = np.fmin.reduce(moves.runs, axis=1) - np.maximum(moves.last, 0)
    typical = quantile(moves.runs, 0.5) - np.where(moves.last > JUMP * moves.unit, moves.last, 0)
    matters = typical >= costs.min_effect
    known = counted(moves.past)

    jumps = rise / moves.unit
    restless = np.abs(mean(moves.runs)) > RESTLESS * moves.unit
    disturbed = restless.sum() > 2 + RESTLESS_SHARE * len(restless)
    bar = np.where(disturbed & (known >= SETTLED), DISTURBED, 1) * moves.bar
    sure, maybe = jumps >= bar, jumps >= np.minimum(SUSPECT_SHARE * bar, moves.bar)

    rows = np.flatnonzero(~np.isnan(rise))
    if len(rows) and (matters & (rise > 0)).any():
        runs = np.hstack([moves.last[rows, None], moves.runs[rows]])
        group = likeliest_group(moves.past[rows], runs, moves.least_noise[rows])
        members = rows[group.members]
        members = members[(rise[members] > 0) & (typical[members] >= EARLY_MOVE / (2 + known[members]))]
        repeated = 2 * (counted(moves.runs[members]) > 1).sum() > len(members)
        score = group.score - CROWDING * np.log(max(len(rows) / SMALL_SUITE, 1))
        for chosen, needed in ((sure, FAIL_REPEATED if repeated else FAIL_ONCE), (maybe, SUSPECT)):
            chosen[members] |= score >= needed.score and group.standing >= needed.standing
    return sure & matters, maybe & matters
