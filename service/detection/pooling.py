"""Adding up, for every commit of a history, the evidence that its series step there together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .records import Floats, Indices, Mask
from .robust import student
from .steps import CELLS, weigh_steps

# Step sizes considered, as costs: 2.5% to 4.5x, close enough that the scatter below fills the gaps.
SIZES = np.geomspace(0.025, 1.5, 15, dtype=np.float32)
# How far the steps of one commit's series lie from their common size, as a share of it.
SCATTER = 0.15
# The shares of all series that one commit may move.
SHARES = np.array([0.003, 0.025, 0.1, 0.3, 0.95], dtype=np.float32)
# A modest step needs this many values on each side: bursts of noise last up to about four.
SHORTEST = 5
# Levels wander with no change in the code: by this much, plus a share of the noise, with this chance.
WANDER = 0.005
WANDER_SHARE = 0.3
WANDER_CHANCE = 0.01
# The variance of a robust level, over that of a mean.
INEFFICIENCY = 1.4
# A level is an average of several values, so its error is close to normal.
LEVEL_TAIL = 30.0
# Keeps a Bayes factor inside float32.
MOST_EVIDENCE = 60.0


@dataclass(frozen=True, eq=False)
class Event:
    """Series that step the same way at one commit."""

    position: int
    members: Indices


class Evidence:
    """The pooled evidence for one more event, given the cuts made so far."""

    def __init__(self, values: Floats, noise: Floats, roughness: Floats, trust: Floats, cuts: Mask) -> None:
        self._values, self._noise, self._roughness, self._trust = values, noise, roughness, trust
        self.cuts = cuts.copy()
        self._gain, self._size, self._variance = np.zeros((3, *values.shape), np.float32)
        self._open = np.zeros(values.shape, bool)
        # Axes: share, direction, size (the last is a size for each series), commit.
        self._totals = np.zeros((len(SHARES), 2, len(SIZES) + 1, values.shape[1]))
        self._weigh(np.arange(len(values)))

    def scores(self) -> Floats:
        """Per commit, the log Bayes factor for an event."""
        flat = self._totals.reshape(-1, self._totals.shape[-1])
        return np.asarray(np.logaddexp.reduce(flat, axis=0) - np.log(len(flat) / 2))

    def event(self, position: int) -> Event:
        """The series that more likely stepped than not, under this commit's likeliest explanation."""
        totals = self._totals[..., position]
        share, direction, size = np.unravel_index(totals.argmax(), totals.shape)
        factors = self._factors(slice(None), slice(position, position + 1))[direction, size, :, 0]
        return Event(position, np.flatnonzero(factors > max(1 / SHARES[share] - 1, 1)))

    def mark(self, events: list[Event], cut: bool) -> None:
        """Make or undo the cuts of events that have no series in common."""
        for event in events:
            self.cuts[event.members, event.position] = cut
        if events:
            rows = np.concatenate([event.members for event in events])
            self._tally(rows, -1)
            self._weigh(rows)

    def _weigh(self, rows: Indices) -> None:
        values, cuts, noise, trust = self._values[rows], self.cuts[rows], self._noise[rows], self._trust[rows]
        steps = weigh_steps(values, noise[:, None] * self._roughness, trust, cuts)
        seen = ~np.isnan(values)
        left, right = _room(seen, cuts)
        self._gain[rows], self._size[rows] = steps.gain, steps.size
        self._open[rows] = (np.minimum(left, right) >= SHORTEST) & ~cuts & seen
        each = (INEFFICIENCY * noise**2 / trust)[:, None]
        self._variance[rows] = each / np.maximum(left, 1) + each / np.maximum(right, 1)
        self._tally(rows, 1)

    def _tally(self, rows: Indices, sign: int) -> None:
        batch = max(CELLS // self._values.shape[1] // 4, 1)
        for start in range(0, len(rows), batch):
            factors = self._factors(rows[start : start + batch], slice(None))
            for totals, share in zip(self._totals, SHARES, strict=True):
                totals += sign * np.log(1 - share + share * factors).sum(axis=2, dtype=np.float64)

    def _factors(self, rows: Indices | slice, commits: slice) -> Floats:
        """Direction x size x series x commits of Bayes factors, each for one series alone."""
        size, variance = self._size[rows, commits], self._variance[rows, commits]
        peak = self._gain[rows, commits] + np.log(variance) / 2
        wander = (WANDER**2 + (WANDER_SHARE * self._noise[rows, None]) ** 2).astype(np.float32)
        null = np.logaddexp(0, peak + student(size, variance + wander, LEVEL_TAIL) + np.float32(np.log(WANDER_CHANCE)))
        sizes = np.stack([SIZES, -SIZES])[:, :, None, None]
        evidence = student(size - sizes, variance + (SCATTER * sizes) ** 2, LEVEL_TAIL) + (peak - null)
        factors = np.exp(np.clip(evidence, -MOST_EVIDENCE, MOST_EVIDENCE) * self._open[rows, commits])
        return np.concatenate([factors, factors.mean(axis=1, keepdims=True)], axis=1)


def _room(seen: Mask, cuts: Mask) -> tuple[Indices, Indices]:
    """For each cell, the values back to the last cut, and those from it on to the next."""
    before: Indices = np.cumsum(seen, axis=1) - seen
    start = np.maximum.accumulate(np.where(cuts, before, 0), axis=1)
    ends = np.where(cuts, before, seen.sum(axis=1, keepdims=True))
    return before - start, np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1] - before
