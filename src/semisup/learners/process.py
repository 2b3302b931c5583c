"""Regression by a Gaussian process."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows, evenly, total_variance
from semisup.data.tables import WIDE
from semisup.graphs.space import Space
from semisup.learners.linear import LinearPredictor, fold_projection, linear_scores
from semisup.networks.predictor import Predictor

MATERN_LENGTH_SCALE = 3**-0.5
_DIMENSIONS = 128
_ROWS_TO_TUNE, _LANDMARKS, _MOST_ROWS = 300, 600, 10_000
_TUNING_STEPS = 30
_PRIOR_SPREAD = 1.5


def matern(first: Tensor, second: Tensor) -> Tensor:
    """Of smoothness 3/2."""
    distances = (3 * torch.cdist(first, second).square() + 1e-9).sqrt()
    return (1 + distances) * (-distances).exp()


@saved("process")
@dataclass
class ProcessPredictor(Predictor):
    retained_data = "the coordinates of labelled rows as kernel landmarks"

    space: Space
    stretch: Tensor
    """For each direction: the larger, the faster the number changes along it."""
    landmarks: Tensor
    weights: Tensor
    trend: Tensor

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        points = self.space(rows, index).double()
        return (
            matern(points * self.stretch, self.landmarks) @ self.weights + linear_scores(points, self.trend)
        ).float()

    def split_trend(self) -> tuple[LinearPredictor, Self]:
        """Return the linear trend, as a function of the unprojected rows, and the process without it."""
        return fold_projection(self.trend.float(), self.space), replace(self, trend=torch.zeros_like(self.trend))


def fit_process(rows: Rows, labeled: Tensor, targets: Tensor) -> ProcessPredictor:
    """A Matérn kernel plus a linear one. Each column of a narrow table gets a length scale of its own."""
    kept = evenly(torch.arange(len(labeled)), _MOST_ROWS)
    space = Space.fit(rows, labeled[kept], _DIMENSIONS)
    points, mean, spread = space(rows, labeled[kept]).double(), targets.mean(), targets.std(correction=0) + 1e-9
    size, targets = math.sqrt(total_variance(points.numpy())), ((targets[kept] - mean) / spread).double()[:, None]
    points = points / size
    some, marks = (evenly(torch.arange(len(points)), most) for most in (_ROWS_TO_TUNE, _LANDMARKS))
    by_column = rows.form == "columns" and rows.width <= WIDE
    stretch, (curved, straight, noise) = _tuned(points[some].float(), targets[some].float(), by_column)

    landmarks = points[marks] * stretch
    among = curved * matern(landmarks, landmarks) + straight * points[marks] @ points[marks].T
    if len(marks) == len(points):
        weights = torch.linalg.solve(among + noise * torch.eye(len(marks)), targets)
    else:  # the subset of regressors
        across = curved * matern(points * stretch, landmarks) + straight * points @ points[marks].T
        weights = torch.linalg.solve(
            across.T @ across + noise * among + 1e-6 * torch.eye(len(marks)), across.T @ targets
        )
    trend = torch.cat([spread * straight * points[marks].T @ weights / size, mean.view(1, 1)])
    return ProcessPredictor(space, stretch / size, landmarks, spread * curved * weights, trend)


@torch.enable_grad()
def _tuned(points: Tensor, targets: Tensor, by_column: bool) -> tuple[Tensor, Tensor]:
    """The stretches and the three variances that make the labels likeliest, under a wide log-normal prior."""
    usual = torch.tensor([math.log(0.5)] * (points.shape[1] if by_column else 1) + [0.0, -1.5, -2.0])
    logs, products = usual.clone().requires_grad_(), points @ points.T
    adam = torch.optim.Adam([logs], 0.25, betas=(0.7, 0.95))
    for _ in range(_TUNING_STEPS):
        stretched, (curved, straight, noise) = points * logs[:-3].exp(), logs[-3:].exp()
        kernel = curved * matern(stretched, stretched) + straight * products + (noise + 1e-3) * torch.eye(len(points))
        factor, failed = torch.linalg.cholesky_ex(kernel.detach().double())
        if failed:
            break
        inverse = torch.cholesky_inverse(factor).float()
        # The likelihood's gradient in closed form, which spares a backward pass through the factorisation.
        slope = inverse - (inverse @ targets) @ (inverse @ targets).T
        adam.zero_grad()
        ((slope * kernel).sum() + ((logs - usual) / _PRIOR_SPREAD).square().sum()).backward()
        adam.step()
    values = logs.detach().double().exp()
    return values[:-3], values[-3:] + torch.tensor([0, 0, 1e-3])
