"""Sample weights that make held-out labelled rows stand for the unlabelled rows."""

from dataclasses import dataclass

import numpy as np
import scipy.stats
from scipy.special import rel_entr, softmax

_CANDIDATE_COUNT = 32
_UNEVEN_SIGNIFICANCE, _SHIFT_SIGNIFICANCE = 0.05, 0.01
_MIN_SHIFT = 0.05
_SMOOTHING_ROWS = 2


@dataclass
class Weighting:
    """Candidate weightings of the held-out rows. There are several where the class shares are uncertain."""

    source: str
    """Where the class shares are from: `labels`, `class_prior` or `estimated`."""
    candidates: np.ndarray
    """(candidates, rows). Each candidate sums to 1."""
    probabilities: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.probabilities @ self.candidates

    @classmethod
    def from_labels(cls, row_count: int) -> "Weighting":
        return cls("labels", np.full((1, row_count), 1 / row_count), np.ones(1))

    @classmethod
    def from_prior(cls, true_labels: np.ndarray, class_prior: np.ndarray) -> "Weighting":
        return cls("class_prior", _rescale(np.ones(len(true_labels)), true_labels, class_prior)[None], np.ones(1))

    @classmethod
    def from_predictions(
        cls, true_labels: np.ndarray, predictions: np.ndarray, predicted_shares: np.ndarray
    ) -> "Weighting":
        """Infer the class shares from `predicted_shares`, those of the model's predictions for the unlabelled rows.

        The candidates lie on the line through the labels' shares and `predicted_shares`. Each is as probable as it
        makes the held-out predictions match `predicted_shares`. A model that predicts one class matches under all of
        them, and so gets a wide interval instead of a perfect score.
        """
        row_count, class_count = len(true_labels), len(predicted_shares)
        label_shares = np.bincount(true_labels, minlength=class_count) / row_count
        present = label_shares > 0
        direction = predicted_shares * present / predicted_shares[present].sum() - label_shares
        steps = np.zeros(1)
        if direction.min() < -1e-9 and direction.max() > 1e-9:  # the line ends where a share reaches 0
            low = (-label_shares[direction > 0] / direction[direction > 0]).max()
            high = (-label_shares[direction < 0] / direction[direction < 0]).min()
            steps = low + (high - low) * (np.arange(_CANDIDATE_COUNT) + 0.5) / _CANDIDATE_COUNT
        candidates = [_rescale(np.ones(row_count), true_labels, label_shares + step * direction) for step in steps]
        divergences = np.array(
            [rel_entr(np.bincount(predictions, weights, class_count), predicted_shares).sum() for weights in candidates]
        )
        # Given the labels, the predictions of an accurate model vary less than a multinomial sample.
        accuracy = ((predictions == true_labels).sum() + 1) / (row_count + 2)
        informedness = max(0.0, (accuracy - 1 / class_count) / (1 - 1 / class_count))
        probabilities = softmax(-row_count * divergences / (1 - informedness**2))
        stratified = [_post_stratify(weights, predictions, predicted_shares) for weights in candidates]
        return cls("estimated", np.stack(stratified), probabilities)


def is_random_sample(label_counts: np.ndarray, predictions: np.ndarray, predicted_shares: np.ndarray) -> bool:
    """Whether the labels' class shares can be taken for the data's.

    They cannot if they may be even, as when a user labels n rows a class, or if the `predictions` for the labelled rows
    are distributed unlike those for the unlabelled rows.
    """
    if label_counts.sum() == 0 or scipy.stats.chisquare(label_counts).pvalue > _UNEVEN_SIGNIFICANCE:
        return False
    shares = np.bincount(predictions, minlength=len(predicted_shares)) / len(predictions)
    g_statistic = 2 * len(predictions) * rel_entr(shares, predicted_shares).sum()
    is_significant = scipy.stats.chi2.sf(g_statistic, len(shares) - 1) < _SHIFT_SIGNIFICANCE
    return not (is_significant and np.abs(shares - predicted_shares).sum() / 2 > _MIN_SHIFT)


def compute_accuracy_bounds(class_prior: np.ndarray, predicted_shares: np.ndarray) -> tuple[float, float]:
    """Return the lowest and highest accuracy that these true and predicted class shares allow (Fréchet bounds)."""
    lowest = max(0.0, float((class_prior + predicted_shares).max()) - 1)
    return lowest, float(np.minimum(class_prior, predicted_shares).sum())


def _post_stratify(weights: np.ndarray, predictions: np.ndarray, predicted_shares: np.ndarray) -> np.ndarray:
    """Move each predicted class's total weight towards its known share. Small strata move less, to limit noise."""
    smoothing = _SMOOTHING_ROWS / len(weights)
    totals = np.bincount(predictions, weights, len(predicted_shares))
    weights = weights * ((predicted_shares + smoothing) / (totals + smoothing))[predictions]
    return weights / weights.sum()


def _rescale(weights: np.ndarray, strata: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1, and to a total in proportion to `shares` in each stratum."""
    weights = weights * shares[strata] / np.bincount(strata, weights)[strata]
    return weights / weights.sum()
