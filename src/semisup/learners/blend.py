"""Several predictors as one."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.clock import Clock
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data.rows import Rows
from semisup.networks.predictor import Predictor


@saved("blend")
@dataclass
class Blend(Predictor):
    """A weighted sum of scores, of which a share `doubt` of the probability is spread over all classes."""

    members: list[Predictor]
    weights: list[float]
    bias: Tensor
    doubt: float = 0.0

    @classmethod
    def mean(cls, members: Sequence[Predictor]) -> "Blend":
        return cls(list(members), [1 / len(members)] * len(members), torch.zeros(()))

    def place(self, placement: Placement) -> None:
        for member in self.members:
            member.place(placement)

    def batch_rows(self, rows: Rows) -> int:
        return min(member.batch_rows(rows) for member in self.members)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self._blended([member(rows, index).cpu() for member in self.members])

    def scores(self, rows: Rows, index: Tensor | None = None, clock: Clock | None = None) -> Tensor:
        """Each member in its own batches: one that scores a graph takes all rows at once."""
        return self._blended([member.scores(rows, index, clock) for member in self.members])

    def _blended(self, scores: list[Tensor]) -> Tensor:
        parts = [weight * own for own, weight in zip(scores, self.weights, strict=True)]
        return doubted(torch.stack(parts).sum(0) + self.bias, self.doubt).clamp(min=1e-30).log()


def doubted(scores: Tensor, doubt: float) -> Tensor:
    return (1 - doubt) * scores.softmax(-1) + doubt / scores.shape[-1]
