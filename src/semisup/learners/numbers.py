"""Predictors of numbers that are made of other predictors."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.clock import Clock
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data.rows import Rows
from semisup.networks.predictor import Predictor, Wrapping


@saved("sum")
@dataclass
class Sum(Predictor):
    """A weighted sum, held between two limits."""

    members: list[Predictor]
    weights: list[float]
    limits: list[float] | None = None

    def place(self, placement: Placement) -> None:
        for member in self.members:
            member.place(placement)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.scores(rows, index)

    def scores(self, rows: Rows, index: Tensor | None = None, clock: Clock | None = None) -> Tensor:
        parts = [
            weight * own.scores(rows, index, clock) for own, weight in zip(self.members, self.weights, strict=True)
        ]
        total = torch.stack(parts).sum(0)
        return total if self.limits is None else total.clamp(*self.limits)


def as_shares(numbers: Tensor, bound: float) -> Tensor:
    """Each number as a blend of -bound and bound, so that whatever averages probabilities averages numbers too."""
    return torch.cat([1 - numbers / bound, 1 + numbers / bound], 1) / 2


def remembered(predictions: Tensor, keeper: Callable[[Tensor], Predictor]) -> Predictor:
    """From probabilities or one column of numbers, and a maker of predictors that keep probabilities."""
    if predictions.shape[1] > 1:
        return keeper(predictions)
    bound = float(predictions.abs().max()) + 1
    return FromShares(keeper(as_shares(predictions, bound)), bound)


@saved("from-shares")
@dataclass
class FromShares(Wrapping):
    """Undoes `as_shares`. Even shares, where a predictor has no evidence, are the labels' mean."""

    bound: float

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.bound * self.inner(rows, index).softmax(-1).diff()


@saved("exponential")
@dataclass
class Exponential(Wrapping):
    """For a predictor of log(number - origin)."""

    origin: float
    factor: float
    highest: float

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.origin + self.factor * self.inner(rows, index).clamp(max=self.highest).exp()
