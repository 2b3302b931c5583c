from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.targets import confident, masked_cross_entropy
from semisup.methods.hybrid.alignment import DistributionAlignment
from semisup.methods.method import ADJUSTMENT_HELP, NeuralMethod
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor


@dataclass(kw_only=True)
class FixMatchLike(NeuralMethod):
    """What FixMatch shares with the methods before and after it."""

    family = "hybrid"

    weight: float = setting(2.0, "The weight of the unlabelled term.", low=0)
    unlabeled_ratio: int = setting(3, "Unlabelled rows per labelled row in a step.", low=1)

    @classmethod
    def with_published_recipe(cls, **own: Any) -> Self:
        """FixMatch's optimiser and batch for CIFAR-10, which the others kept."""
        recipe: dict[str, Any] = {
            "optimizer": "sgd",
            "learning_rate": 0.03,
            "weight_decay": 5e-4,
            "schedule": "partial-cosine",
        }
        recipe |= {"warmup": 0, "average_span": 1000 / 2**20, "flip": True, "weight": 1.0, "unlabeled_ratio": 7}
        return cls(**recipe | own)


@dataclass(kw_only=True)
class Thresholded(FixMatchLike):
    """A method with FixMatch's fixed threshold."""

    threshold: float = setting(0.9, "The confidence that a guess needs to be trained on.", low=0)


@documented
@dataclass(kw_only=True)
class FixMatch(Thresholded):
    """Train a strong view of a row towards the confident guess for its weak view.

        q    = p(weak(u)), without gradient
        loss = CE(y, p(weak(x))) + weight * mean over all u of [max q >= threshold] * CE(argmax q, p(strong(u)))

    It predicts with the average of the weights. Given a `class_prior`, q is first aligned to it, which is the
    paper's extension with distribution alignment.

    Departure: the weak views take a pass of their own, which needs no backward pass and leaves the running
    batch-norm statistics alone. The paper sends all three groups through together.
    """

    name = "fixmatch"
    citation = "Sohn et al. (2020), FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence"

    logit_adjustment: float = setting(0.0, ADJUSTMENT_HELP, low=0)

    def run(self, run: Run) -> Predictor:
        stage = FixMatchStage(run, self)
        stage.adjust_logits(self.logit_adjustment)
        return run.fit(self.name, stage)

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls.with_published_recipe(threshold=0.95)


class GuessingStage[M: FixMatchLike](NetworkStage):
    """FixMatch's step, with the rule for targets left open."""

    def __init__(self, run: Run, method: M, net: Network | None = None) -> None:
        super().__init__(run, method, method.unlabeled_ratio, net)
        self.method = method
        prior = run.data.class_prior
        self.align = torch.nn.Identity() if prior is None else DistributionAlignment(run, prior)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        guess, mask = self.pseudo_labels(self.guess(self.augment.weak(batch.unlabeled)), batch, progress)
        labeled, strong = self.together(self.augment.weak(batch.labeled), self.augment.strong(batch.unlabeled))
        consistency = masked_cross_entropy(strong, guess, mask)
        loss = self.supervised(labeled, batch.targets, progress) + self.method.weight * consistency
        yield Update(loss + self.penalty(strong, mask), consistency=consistency, mask_rate=mask.mean())

    @abstractmethod
    def pseudo_labels(self, probabilities: Tensor, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        """Each unlabelled row's target and weight, from the probabilities for its weak view."""

    def supervised(self, scores: Tensor, targets: Tensor, progress: float) -> Tensor:
        return self.loss_on_labels(scores, targets)

    def penalty(self, strong: Tensor, mask: Tensor) -> Tensor | float:
        """A successor's further term."""
        return 0.0


class FixMatchStage(GuessingStage[Thresholded]):
    supports_cuda_graph = True

    def pseudo_labels(self, probabilities: Tensor, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        return confident(self.align(probabilities), self.method.threshold)
