"""What held-out labels say about a model's accuracy, and about whether the unlabelled rows helped."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.stats
from scipy.special import betainc

from semisup.auto.weighting import Weighting

FEWEST_LABELS = 10
_LEVEL = 0.9
Z_SCORE = float(scipy.stats.norm.ppf((1 + _LEVEL) / 2))
_SMOOTHING_ROWS = 4


@dataclass
class Estimate:
    labels: int
    accuracy: float
    interval: list[float]
    labels_alone: float | None
    labels_alone_interval: list[float] | None
    verdict: str | None
    """One of helped, hurt and unclear. It and `labels_alone` are None if no labels-only model was compared."""
    balanced_accuracy: float
    majority_baseline: float
    beats_majority_baseline: bool
    """Whether a sign test shows that the model is better than always predicting the most frequent class."""
    classes: list[dict[str, Any]]
    """For each class: its index as `class`, its number of rows `n`, its weighted `share`, and its `recall` or None."""
    class_shares_source: str


@dataclass
class Holdout:
    """Labelled rows that the models being scored did not train on."""

    true_labels: np.ndarray
    class_count: int
    weighting: Weighting
    groups: np.ndarray | None = None
    """A number for each row, shared by rows whose errors are not independent."""
    row_efficiency: float = 1.0
    """The number of independent rows that one row is worth."""

    def compute_estimate(self, predictions: np.ndarray, baseline_predictions: np.ndarray | None) -> Estimate | None:
        """Score the model and the labels-only baseline under the same weights. None if there are too few rows."""
        if len(self.true_labels) < FEWEST_LABELS:
            return None
        correct, weights = predictions == self.true_labels, self.weighting.weights
        accuracy, interval = self._score(correct, predictions)
        baseline_accuracy, baseline_interval, verdict = None, None, None
        if baseline_predictions is not None:
            baseline_correct = baseline_predictions == self.true_labels
            verdict = {1: "helped", 0: "unclear", -1: "hurt"}[self._run_sign_test(correct, baseline_correct)]
            baseline_accuracy, baseline_interval = self._score(baseline_correct, predictions)
        counts, shares, hits = (
            np.bincount(self.true_labels, values, self.class_count) for values in (None, weights, weights * correct)
        )
        recalls = hits / shares.clip(min=1e-300)
        is_majority = self.true_labels == shares.argmax()
        wins = self.weighting.candidates @ correct > self.weighting.candidates @ is_majority
        wins_under_likely_shares = bool(self.weighting.probabilities @ wins >= _LEVEL)
        return Estimate(
            len(correct),
            accuracy,
            interval,
            baseline_accuracy,
            baseline_interval,
            verdict,
            balanced_accuracy=round(float(recalls[counts > 0].mean()), 4),
            majority_baseline=round(float(shares.max()), 4),
            beats_majority_baseline=wins_under_likely_shares and self._run_sign_test(correct, is_majority) > 0,
            classes=[
                {
                    "class": index,
                    "n": int(counts[index]),
                    "share": round(float(shares[index]), 4),
                    "recall": round(float(recalls[index]), 4) if counts[index] else None,
                }
                for index in range(self.class_count)
            ],
            class_shares_source=self.weighting.source,
        )

    def _score(self, correct: np.ndarray, strata: np.ndarray) -> tuple[float, list[float]]:
        """Return the accuracy and Wilson's interval on the effective row count, widened for uncertain class shares."""
        weights = self.weighting.weights
        accuracy = min(1.0, float(weights @ correct))
        row_count = 1 / np.square(weights).sum()
        if self.weighting.source == "estimated":
            row_count = min(len(correct), self._count_post_stratified_rows(correct, strata))
        row_count *= self.row_efficiency / self._compute_design_effect(weights * (correct - accuracy))
        low, high = compute_wilson_interval(accuracy, row_count)
        share_variance = self.weighting.probabilities @ np.square(self.weighting.candidates @ correct - accuracy)
        margins = np.hypot([accuracy - low, high - accuracy], Z_SCORE * np.sqrt(share_variance))
        return round(accuracy, 4), (accuracy + margins * [-1, 1]).clip(0, 1).round(4).tolist()

    def _count_post_stratified_rows(self, correct: np.ndarray, strata: np.ndarray) -> float:
        """Return the effective row count, given that only the variance within each of the `strata` remains."""
        weights, counts = self.weighting.weights, np.bincount(strata)[strata]
        overall = (len(correct) * (weights @ correct) + 1) / (len(correct) + 2)
        within = np.bincount(strata, weights * correct)[strata] / np.bincount(strata, weights)[strata]
        within = (counts * within + _SMOOTHING_ROWS * overall) / (counts + _SMOOTHING_ROWS)
        return float(overall * (1 - overall) / (np.square(weights) @ (within * (1 - within))))

    def _compute_design_effect(self, residuals: np.ndarray) -> float:
        """Return the factor by which groups raise the variance. With no errors to judge by, a group is one row."""
        if self.groups is None:
            return 1.0
        groups, weights = np.unique(self.groups, return_inverse=True)[1], self.weighting.weights
        by_group, by_row = (
            np.square(np.bincount(units, residuals)).sum()
            + np.square(np.bincount(units, weights)).sum() / (groups.max() + 1)
            for units in (groups, np.arange(len(groups)))
        )
        return max(1.0, float(by_group / by_row))

    def _run_sign_test(self, correct: np.ndarray, other_correct: np.ndarray) -> int:
        """Return 1 or -1 if the first model is significantly better or worse on the rows where they differ, else 0."""
        differences = self.weighting.weights * (correct.astype(float) - other_correct)
        if self.groups is not None:
            differences = np.bincount(np.unique(self.groups, return_inverse=True)[1], differences)
        if not differences.any():
            return 0
        # A few light rows prove nothing while one heavy row could outweigh them.
        unit = max(np.square(differences).sum() / np.abs(differences).sum(), np.square(self.weighting.weights).sum())
        gained, lost = differences.clip(min=0).sum() / unit, -differences.clip(max=0).sum() / unit
        p_value = betainc(max(gained, lost), min(gained, lost) + 1, 0.5)  # the binomial tail, for fractional counts
        return int(np.sign(gained - lost)) if p_value < 1 - _LEVEL else 0


