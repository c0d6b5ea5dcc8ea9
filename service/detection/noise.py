"""How much a series moves from run to run when nothing has changed."""

from __future__ import annotations

import math

import numpy as np

from .records import Floats, Indices
from .robust import counted, previous, quantile, quantiles

# Degrees of freedom of the Student-t noise: timings have heavy tails.
TAIL = 4.0
# The upper quartile of the distance between two unit normal values. The median would miss a second mode.
QUARTILE_OF_JUMPS = 1.627
# No timing is taken to be steadier than this, however alike its values are.
FLOOR = 0.0025
# Run-to-run noise assumed of a series with no past: that of a short GPU kernel.
PRIOR = 0.04
# A few jumps of this size are changes, which would swamp the estimate in a short history. More are noise.
PLAIN_CHANGE = math.log(1.2)
FEW = 3
# Even a quiet series has a bad run now and then, so a jump is never measured in units smaller than this.
LEAST_UNIT = 0.005
# The fewest such units by which one series alone must move to count as changed.
LEAST_BAR = 8.0
# The same once a longer past has narrowed the unit.
LEAST_SETTLED_BAR = 10.0
# The gate has no later commit to back a jump, so it asks for more; but less once hundreds of series stayed quiet.
SMALL_SUITE_BAR = 12.0
LARGE_SUITE_BAR = 6.0
# The wildest commits may be a slowdown and its revert, so they say nothing about noise.
FORGIVEN = 2
# A power-law tail through the median and the 90th percentile leaves 0.2% this many gaps further out.
GAPS = 2.5
# Those percentiles come from a few dozen commits, and may well be too low.
MARGIN = 1.6
# A plain change needs no estimate of the tail if it is this many least bars, and this many times any outlier seen.
PLAIN_BAR = 1.6
UNHEARD_OF = 2.0
# Only its peers' outliers count: series with up to this many times its unit, and at least this many series.
PEER_NOISE = 1.5
LEAST_PEERS = 40
# With fewer commits than this the two percentiles give no slope.
ENOUGH_FOR_TAIL = 8


def assumed_noise(known: Indices) -> Floats:
    """The least noise to believe after `known` jumps between commits have been seen."""
    return np.asarray(np.hypot(FLOOR, PRIOR / (1 + known)))


def usual_noise(values: Floats, errors: Floats) -> Floats:
    """Each series' standard deviation, leaving out steps and outliers."""
    jumps = np.abs(values - previous(values))
    plain = jumps > PLAIN_CHANGE + LEAST_BAR / 2 * errors[:, None]
    jumps[plain & (plain.sum(axis=1, keepdims=True) <= FEW)] = np.nan
    seen = np.nan_to_num(quantile(jumps, 0.75)) / QUARTILE_OF_JUMPS
    return np.asarray(np.hypot(np.maximum(seen, errors), assumed_noise(counted(jumps))))


def suite_noise(values: Floats) -> float:
    """How far series lately moved both ways at once: noise that no single one has had time to show."""
    if len(values) < ENOUGH_FOR_TAIL:
        return 0.0
    moves = (values - previous(values))[:, -FEW:].reshape(1, -1)
    down, up = np.nan_to_num(quantiles(moves, np.array([0.1, 0.9]))[0])
    return float(max(min(-down, up), 0))


def jump_unit(noise: Floats, values: Floats) -> Floats:
    """The unit in which one series' jump is measured; wider while its past is too short to show outliers."""
    prior = max(PRIOR, suite_noise(values))
    known = np.maximum(counted(values) - 1, 1)
    # `noise` already holds the part of the prior that fades fast.
    return np.asarray(np.sqrt(noise**2 + LEAST_UNIT**2 + (prior**2 - PRIOR**2 / known) / known))


def plain_bar(outliers: Floats, unit: Floats, least: float) -> Floats:
    """Per series, the units from which a jump is plainly a change, however far the tail may extend."""
    order = np.argsort(unit)
    # Row i has each commit's largest outlier among the i + 1 quietest series.
    largest = np.maximum.accumulate(np.nan_to_num(np.abs(outliers[order])), axis=0)
    seen = np.sort(largest, axis=1)[:, :-FORGIVEN].max(axis=1, initial=0)
    peers = np.clip(np.searchsorted(unit[order], PEER_NOISE * unit, side="right"), LEAST_PEERS, None)
    unheard_of = UNHEARD_OF * seen[np.minimum(peers, len(unit)) - 1]
    return np.asarray(np.maximum(PLAIN_CHANGE / unit, np.maximum(unheard_of, PLAIN_BAR * least)))


def least_bar(count: int) -> float:
    """The bar of a suite that has shown no outliers, which says more the more series it has."""
    return float(max(SMALL_SUITE_BAR * np.cbrt(LEAST_PEERS / max(count, LEAST_PEERS)), LARGE_SUITE_BAR))


def outlier_bar(outliers: Floats, least: float = LEAST_SETTLED_BAR) -> float:
    """The jump, in units, that hardly any commit reaches by noise, from series x commits of past jumps.

    It is read from the largest jump of each commit, so it rises with the number of series.
    """
    largest = np.sort(np.fmax.reduce(np.abs(outliers), axis=0, initial=0))[:-FORGIVEN]
    largest = largest[largest > 0]
    if len(largest) < ENOUGH_FOR_TAIL:
        return LEAST_BAR
    middle, high = np.quantile(np.maximum(largest, 1), [0.5, 0.9])
    return float(max(MARGIN * high * (high / middle) ** GAPS, least))
