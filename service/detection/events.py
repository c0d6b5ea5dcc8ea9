"""Choosing the events of a history, and checking each against its own series' joint noise."""

from __future__ import annotations

import numpy as np

from .noise import QUARTILE_OF_JUMPS
from .pooling import Event, Evidence
from .records import Floats, Mask
from .robust import quantile
from .shared_noise import SharedNoise, in_units
from .steps import trust_in, weigh_steps

# The log Bayes factor from which an event is proposed. It is low because `confirmed` has the last word.
PROPOSED = 1.0
# The log likelihood ratio that the event must reach with its members taken as one series.
CONFIRMED = 6.5
# Among more members than this, picking them can itself make a pattern that survives the removal of
# shared noise, so their plain sum must show the step too.
CROWD = 50
# Events this close compete for the same evidence, and an event may move this far when refitted.
REACH = 10
# The least noise of the joint series, in which the step is 1: constant series have none.
LEAST_NOISE = 1e-3


def propose(evidence: Evidence) -> list[Event]:
    """Take events strongest first, then take each out and place it again given the others."""
    waves = []
    while wave := _strongest(evidence, np.ones(evidence.cuts.shape[1], bool)):
        evidence.mark(wave, cut=True)
        waves.append(wave)
    events = []
    for wave in waves:
        evidence.mark(wave, cut=False)
        allowed = np.zeros(evidence.cuts.shape[1], bool)
        for event in wave:
            allowed[max(event.position - REACH, 0) : event.position + REACH + 1] = True
        placed = _strongest(evidence, allowed)
        evidence.mark(placed, cut=True)
        events += placed
    while wave := _strongest(evidence, np.ones(evidence.cuts.shape[1], bool)):
        evidence.mark(wave, cut=True)
        events += wave
    return events


def confirmed(events: list[Event], values: Floats, levels: Floats, noise: Floats, shared: SharedNoise) -> list[Event]:
    """The events that stand out in the best weighted sum of all series.

    Pooling takes series for independent, so a thousand that share their noise can agree on a step that
    is not there. Their sum is one series with a noise of its own, whatever their number.
    """
    if not events:
        return []
    steps = np.zeros((len(values), len(events)))
    for column, event in zip(steps.T, events, strict=True):
        rows, position = event.members, event.position
        column[rows] = (levels[rows, position] - levels[rows, position - 1]) / noise[rows]
    units = in_units(values - levels, noise)
    sure = _joint_gains(events, values, units, steps, shared.whiten(steps)) >= CONFIRMED
    crowds = np.array([len(event.members) > CROWD for event in events])
    if crowds.any():
        sure &= ~crowds | (_joint_gains(events, values, units, steps, np.sign(steps) / noise[:, None]) >= CONFIRMED)
    return [event for event, kept in zip(events, sure, strict=True) if kept]


def _joint_gains(events: list[Event], values: Floats, units: Floats, steps: Floats, weights: Floats) -> Floats:
    """For each event, the evidence for its step in one weighted sum of the series."""
    strength = (weights * steps).sum(axis=0)
    residuals = (weights / np.where(strength > 0, strength, 1)).T @ units
    measured = np.stack([~np.isnan(values[event.members]).all(axis=0) for event in events])
    residuals[~measured] = np.nan
    spread = np.nan_to_num(quantile(np.abs(np.diff(residuals)), 0.75)) / QUARTILE_OF_JUMPS
    spread = np.fmax(np.where(spread > 0, spread, quantile(np.abs(residuals), 0.75)), LEAST_NOISE)[:, None]
    positions = np.array([event.position for event in events])
    joint = residuals + (np.arange(values.shape[1]) >= positions[:, None])
    found = weigh_steps(
        joint, spread + 0 * joint, trust_in(residuals / spread, pooled=False), np.zeros(joint.shape, bool)
    )
    return np.where(strength > 0, found.gain[np.arange(len(events)), positions], 0)


def _strongest(evidence: Evidence, allowed: Mask) -> list[Event]:
    """The best events that can be taken at once: none shares a series with, or lies near, a better one."""
    scores = np.where(allowed, evidence.scores(), -np.inf)
    taken, near = np.zeros(len(evidence.cuts), bool), np.zeros(len(scores), bool)
    wave = []
    for position in np.argsort(-scores)[: (scores >= PROPOSED).sum()]:
        if near[position]:
            continue
        event = evidence.event(int(position))
        if len(event.members):
            if not taken[event.members].any():
                wave.append(event)
            taken[event.members] = True
            near[max(position - REACH, 0) : position + REACH + 1] = True
    return wave
