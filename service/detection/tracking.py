"""Following each series' level through the past, one commit at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .records import Floats

# A value this many noise units from the level is a jump, not a reason to adjust the level.
JUMP = 4.0
# Smaller distances are cut off here before they adjust it.
PULL = 2.0
# The level is an average over about this many commits.
MEMORY = 10
# A new level that holds for this many commits was a change; one undone sooner may have been noise.
LASTING = 6


@dataclass(frozen=True, eq=False)
class Track:
    level: Floats
    """Where each series stands after the last commit; NaN if it was never measured."""
    residuals: Floats
    """Series x commits: each value less the level before it; NaN at steps that still stand or that lasted."""
    swings: Floats
    """The same, but with the steps that are too recent to have lasted, and with both ends of a burst."""


def track(values: Floats, noise: Floats) -> Track:
    """The level moves to a jump once a second value backs it, or at once if it restores the former level."""
    residuals = np.empty(values.shape[::-1])
    swings = np.empty_like(residuals)
    level, former, pending = np.full((3, len(values)), np.nan)
    bursts = np.zeros(residuals.shape, bool)
    weight, step_size = np.zeros((2, len(values)))
    pending_at, step_at = np.zeros((2, len(values)), np.intp)
    for position, value in enumerate(np.ascontiguousarray(values.T)):
        residuals[position] = swings[position] = distance = value - level
        near = np.abs(distance) <= JUMP * noise
        weight += near
        pull = np.clip(distance, -PULL * noise, PULL * noise) / np.clip(weight, 1, MEMORY)
        np.add(level, pull, out=level, where=near)
        pending[near] = np.nan
        first = np.isnan(level)
        level[first], weight[first] = value[first], 1

        far = np.flatnonzero(np.abs(distance) > JUMP * noise)
        if not len(far):
            continue
        backed = (pending[far] - level[far]) * distance[far] > 0
        moves = backed | (np.abs(value[far] - former[far]) < JUMP * noise[far])
        rows, backed = far[moves], backed[moves]
        start = np.where(backed, pending_at[rows], position)
        size = residuals[start, rows]
        brief = (start - step_at[rows] < LASTING) & (size * step_size[rows] < 0)
        residuals[step_at[rows[brief]], rows[brief]] = step_size[rows[brief]]
        bursts[start[brief], rows[brief]] = bursts[position, rows[brief]] = True
        residuals[start, rows] = residuals[position, rows] = np.nan
        step_at[rows], step_size[rows], former[rows] = start, np.where(brief, 0, size), level[rows]
        alike = backed & (np.abs(value[rows] - pending[rows]) < JUMP * noise[rows])
        level[rows] = np.where(alike, (value[rows] + pending[rows]) / 2, value[rows])
        weight[rows] = 1 + alike
        pending[far], pending_at[far] = np.where(moves, np.nan, value[far]), position
    lasted = np.isnan(residuals) & ~bursts
    lasted[-LASTING:] = False
    return Track(level, residuals.T, np.where(lasted, np.nan, swings).T)
