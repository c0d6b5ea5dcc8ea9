"""Did a group of series slow down together at the last commit?

A commit tends to slow its series by about one ratio. A bad run moves them in proportion to their noise,
or each by an amount of its own, and in patterns that the past has shown.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .noise import TAIL, assumed_noise
from .records import Floats, Indices
from .robust import counted, mean, quantile, student

# Step sizes considered, as costs: 2.5% to 2.2x. A larger step needs no group.
SIZES = np.geomspace(0.025, 0.8, 14, dtype=np.float32)
# How far the steps of one commit's series lie from their common size, as a share of it.
SCATTER = 0.1
# The shares of all series that one commit may slow.
SHARES = np.array([0.025, 0.1, 0.3, 0.95], np.float32)
# A run may be this many times noisier than usual, with these chances.
ROUGHNESS = np.array([1, 2, 4], np.float32)
ROUGHNESS_CHANCES = np.array([0.85, 0.12, 0.03])
# A residual beyond this many noise units is an outlier.
OUTLIER = 3.0
# The chance that a series has an outlier unlike any in its past, and that repeats of it agree.
NEW_OUTLIER = 3e-3
REPEATED_OUTLIER = 1e-4
# The share of series with outliers in a disturbed run, and the chance of such a run.
DISTURBED_SHARE = 0.2
DISTURBED_CHANCE = 0.1
# A past outlier between these multiples of the present move is a precedent for it. A far larger one is not:
# a series that sometimes takes twice as long has no excuse for a steady 10%.
LEAST_PRECEDENT = 0.7
MOST_PRECEDENT = 4.0
# Runs close in time share their noise, so n of them count as n to this power.
INDEPENDENCE = 0.9
# The weight of the evidence left once shared noise is removed; the raw values have the rest.
OWN_WEIGHT = 0.75
# Residuals are cut off here, in noise units, so that one wild value cannot make a pattern.
CLIP = 4.0
# The upper quartile of a unit normal value's magnitude.
QUARTILE = 1.15
# The noise model already allows for about this many series moving as one.
TOLERATED_REDUNDANCY = 4.0
# It also allows for the outliers that come together in a suite of this size.
SMALL_SUITE = 40
# The 90th percentile of a unit normal value.
NORMAL_DECILE = 1.28
# A step is new only if the last few commits had less than this share of it.
RECENT = 4
ALREADY = 0.7
# The log likelihood ratio by which this commit must beat its neighbours as the step's start.
ONSET = 1.0
# Keeps a likelihood ratio inside float32.
MOST_EVIDENCE = 60.0


@dataclass(frozen=True, eq=False)
class Group:
    members: Indices
    score: float
    """The log Bayes factor for a step against noise; minus infinity if the step began at another commit."""
    standing: float
    """The members' joint move, in standard deviations of their joint past."""


@dataclass(frozen=True, eq=False)
class _Step:
    score: float
    members: Indices
    onset: float
    """The log likelihood ratio of starting at this commit against the one before or a later run."""


def likeliest_group(past: Floats, runs: Floats, errors: Floats) -> Group:
    """Series x columns of distances from the level; `runs` has the previous commit, then this one."""
    least = np.hypot(assumed_noise(counted(past)), errors)
    scale = np.hypot(np.nan_to_num(quantile(np.abs(past), 0.75)) / QUARTILE, least)[:, None]
    patterns = np.clip(np.nan_to_num(past) / scale, -CLIP, CLIP)
    units = np.nan_to_num(runs) / scale

    # Ridge regression of each commit on the other commits; its matrix is commits x commits.
    count, length = past.shape
    inverse = np.linalg.inv(patterns.T @ patterns + (length + count) * np.eye(length))
    own_past = patterns @ inverse / np.diag(inverse)
    shared = patterns @ (inverse @ (patterns.T @ np.clip(units, -CLIP, CLIP)))
    own_units = units - patterns @ (inverse @ (patterns.T @ units))

    # Removing shared noise must not invent a move that the raw value does not show.
    own_runs = np.clip(runs - shared * scale, np.minimum(runs, 0) - scale, np.maximum(runs, 0) + scale)
    cleaned = past - (patterns - own_past) * scale
    own_scale = np.hypot(np.nan_to_num(quantile(np.abs(cleaned), 0.75)) / QUARTILE, least)[:, None]

    # The raw view keeps a slowdown that looks like shared noise; the other finds one hidden under it.
    views = _weigh(runs, scale, past), _weigh(own_runs, own_scale, cleaned)
    clumping = _clumping(patterns)
    score, standing, members = 0.0, -np.inf, views[0].members
    for view, seen, weight in zip(views, (patterns, own_past), (1 - OWN_WEIGHT, OWN_WEIGHT), strict=True):
        rows = view.members
        score += weight * view.score / max(_redundancy(seen[rows]), clumping)
        if len(rows):
            stands = _standing(own_units[rows], runs[rows], own_past[rows], scale[rows, 0], least[rows])
            standing, members = max((standing, members), (stands, rows), key=lambda pair: pair[0])
    return Group(members, score if views[0].onset + views[1].onset > 2 * ONSET else -np.inf, standing)


