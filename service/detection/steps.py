"""The evidence that each series, taken alone, steps at each commit.

A series is a path through a grid of levels. It pays for each value's distance from its level, and
for each step. One sweep from either end gives the best path with and without a step at every commit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .noise import TAIL
from .records import Floats, Mask
from .robust import quantiles

# Levels are quantiles of the series, so they lie densest where the values do.
LEVELS = np.linspace(0.01, 0.99, 48)
# The most that one value can count against a level: bad runs are a few percent of all runs.
OUTLIER_COST = 5.0
# The price of a step that no other series shares. It is high so that bursts of noise stay bursts.
STEP_COST = 22.0
# Series x commits handled at once, which bounds memory to some tens of megabytes.
CELLS = 100_000
# Residuals are cut off here, in noise units, when their autocorrelation is measured.
ORDINARY = 2.0
# One series' autocorrelation is a rough figure, so the median of all counts as this many more commits.
BORROWED = 40


@dataclass(frozen=True, eq=False)
class Steps:
    """Series x commits."""

    gain: Floats
    """The log likelihood ratio of a step here against none here."""
    size: Floats


def weigh_steps(values: Floats, noise: Floats, trust: Floats, cuts: Mask) -> Steps:
    """`noise` is per cell, `trust` scales each series' evidence, and steps at `cuts` are free."""
    gain, size = np.empty(values.shape, np.float32), np.empty(values.shape, np.float32)
    batch = max(CELLS // values.shape[1], 1)
    for start in range(0, len(values), batch):
        rows = slice(start, start + batch)
        gain[rows], size[rows] = _weigh(values[rows], noise[rows], trust[rows], cuts[rows])
    return Steps(gain, size)


def trust_in(residuals: Floats, pooled: bool = True) -> Floats:
    """The share of an independent value that each value is worth, given its series' autocorrelation."""
    units = np.clip(np.nan_to_num(residuals), -ORDINARY, ORDINARY)
    lagged = (units[:, 1:] * units[:, :-1]).sum(axis=1) + (units[:, 2:] * units[:, :-2]).sum(axis=1)
    correlation = lagged / np.maximum((units**2).sum(axis=1), 1)
    if pooled:
        own = units.shape[1] / (units.shape[1] + BORROWED)
        correlation = own * correlation + (1 - own) * np.median(correlation)
    return np.asarray(1 / (1 + 2 * np.clip(correlation, 0, 1)))


def _misfit(distance: Floats) -> Floats:
    """The cost of a value this many noise units from its level; 0 for a missing one."""
    cost = np.minimum((TAIL + 1) / 2 * np.log1p(distance * distance / TAIL), OUTLIER_COST)
    return np.asarray(np.fmax(cost, 0))


def _weigh(values: Floats, noise: Floats, trust: Floats, cuts: Mask) -> tuple[Floats, Floats]:
    levels = quantiles(values, LEVELS).T.astype(np.float32)
    distance = (values.T.astype(np.float32)[:, None] - levels) / noise.T.astype(np.float32)[:, None]
    cost = _misfit(distance) * trust.astype(np.float32)
    price = np.where(cuts.T, 0, STEP_COST).astype(np.float32)
    left = _sweep(cost[:-1], price[1:-1])
    right = _sweep(cost[:0:-1], price[-1:1:-1])[::-1]
    series = np.arange(len(values))
    size = levels[right.argmin(axis=1), series] - levels[left.argmin(axis=1), series]
    first = ((0, 0), (1, 0))
    return np.pad((left + right).min(axis=1).T, first), np.pad(np.nan_to_num(size.T), first)


def _sweep(cost: Floats, price: Floats) -> Floats:
    """Commits x levels x series: the cheapest path that ends at each level, less the cheapest of all."""
    total = cost.copy()
    total[0] -= total[0].min(axis=0)
    for position in range(1, len(total)):
        here = total[position]
        here += np.minimum(total[position - 1], price[position - 1])
        here -= here.min(axis=0)
    return total
