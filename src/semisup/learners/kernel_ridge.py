"""Kernel ridge regression on inducing points that are not training rows."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.graphs.space import Space
from semisup.learners.aggregation import RowGroups
from semisup.learners.kmeans import means_of
from semisup.networks.predictor import Predictor, Wrapping

_BATCH_SIZE = 256
"""A batch's kernel matrix then fits into the CPU cache."""
_FIT_BATCH_SIZE = 2048
_MIN_PROBABILITY = 1e-3
_LENGTH_SCALES = 0.6 / 6 ** np.arange(4.0)
"""Relative to the points' standard deviation. Shorter ones are tried while the error is large and keeps falling."""
_MAX_CLASSIFICATION_ERROR, _MAX_REGRESSION_ERROR, _MAX_ERROR_RATIO = 0.1, 0.005, 0.8


def compute_kernel(points: Tensor, inducing_points: Tensor) -> Tensor:
    """Matérn 3/2 with unit length scale."""
    distances = torch.addmm(inducing_points.square().sum(1), points, inducing_points.T, alpha=-2)
    distances = distances.add_(points.square().sum(1, keepdim=True)).clamp_(min=0).sqrt_()
    return distances.neg().exp_().mul_(distances.add_(1))


@saved("kernel-ridge")
@dataclass
class KernelRidge(Predictor):
    space: Space
    metric: Tensor
    """The linear map from `space` to the kernel's input."""
    inducing_points: Tensor
    weights: Tensor
    """(inducing points, outputs)."""
    bias: Tensor

    def batch_rows(self, rows: Rows) -> int:
        return min(_BATCH_SIZE, super().batch_rows(rows))

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        # The weights are large and cancel each other, so float32 would lose the third decimal.
        points = self.space(rows, index).double() @ self.metric.double()
        return (compute_kernel(points, self.inducing_points.double()) @ self.weights).float() + self.bias


@saved("log-probabilities")
@dataclass
class LogProbabilities(Wrapping):
    """Converts least-squares estimates of class probabilities, which can be negative, to logits."""

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        estimates = self.inner(rows, index)
        # A smooth maximum with 0, which keeps the order of the classes.
        return (torch.nn.functional.softplus(estimates, beta=50) + _MIN_PROBABILITY / estimates.shape[1]).log()


def fit_kernel_ridge(
    space: Space,
    metric: Tensor,
    points: Tensor,
    targets: Tensor,
    groups: RowGroups,
    count: int,
    penalty: float,
    length_scale: float | None = None,
) -> KernelRidge:
    """Fit `targets` at `points` of `space`, with about `count` inducing points. `groups` index the first points."""
    points, bias = points @ metric, targets.mean(0)
    inducing_points = _sample_inducing_points(points[: groups.point_count], groups, count)
    std = float(points[groups.member_indices].var(0, correction=0).sum().sqrt()) or 1.0
    candidates = (std * _LENGTH_SCALES).tolist() if length_scale is None else [length_scale]
    max_error = _MAX_REGRESSION_ERROR if targets.shape[1] == 1 else _MAX_CLASSIFICATION_ERROR
    best_error, best = np.inf, None
    for length_scale in candidates:
        scaled_points = inducing_points / length_scale
        weights, error = _solve_weights(points / length_scale, targets - bias, scaled_points, penalty)
        if error > _MAX_ERROR_RATIO * best_error:
            break
        best_error, best = error, KernelRidge(space, metric / length_scale, scaled_points, weights, bias)
        if error <= max_error:
            break
    assert best is not None
    return best


def _sample_inducing_points(points: Tensor, groups: RowGroups, count: int) -> Tensor:
    """Return the group means, then random points around them, up to `count` in all.

    The noise has the shape of the pooled within-group covariance, and the size of its own group.
    """
    means, residuals = groups.compute_means(points), groups.compute_residuals(points).double()
    radii = means_of(residuals.square().sum(1, keepdim=True), groups.group_indices, len(groups)).sqrt()
    residuals /= radii[groups.group_indices] + 1e-30
    variances, axes = torch.linalg.eigh(residuals.T @ residuals / len(residuals))
    sources = torch.arange(max(0, count - len(means))) % len(means)
    noise = torch.randn(len(sources), points.shape[1], generator=torch.Generator().manual_seed(0), dtype=torch.double)
    noise = radii[sources] * noise @ (axes * variances.clamp(min=0).sqrt() @ axes.T)
    return torch.cat([means, means[sources] + noise.float()])


def _solve_weights(points: Tensor, targets: Tensor, inducing_points: Tensor, penalty: float) -> tuple[Tensor, float]:
    """Return the subset-of-regressors weights, and their squared error as a fraction of the squared `targets`."""
    inducing_points = inducing_points.double()
    gram, right_side = np.zeros((len(inducing_points),) * 2), np.zeros((len(inducing_points), targets.shape[1]))
    for batch, batch_targets in zip(points.split(_FIT_BATCH_SIZE), targets.split(_FIT_BATCH_SIZE), strict=True):
        kernel = compute_kernel(batch.double(), inducing_points).numpy()
        gram += kernel.T @ kernel
        right_side += kernel.T @ batch_targets.double().numpy()
    system = gram + penalty * compute_kernel(inducing_points, inducing_points).numpy()
    system[np.diag_indices_from(system)] += 1e-11 * system.diagonal().mean() + 1e-8
    weights = np.linalg.solve(system, right_side)
    explained = float((weights * (2 * right_side - gram @ weights)).sum())
    return torch.from_numpy(weights), 1 - explained / (float(targets.square().sum()) + 1e-30)
