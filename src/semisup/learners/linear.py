"""Logistic and ridge regression."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge, RidgeCV
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows, product, total_variance
from semisup.graphs.space import Space
from semisup.networks.predictor import Predictor

_MOST_VALUES_FOR_LEAVE_ONE_OUT = 2**23


@saved("linear")
@dataclass
class LinearPredictor(Predictor):
    weights: Tensor
    """(features + 1, classes); the last row is the bias."""
    space: Space | None = None

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        if self.space is not None:
            return linear_scores(self.space(rows, index), self.weights)
        return matrix_scores(rows.matrix(index), self.weights)


def fold_projection(weights: Tensor, space: Space) -> LinearPredictor:
    """Return the linear model of unprojected rows that equals `weights` on `space`, before any clipping or scaling."""
    slopes, bias = weights[:-1], weights[-1:] - space.center @ weights[:-1]
    return LinearPredictor(torch.cat([slopes if space.axes is None else space.axes @ slopes, bias]))


def linear_scores(points: Tensor, weights: Tensor) -> Tensor:
    return torch.addmm(weights[-1], points, weights[:-1])


def matrix_scores(matrix: np.ndarray | csr_array, weights: Tensor) -> Tensor:
    """The same for rows as `Rows.matrix` gives them."""
    return product(matrix, weights[:-1]) + weights[-1]


def logistic_steps(
    points: Tensor, targets: Tensor, importance: Tensor, penalty: float, steps: int, start: Tensor | None = None
) -> Tensor:
    """Weights after a few accelerated steps of logistic regression towards soft `targets`.

    Self-training refits many times on rows that barely change. Each step here is scaled by Böhning's fixed bound on
    the curvature, so it needs no line search, and a refit goes on from `start`.
    """
    points, importance = F.pad(points, (0, 1), value=1.0), (importance / importance.sum())[:, None]
    inverse = torch.linalg.inv(0.5 * (points * importance).T @ points + penalty * torch.eye(points.shape[1]))
    weights = ahead = torch.zeros(points.shape[1], targets.shape[1]) if start is None else start
    for step in range(steps):
        errors = (ahead.T @ points.T).softmax(0).T.sub_(targets).mul_(importance)
        moved = ahead - inverse @ (points.T @ errors + penalty * ahead)
        weights, ahead = moved, moved + step / (step + 3) * (moved - weights)
    return weights


def fit_ridge(rows: Rows, labeled: Tensor, targets: Tensor) -> LinearPredictor:
    """The penalty follows the rows' spread, and is chosen by leaving one out where that is quick."""
    matrix = rows.matrix(labeled).astype(np.float64)
    penalties = total_variance(matrix) * np.geomspace(1e-4, 100, 13)
    quick = len(labeled) * min(matrix.shape) <= _MOST_VALUES_FOR_LEAVE_ONE_OUT and len(labeled) > 2
    ridge = (RidgeCV(penalties) if quick else Ridge(penalties[7])).fit(matrix, targets.double().numpy())
    return LinearPredictor(torch.tensor(np.append(ridge.coef_, ridge.intercept_)).float()[:, None])
