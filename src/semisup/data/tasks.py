"""What is predicted: all that the engine, and the methods that serve several tasks, know about it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.data.constraints import Constraints

CLASSIFY, REGRESS, CLUSTER = TASKS = "classify", "regress", "cluster"
# Squared gaps between standard scores are about thirty times those between probabilities.
_NUMBER_GAP = 1 / 30


def is_labeled(targets: Any) -> Any:
    """For an array or a tensor. A missing class is -1, and a missing number NaN."""
    are_numbers = targets.is_floating_point() if isinstance(targets, Tensor) else targets.dtype.kind == "f"
    return targets == targets if are_numbers else targets >= 0


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[str]
    missing: ClassVar[float]
    outputs: int

    @abstractmethod
    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        """`targets` are labels, or predictions."""

    @abstractmethod
    def quality(self, scores: Tensor, targets: Tensor) -> float:
        """Higher is better. Validation chooses by it."""

    @abstractmethod
    def predictions(self, scores: Tensor) -> Tensor:
        """In the form in which they can be averaged."""

    @abstractmethod
    def as_predictions(self, targets: Tensor) -> Tensor: ...

    def disagreement(self, scores: Tensor, predictions: Tensor) -> Tensor:
        return F.mse_loss(self.predictions(scores), predictions)


@dataclass(frozen=True)
class Classification(Task):
    name = CLASSIFY
    missing = -1

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(scores, targets)

    def quality(self, scores: Tensor, targets: Tensor) -> float:
        return float((scores.argmax(-1) == targets).double().mean())

    def predictions(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)

    def as_predictions(self, targets: Tensor) -> Tensor:
        return (targets[..., None] == torch.arange(self.outputs, device=targets.device)).float()


@dataclass(frozen=True)
class Regression(Task):
    """Targets are standard scores, so that no weight depends on their unit."""

    name = REGRESS
    missing = float("nan")
    outputs: int = 1
    origin: float | None = None
    """The standard score of 0, if all labels lie above it."""

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        return F.mse_loss(scores, targets.view_as(scores))

    def quality(self, scores: Tensor, targets: Tensor) -> float:
        return -float(self.loss(scores, targets))

    def predictions(self, scores: Tensor) -> Tensor:
        return scores

    def as_predictions(self, targets: Tensor) -> Tensor:
        return targets[:, None]

    def disagreement(self, scores: Tensor, predictions: Tensor) -> Tensor:
        """Scaled so that one weight serves classes and numbers."""
        return _NUMBER_GAP * super().disagreement(scores, predictions)


@dataclass(frozen=True)
class Clustering(Classification):
    """Labels are seeds. They take the first of the clusters."""

    name = CLUSTER
    constraints: Constraints
