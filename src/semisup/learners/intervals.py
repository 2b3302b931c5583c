"""Intervals around predicted numbers, from errors on held-out labels."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.stats

from semisup.base.packing import saved

_DOUBT_IN_ROWS = 30


@saved("errors")
@dataclass
class Errors:
    """Conformal prediction, with errors that may grow or shrink with the prediction. All is in standard scores."""

    sizes: np.ndarray
    """In rising order, each divided by the growth at its prediction."""
    slope: float
    limits: list[float]

    @classmethod
    def of(cls, truth: np.ndarray, guessed: np.ndarray) -> "Errors":
        if not len(truth):
            return cls(np.zeros(0), 0.0, [0.0, 0.0])
        sizes, centered = np.abs(truth - guessed), guessed - guessed.mean()
        logs = np.log(sizes + 0.25 * sizes.mean() + 1e-12)
        slope = float(centered @ logs / (centered @ centered + _DOUBT_IN_ROWS))
        errors = cls(sizes, slope, np.quantile(guessed, [0.02, 0.98]).tolist())
        errors.sizes = np.sort(sizes / errors.growth(guessed))
        return errors

    def growth(self, guessed: np.ndarray) -> np.ndarray:
        return np.exp(self.slope * guessed.clip(self.limits[0], self.limits[1]))

    def half_widths(self, guessed: np.ndarray, coverage: float) -> np.ndarray:
        count = len(self.sizes)
        if (rank := math.ceil((count + 1) * coverage - 1e-9)) <= count:
            return self.sizes[rank - 1] * self.growth(guessed)
        # Too few errors to count: they are taken for Gaussian, with one more as large as the labels' own spread.
        spread = math.sqrt((np.square(self.sizes).sum() + 1) / (count + 1))
        size = max(self.sizes.max(initial=0), spread * scipy.stats.t.ppf((1 + coverage) / 2, count + 2))
        return size * self.growth(guessed)
