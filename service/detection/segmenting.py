"""With later commits known, where did the level change?"""

from __future__ import annotations

import numpy as np

from .costs import Costs
from .counts import lasting_count_changes
from .records import Change, Table
from .robust import median


def history(table: Table) -> tuple[Change, ...]:
    costs = Costs.of(table)
    found = lasting_count_changes(table.values, costs)
    for s in np.flatnonzero(~costs.exact):
        measured = np.flatnonzero(~np.isnan(costs.values[s]))
        row, start = costs.values[s, measured], 0
        noise = max(median(np.abs(np.diff(row))), 0.005)
        for i in range(1, len(row) - 1):
            level = median(row[max(start, i - 9) : i])
            moves = row[i : i + 2] - level
            if i - start > 1 and max(moves.min(), -moves.max()) > max(8 * noise, costs.min_effect[s]):
                found.append(costs.change(s, measured[i], level, level + moves.mean(), noise))
                start = i
    return tuple(sorted(found, key=lambda c: (c.position, c.series)))
