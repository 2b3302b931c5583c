"""scikit-learn classifiers as predictors."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController
from torch import Tensor

from semisup.data.rows import Rows, total_variance
from semisup.learners.forest import ForestPredictor, NumberForest
from semisup.learners.linear import LinearPredictor
from semisup.networks.predictor import Predictor

_ROWS_FOR_THREADS = 2000
_FEW_PER_CLASS = 20
_MAX_TREE_VALUES, _MAX_PARALLEL_TREE_VALUES = 2**21, 2**24
_MANY_CLASSES = 100
_MIN_STUDENT_TREES, _MAX_STUDENT_TREES, _STUDENT_TREE_POINTS = 60, 150, 500_000
_BLAS = ThreadpoolController()


def usual_learner(name: str, rows: Rows, labeled: Tensor, targets: Tensor, seed: int) -> Any:
    """`"logistic"` or `"trees"`, set up for these rows."""
    if name == "trees":
        threads = torch.get_num_threads() if len(labeled) > _ROWS_FOR_THREADS else None
        shared = {"random_state": seed % 2**32, "n_jobs": threads}
        if targets.is_floating_point():  # each number gets a leaf of its own, which makes for large trees
            return ExtraTreesRegressor(100, max_features=0.7, min_samples_leaf=1 + len(labeled) // 5000, **shared)
        trees = 300 if len(labeled) < _ROWS_FOR_THREADS and targets.max() < _MANY_CLASSES else 100
        return ExtraTreesClassifier(trees, min_samples_leaf=1 + len(labeled) // 50_000, **shared)
    # The penalty follows the rows' spread, so that it means the same for unit vectors and for standard scores.
    spread = total_variance(rows.matrix(labeled))
    counts = targets.bincount()
    has_few_per_class = counts.max() <= _FEW_PER_CLASS and counts.max() - counts.min() <= 1 + counts.max() // 4
    if rows.form == "embeddings" and has_few_per_class:
        # With a few labels of each class, embeddings do best close to their class means. Under so strong a penalty,
        # one label more would decide everything, and cross-validation would wrong the class that it holds out.
        return _build_logistic_regression(spread / 0.5, class_weight="balanced")
    # Among many classes of a few labels each, the class whose label is held out would also lose to its neighbours.
    return _build_logistic_regression(
        spread / 8, "balanced" if has_few_per_class and len(counts) > _MANY_CLASSES else None
    )


def _build_logistic_regression(alpha: float, class_weight: str | None = None) -> LogisticRegression:
    model = LogisticRegression(class_weight=class_weight, max_iter=300)
    # GPU hosts bring their own scikit-learn, which has no `alpha` before 1.10.
    return model.set_params(**{"alpha": alpha} if hasattr(model, "alpha") else {"C": 1 / alpha})


@dataclass
class ScikitPredictor(Predictor):
    """Any fitted classifier. It cannot be saved, since that would take a pickle.

    One without probabilities gives its decision scores, or else just its class.
    """

    classifier: Any

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        matrix = _matrix_for(self.classifier, rows, index)
        if hasattr(self.classifier, "predict_proba"):
            return torch.tensor(self.classifier.predict_proba(matrix)).float().clamp(min=1e-12).log()
        if hasattr(self.classifier, "decision_function"):
            scores = torch.tensor(self.classifier.decision_function(matrix)).float()
            return scores if scores.ndim == 2 else torch.stack([-scores, scores], 1) / 2
        return torch.tensor(self.classifier.predict(matrix)[:, None] == self.classifier.classes_).float()


def as_predictor(classifier: Any) -> Predictor:
    """Logistic regressions and forests become arrays, which can be saved."""
    if type(classifier) is LogisticRegression:
        weights = np.vstack([classifier.coef_.T, np.broadcast_to(classifier.intercept_, len(classifier.coef_))])
        return LinearPredictor(
            torch.tensor(np.hstack([-weights, weights]) / 2 if weights.shape[1] == 1 else weights).float()
        )
    if type(classifier) in (ExtraTreesClassifier, RandomForestClassifier):
        return ForestPredictor.of(classifier.estimators_)
    return (
        NumberForest.of(classifier.estimators_)
        if type(classifier) is ExtraTreesRegressor
        else ScikitPredictor(classifier)
    )


def fit_learner(
    classifier: Any, rows: Rows, index: Tensor, targets: Tensor, weights: Tensor | None = None
) -> Predictor:
    """`weights` are left out for a classifier that takes none."""
    weighted = weights is not None and has_fit_parameter(classifier, "sample_weight")
    extra = {"sample_weight": np.asarray(weights)} if weighted else {}
    matrix = _matrix_for(classifier, rows, index)
    # Threads only get in each other's way on matrices this small, and would make results depend on their number.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), _BLAS.limit(limits=1, user_api="blas"):
        warnings.filterwarnings("ignore", "The number of unique classes")
        if type(classifier) in (ExtraTreesClassifier, RandomForestClassifier):
            return ForestPredictor.of(_grow_trees(classifier, matrix, targets.numpy(), **extra))
        return as_predictor(classifier.fit(matrix, targets.numpy(), **extra))


def _grow_trees(forest: Any, matrix: Any, targets: np.ndarray, **fit_arguments: Any) -> Iterator[Any]:
    """Yield the trees of `forest`, fitted in batches whose dense (nodes, classes) arrays have a bounded size."""
    values_per_tree = 2 * len(targets) * (int(targets.max()) + 1 if is_classifier(forest) else 1)
    max_values = _MAX_TREE_VALUES if forest.n_jobs is None else _MAX_PARALLEL_TREE_VALUES
    batch_size = max(1, max_values // values_per_tree)
    # The batches draw the trees' seeds from one generator, so they give the same trees as a single fit.
    random_state = check_random_state(forest.random_state)
    for start in range(0, forest.n_estimators, batch_size):
        tree_count = min(batch_size, forest.n_estimators - start)
        batch = clone(forest).set_params(n_estimators=tree_count, random_state=random_state)
        yield from batch.fit(matrix, targets, **fit_arguments).estimators_


def distill_forest(matrix: np.ndarray, targets: np.ndarray, min_leaf_size: int) -> ForestPredictor:
    """Fit extra trees whose leaves hold the mean of `targets`: class probabilities, or one column of numbers."""
    threads = torch.get_num_threads() if len(matrix) > 5 * _ROWS_FOR_THREADS else None
    tree_count = int(np.clip(_STUDENT_TREE_POINTS // len(matrix), _MIN_STUDENT_TREES, _MAX_STUDENT_TREES))
    options = {"min_samples_leaf": min_leaf_size, "random_state": 0, "n_jobs": threads}
    if targets.shape[1] == 1:
        trees = _grow_trees(ExtraTreesRegressor(tree_count, max_features=1.0, **options), matrix, targets[:, 0])
        return replace(NumberForest.of(trees), is_distilled=True)
    classes = np.unique(targets.argmax(1), return_inverse=True)[1]
    max_features = min(matrix.shape[1], round(2 * matrix.shape[1] ** 0.5))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        trees = _grow_trees(ExtraTreesClassifier(tree_count, max_features=max_features, **options), matrix, classes)
        return replace(ForestPredictor.of(trees, (matrix, targets)), is_distilled=True)


def _matrix_for(classifier: Any, rows: Rows, index: Tensor) -> Any:
    matrix = rows.matrix(index)
    if isinstance(matrix, np.ndarray):
        return matrix
    if not get_tags(classifier).input_tags.sparse:
        return matrix.toarray()
    # scikit-learn's trees need 32-bit positions.
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix
