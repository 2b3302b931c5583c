"""Outlier scores from the Mahalanobis distance to the training rows."""

from dataclasses import dataclass
from typing import Self

import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows, evenly
from semisup.learners.aggregation import MIN_GROUP_SIZE

MIN_ROWS = 20
_MAX_COMPONENTS, _MAX_ROWS, _MAX_VALUES = 256, 2500, 2**22
_MAX_LEVERAGE = 0.5
_SHRINKAGE = 0.1
_THRESHOLD_Z_SCORE, _NORMAL_QUANTILE_95 = 3.5, 1.645


@saved("outlier-detector")
@dataclass
class OutlierDetector:
    """Probabilistic PCA. Unlike a distance in a projection, it also measures what the principal axes leave out."""

    mean: Tensor
    axes: Tensor
    variances: Tensor
    residual_variance: float
    median_distance: float = 0.0
    distance_std: float = 1.0

    @classmethod
    def fit(cls, rows: Rows, index: Tensor) -> Self:
        """`index` selects at least `MIN_ROWS` distinct, dense rows. Every fourth is held out to calibrate the score."""
        matrix = torch.as_tensor(rows.matrix(evenly(index, min(_MAX_ROWS, max(500, _MAX_VALUES // rows.width)))))
        shuffled = matrix[torch.randperm(len(matrix), generator=torch.Generator().manual_seed(0))]
        holdout, train = shuffled[: len(matrix) // 4], shuffled[len(matrix) // 4 :]
        detector, leverage = cls._fit_components(train)
        if (leverage > _MAX_LEVERAGE).any():  # such a row is nearly one of the stored axes
            detector, _ = cls._fit_components(train[leverage <= _MAX_LEVERAGE])
        median, upper = detector.compute_distances(holdout).quantile(torch.tensor([0.5, 0.95])).tolist()
        detector.median_distance = median
        detector.distance_std = max((upper - median) / _NORMAL_QUANTILE_95, median / (2 * rows.width) ** 0.5, 1e-6)
        return detector

    @classmethod
    def _fit_components(cls, matrix: Tensor) -> tuple[Self, Tensor]:
        """Also return each row's leverage: the squared length of its part in the left singular vectors."""
        centered, width = matrix - matrix.mean(0), matrix.shape[1]
        count = min(_MAX_COMPONENTS, width, len(matrix) // MIN_GROUP_SIZE)
        left, values, axes = map(torch.tensor, randomized_svd(centered.numpy(), count, n_iter=2, random_state=0))
        variances, total = values.square() / len(matrix), float(centered.square().sum()) / len(matrix)
        floor = _SHRINKAGE * total / width + 1e-12
        residual_variance = max(0.0, total - float(variances.sum())) / max(1, width - count)
        detector = cls(matrix.mean(0), axes.T.contiguous(), variances + floor, residual_variance + floor)
        return detector, left.square().sum(1)

    def compute_distances(self, matrix: Tensor) -> Tensor:
        centered = matrix - self.mean
        squares = (centered @ self.axes).square_()
        residuals = (centered.square().sum(1) - squares.sum(1)).clamp_(min=0)
        return ((squares / self.variances).sum(1) + residuals / self.residual_variance).sqrt()

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        """Near 0 for rows like the training rows, and near 1 for outliers."""
        distances = self.compute_distances(torch.as_tensor(rows.matrix(index)))
        return (2 * ((distances - self.median_distance) / self.distance_std - _THRESHOLD_Z_SCORE)).sigmoid()