def compute_wilson_interval(accuracy: float, row_count: float) -> list[float]:
    shrinkage = Z_SCORE**2 / row_count
    margin = np.sqrt(shrinkage * accuracy * (1 - accuracy) + shrinkage**2 / 4)
    return [round(float((accuracy + shrinkage / 2 + side * margin) / (1 + shrinkage)), 4) for side in (-1, 1)]


@dataclass
class NumberEstimate:
    """The intervals are a bootstrap's, at 90%."""

    labels: int
    r2: float
    interval: list[float]
    labels_alone: float | None = None
    labels_alone_interval: list[float] | None = None
    verdict: str | None = None

    @classmethod
    def of(
        cls, truth: np.ndarray, guessed: np.ndarray, alone: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> "NumberEstimate | None":
        """Rows with the same number in `groups` are resampled together."""
        if len(truth) < FEWEST_LABELS or not np.ptp(truth):
            return None
        rows, rng = np.arange(len(truth)), np.random.default_rng(0)
        units = rows if groups is None else np.unique(groups, return_inverse=True)[1]
        unit_count, draw_count = units.max() + 1, min(500, max(100, 10**7 // len(rows)))
        repeats = (np.bincount(rng.choice(unit_count, unit_count), minlength=unit_count) for _ in range(draw_count))
        draws = [rows, *(rows.repeat(counts[units]) for counts in repeats)]
        models = np.stack([guessed, guessed if alone is None else alone])
        squares = np.square(models - truth)
        r2 = np.array([1 - squares[:, draw].mean(1) / (truth[draw].var() or truth.var()) for draw in draws]).T
        own, theirs = (
            (round(float(x[0]), 4), np.quantile(x, [0.05, 0.95]).astype(float).round(4).tolist()) for x in r2
        )
        if alone is None:
            return cls(len(truth), *own)
        least, most = np.quantile(r2[0] - r2[1], [1 - _LEVEL, _LEVEL])
        return cls(len(truth), *own, *theirs, "helped" if least > 1e-3 else "hurt" if most < -1e-3 else "unclear")
