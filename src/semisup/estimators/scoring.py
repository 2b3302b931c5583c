"""How good predictions are, and what looks wrong with them."""

from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, r2_score

from semisup.data.clusters import Clusters
from semisup.data.labels import Classes
from semisup.data.numbers import Numbers

_COLLAPSED_SHARE = 0.95
_MAX_CONFUSION_CLASSES = 1000


def scores(labels: Classes | Numbers, predicted: np.ndarray, truth: np.ndarray, weights: Any = None) -> dict[str, Any]:
    """From probabilities or numbers, and encoded labels. The first score after `n` is the task's main one."""
    if isinstance(labels, Numbers):
        truth = labels.given(truth)
        r2 = r2_score(truth, predicted, sample_weight=weights) if len(truth) > 1 else 0.0
        return {"n": len(truth), "r2": float(r2), "mae": float(np.average(np.abs(truth - predicted), weights=weights))}
    guessed = predicted.argmax(1) if predicted.ndim == 2 else predicted
    if isinstance(labels, Clusters):
        return {"n": len(truth), "adjusted_rand": float(adjusted_rand_score(truth, guessed))}
    right = guessed == truth  # labels that the model has never seen count as mistakes
    hits = np.bincount(truth, right if weights is None else right * weights)
    totals = np.bincount(truth, weights)
    return {
        "n": len(right),
        "accuracy": float(np.average(right, weights=weights)),
        "balanced_accuracy": float(np.mean(hits[totals > 0] / totals[totals > 0])),
        "majority_baseline": float(totals.max() / totals.sum()),
    } | _by_class(labels, guessed, truth)


def _by_class(classes: Classes, guessed: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    count = len(classes)
    counts = (
        np.bincount(labels, minlength=count)[:count].tolist() for labels in (truth[truth == guessed], truth, guessed)
    )
    entries = zip(classes.values, *counts, strict=True)
    return {
        "classes": [
            {
                "class": name,
                "n": true,
                "precision": hits / said if said else None,
                "recall": hits / true if true else None,
            }
            for name, hits, true, said in entries
        ],
        "confusion": _count_confusion(truth, guessed, count) if count <= _MAX_CONFUSION_CLASSES else None,
    }


def _count_confusion(true_labels: np.ndarray, predictions: np.ndarray, class_count: int) -> list[list[int]]:
    """Return a row for each true class, and one more if some labels are unknown to the model."""
    cells = true_labels.clip(max=class_count) * class_count + predictions
    confusion = np.bincount(cells, minlength=(class_count + 1) * class_count).reshape(-1, class_count)
    return confusion[: class_count + confusion[-1].any()].tolist()


def training_warnings(
    curves: list[dict[str, Any]],
    predicted: np.ndarray,
    codes: np.ndarray,
    classes: Classes,
    class_prior: np.ndarray | None,
    estimate: dict[str, Any] | None,
) -> list[str]:
    found = []
    rates = [point["mask_rate"] for point in curves if "mask_rate" in point]
    if rates and not any(rates) and (codes < 0).any():
        found.append("No unlabelled row was used: no guess reached the threshold. Lower it or train for longer.")
    guessed, given = np.bincount(predicted[codes < 0], minlength=1), np.bincount(codes[codes >= 0])
    expected = given if class_prior is None else class_prior
    is_one_sided = guessed.sum() >= 20 and guessed.max() > _COLLAPSED_SHARE * guessed.sum()
    finds_every_class = estimate is not None and all((entry["recall"] or 0) > 0.5 for entry in estimate["classes"])
    if is_one_sided and expected.max() <= 2 * expected.min() and not finds_every_class:
        source = "the labels are" if class_prior is None else "class_prior is"
        found.append(
            f"{guessed.max() / guessed.sum():.0%} of the unlabelled rows ended in the class "
            f"{classes.values[guessed.argmax()]!r}, although {source} balanced. "
            "Unless that is their true share, training has collapsed: compare with method 'supervised'."
        )
    return found
