"""Adding up the evidence that series give about one commit.

A commit slows some share of the series, usually by about the same ratio. Noise rarely does that:
it moves each series in proportion to how noisy the series is.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .records import Floats, Mask

# Step sizes considered, as costs: 2.5% to 4.5x, close enough that the scatter below fills the gaps.
SIZES = np.geomspace(0.025, 1.5, 15).astype(np.float32)
# How far the steps of one commit's series lie from their common size, as a share of it.
SCATTER = 0.15
# The shares of all series that one commit may move.
SHARES = np.array([0.003, 0.025, 0.1, 0.3, 0.95], dtype=np.float32)
# Keeps a Bayes factor inside float32.
MOST_EVIDENCE = 60.0


@dataclass(frozen=True, eq=False)
class Pooled:
    """Per commit: the log Bayes factor for a change, and the likeliest explanation of it."""

    score: Floats
    size: Floats
    members: Mask
    """Series x commits: the series that more likely moved than not, under that explanation."""


def pool(evidence: Floats) -> Pooled:
    """Pool sizes x series x commits of log Bayes factors, each for one series moving by one size."""
    factors = np.exp(np.clip(evidence, -MOST_EVIDENCE, MOST_EVIDENCE))
    # One more explanation: each series moved by a size of its own.
    factors = np.concatenate([factors, factors.mean(axis=0, keepdims=True)])
    totals = np.stack([np.log((1 - share) + share * factors).sum(axis=1) for share in SHARES])
    flat = totals.reshape(-1, totals.shape[-1])
    share, size = np.unravel_index(flat.argmax(axis=0), totals.shape[:2])
    chosen = factors[size, :, np.arange(len(size))].T
    members = chosen > np.maximum((1 - SHARES[share]) / SHARES[share], 1)
    score = np.logaddexp.reduce(flat, axis=0) - np.log(len(flat))
    return Pooled(score, np.append(SIZES, np.nan)[size], members)
