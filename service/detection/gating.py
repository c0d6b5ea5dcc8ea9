"""Is the last commit slower than its baseline, given only the past?"""

from __future__ import annotations

import numpy as np

from .costs import Costs, largest_first
from .counts import latest_count_changes
from .records import Floats, Gate, Table
from .robust import agreed, previous, quantile

WINDOW = 64


def gate(table: Table, repeats: Floats | None = None) -> Gate:
    costs = Costs.of(table)
    count, length = costs.values.shape
    if length < 2:
        return Gate((), (), (), np.full(count, np.inf))
    values = costs.values[:, -WINDOW:]
    last = previous(values)
    jumps = np.abs(values - last)[:, :-1]
    jumps[jumps > 0.3] = np.nan
    known = (~np.isnan(jumps)).sum(axis=1)
    noise = np.hypot(np.nan_to_num(quantile(jumps, 0.9)) / 2.3, 0.045 / np.sqrt(1 + known))
    level = quantile(values[:, -4:-1], 0.5)
    level = np.where(np.isnan(level), last[:, -1], level)
    move = agreed(values[:, -1] - level, values[:, -1] - last[:, -1])
    move[costs.exact] = 0
    bar = np.maximum(8 * noise, costs.min_effect)
    found = latest_count_changes(table.values, costs)
    suspects = []
    for s in np.flatnonzero(np.abs(move) > np.maximum(0.6 * bar, costs.min_effect)):
        change = costs.change(s, length - 1, values[s, -1] - move[s], values[s, -1], noise[s])
        if abs(move[s]) > bar[s]:
            found.append(change)
        elif change.worse:
            suspects.append(change)
    return Gate(
        largest_first(c for c in found if c.worse),
        largest_first(c for c in found if not c.worse),
        largest_first(suspects),
        np.where(np.isnan(level), np.inf, np.expm1(np.where(costs.exact, costs.min_effect, bar))),
    )