def _weigh(runs: Floats, scale: Floats, past: Floats) -> _Step:
    repeats = np.maximum(counted(runs[:, 1:]), 1)
    discount = (repeats ** (INDEPENDENCE - 1)).astype(np.float32)
    # Axes: roughness, size (none first), run, series.
    sizes = np.append(np.float32(0), SIZES)[:, None, None]
    variance = (ROUGHNESS[:, None, None, None] * scale[:, 0].astype(np.float32)) ** 2 + (SCATTER * sizes) ** 2
    fit = np.where(np.isnan(runs.T), 0, student(runs.T.astype(np.float32) - sizes, variance, TAIL))
    ratio = fit[:, 1:] - fit[:, :1]
    moved = np.exp(np.minimum(discount * ratio[:, :, 1:].sum(axis=2), MOST_EVIDENCE))

    # Axes from here: share, disturbed or not, roughness, size, series.
    move, seen = mean(runs[:, 1:])[:, None], np.abs(past)
    alike = (seen > LEAST_PRECEDENT * move) & (seen <= MOST_PRECEDENT * np.abs(move))
    precedents = (alike & (seen > OUTLIER * scale)).sum(axis=1)
    outlier = np.where(repeats > 1, REPEATED_OUTLIER, NEW_OUTLIER) + precedents / (1 + counted(past))
    outlier = np.stack([outlier, outlier + DISTURBED_SHARE * (1 - outlier)]).astype(np.float32)[:, None, None]
    noise = 1 - outlier + outlier * moved.mean(axis=1, keepdims=True)
    calm = (discount * fit[:, 0, 1:].sum(axis=1)).sum(axis=1, dtype=np.float64) + np.log(ROUGHNESS_CHANCES)
    null = np.log(noise).sum(axis=(2, 3), dtype=np.float64) + calm
    null += np.log([[1 - DISTURBED_CHANCE], [DISTURBED_CHANCE]])
    factors = moved / noise
    totals = np.stack([np.log(1 - p + p * factors).sum(axis=-1) for p in SHARES]) + null[:, :, None]
    score = np.logaddexp.reduce(totals.ravel()) - np.logaddexp.reduce(null.ravel())

    share, disturbed, rough, size = np.unravel_index(totals.argmax(), totals.shape)
    odds = SHARES[share] / (1 - SHARES[share])
    members = np.flatnonzero(factors[disturbed, rough, size] * min(odds, 1) > 1)
    belongs = 1 - 1 / (1 + odds * moved[rough, size])
    earlier, here = ratio[rough, size, :2] @ belongs
    return _Step(float(score - np.log(len(SHARES) * len(SIZES))), members, float(min(-earlier, here)))


def _redundancy(members: Floats) -> float:
    """How many times over these series tell the same story, beyond what is tolerated."""
    together, apart = np.sum(members.sum(axis=0) ** 2), np.sum(members**2)
    return float(max(together / apart / TOLERATED_REDUNDANCY, 1)) if apart > 0 else 1.0


def _clumping(patterns: Floats) -> float:
    """How many series have an outlier at once, from how unevenly outliers fall on past commits.

    Independent series give 1. Families of similar cases give their size, and count as one witness each.
    """
    middle, high = np.quantile((np.abs(patterns) > OUTLIER).sum(axis=0), [0.5, 0.9])
    dispersion = ((high - middle) / NORMAL_DECILE) ** 2 / max(middle, 1)
    return float(np.clip(dispersion, 1, max(len(patterns) / SMALL_SUITE, 1)))


def _standing(units: Floats, runs: Floats, past: Floats, scale: Floats, least: Floats) -> float:
    """Treat the members as one series, so that no assumption about their correlation is needed."""
    weights = 1 / scale
    measured = weights @ ~np.isnan(runs[:, 1:])
    now = (weights @ units[:, 1:])[measured > 0] * weights.sum() / measured[measured > 0]
    before = weights @ past
    already = max(weights @ units[:, 0], before[-RECENT:].mean(), 0)
    spread = np.sqrt(np.mean(before**2) + np.sum((weights * least / scale) ** 2))
    return float(min(now.min(), now.mean() - ALREADY * already) / spread)
