"""Noise that series have in common, such as a hot or busy machine."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .records import Floats

# Residuals are cut off here, in noise units, so that one wild value cannot make a pattern.
CLIP = 6.0
# A pattern counts from this share of the strongest that chance would give (the Marchenko-Pastur edge).
# It is under 1 because real patterns leave less variance to chance.
EDGE = 0.7
# More patterns than this would start to describe single series.
MOST_PATTERNS = 12
# The least share of a series' variance that is taken to be its own.
OWN = 0.25
# Keeps a constant series from getting infinite weight.
LEAST_SPREAD = 0.1


@dataclass(frozen=True, eq=False)
class SharedNoise:
    """A factor model: residuals, in noise units, have covariance `loadings @ loadings.T + diag(own)`."""

    loadings: Floats
    own: Floats

    @classmethod
    def learn(cls, samples: Floats) -> SharedNoise:
        """From series x samples of noise, with no NaN."""
        count, length = samples.shape
        spread = np.sqrt(np.mean(samples**2, axis=1)) + LEAST_SPREAD
        unit = samples / (spread[:, None] * np.sqrt(length))
        power, vectors = np.linalg.eigh(unit.T @ unit if length <= count else unit @ unit.T)
        power, vectors = power[::-1][:MOST_PATTERNS], vectors[:, ::-1][:, :MOST_PATTERNS]
        real = power > max(EDGE * (1 + np.sqrt(count / length)) ** 2, 1)
        power, vectors = power[real], vectors[:, real]
        loadings = unit @ vectors if length <= count else vectors * np.sqrt(power)
        own = np.maximum(1 - (loadings**2).sum(axis=1), OWN)
        return cls(loadings * spread[:, None], own * spread**2)

    def whiten(self, columns: Floats) -> Floats:
        """The inverse covariance times `columns`."""
        return np.asarray((columns - self.loadings @ (self._scores() @ columns)) / self.own[:, None])

    def predict(self, residuals: Floats) -> Floats:
        """What the other series say that each one's residual should be."""
        diagonal = (1 - (self.loadings * self._scores().T).sum(axis=1)) / self.own
        return np.asarray(residuals - self.whiten(residuals) / diagonal[:, None])

    def _scores(self) -> Floats:
        weighted = self.loadings.T / self.own
        return np.linalg.solve(weighted @ self.loadings + np.eye(len(weighted)), weighted)


def in_units(residuals: Floats, noise: Floats) -> Floats:
    """Residuals as the model takes them: in noise units, clipped, and 0 where missing."""
    return np.asarray(np.clip(np.nan_to_num(residuals) / noise[:, None], -CLIP, CLIP))
