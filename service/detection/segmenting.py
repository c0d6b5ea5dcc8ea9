"""With later commits known, where did the level change?"""

from __future__ import annotations

import numpy as np

from .costs import Costs
from .counts import lasting_count_changes
from .events import confirmed, propose
from .levels import changes_of, fit_levels
from .noise import jump_unit, outlier_bar, usual_noise
from .pooling import SHORTEST, Evidence
from .records import Change, Floats, Mask, Table
from .robust import following, previous, quantile
from .shared_noise import SharedNoise, in_units
from .steps import trust_in

# The first search sees raw values; each later one, values less the shared noise that the last left over.
SEARCHES = 3
# What a value is worth in the first search, before its series' autocorrelation is known.
FIRST_TRUST = 0.8
# A commit is rough by how far this quantile of its residuals exceeds that of the usual noise.
ROUGH_QUANTILE = 0.7
USUAL_RESIDUAL = 1.1
# With fewer series than this, neither a rough commit nor shared noise can be told from one series' move.
SUITE = 5
# On a machine that makes a quarter of the series noisy, quiet ones have bursts too. So a jump that may
# not last must also be this many times the noise of that quarter.
UNSTEADY = 16.0


def history(table: Table) -> tuple[Change, ...]:
    """Every change of level, in both directions, oldest first."""
    costs = Costs.of(table)
    found = lasting_count_changes(table.values, costs)
    rows = np.flatnonzero(~costs.exact & ~np.isnan(costs.values).all(axis=1))
    if len(rows) and costs.values.shape[1] > 2:
        values, errors = costs.values[rows], costs.errors[rows]
        noise = usual_noise(values, errors)
        cuts = _plain_jumps(values, noise)
        cleaned = values
        if values.shape[1] >= 2 * SHORTEST:
            cuts, cleaned = _search(values, noise, errors, cuts)
        for i in np.flatnonzero(cuts.any(axis=1)):
            found += changes_of(costs, int(rows[i]), cleaned[i], cuts[i], float(noise[i]))
    return tuple(sorted(found, key=lambda change: (change.position, change.series)))


def _plain_jumps(values: Floats, noise: Floats) -> Mask:
    """Jumps beyond any outlier of the suite that hold for two commits: they need no further evidence."""
    back, ahead = previous(values), following(values)
    further_back = np.where(np.isnan(values), np.nan, previous(np.where(np.isnan(values), np.nan, back)))
    unit = jump_unit(noise, values)[:, None]
    blips = values - np.clip(values, np.minimum(back, ahead), np.maximum(back, ahead))
    up = np.minimum(values, ahead) - np.fmax(back, further_back)
    down = np.fmin(back, further_back) - np.maximum(values, ahead)
    unsteady = UNSTEADY * np.quantile(noise, 0.75) if len(values) >= SUITE else 0
    return np.asarray(np.maximum(up, down) > np.maximum(outlier_bar(blips / unit) * unit, unsteady))


def _search(values: Floats, noise: Floats, errors: Floats, plain: Mask) -> tuple[Mask, Floats]:
    """The cuts, and the values less their shared noise."""
    cleaned, own_noise = values, noise
    trust, roughness = np.full(len(values), FIRST_TRUST), np.ones(values.shape[1])
    for search in range(SEARCHES):
        evidence = Evidence(cleaned, own_noise, roughness, trust, plain)
        events = propose(evidence)
        levels = fit_levels(cleaned, evidence.cuts)
        # Learning from differences keeps a step that was missed from passing for shared noise.
        shared = SharedNoise.learn(np.diff(in_units(values - levels, noise)) / np.sqrt(2))
        cuts = plain.copy()
        for event in confirmed(events, values, levels, noise, shared):
            cuts[event.members, event.position] = True
        if search + 1 == SEARCHES:
            break
        levels = fit_levels(cleaned, cuts)
        if len(values) >= SUITE:
            cleaned = values - noise[:, None] * shared.predict(in_units(values - levels, noise))
            own_noise = usual_noise(cleaned, errors)
            spread = quantile(np.abs(cleaned - levels).T / own_noise, ROUGH_QUANTILE)
            roughness = np.fmax(spread / USUAL_RESIDUAL, 1)
        trust = trust_in((cleaned - levels) / own_noise[:, None])
    return cuts, cleaned
