from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.ramps import exp
from semisup.losses.targets import confident, sharpen
from semisup.methods.hybrid.fixmatch import FixMatchLike, GuessingStage
from semisup.networks.predictor import Predictor

_ANNEALING: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: progress,
    "exp": lambda progress: exp(5 * (progress - 1)),
    "log": lambda progress: 1 - exp(-5 * progress),
}


@documented
@dataclass(kw_only=True)
class UDA(FixMatchLike):
    """Unsupervised data augmentation: a strong view learns the sharpened prediction for a weak one.

        q    = p(weak(u)), without gradient
        loss = CE(y, p(weak(x))) + weight * mean over all u of [max q >= threshold] * KL(sharpen(q), p(strong(u)))

    With `annealing`, labelled rows whose true class is already likelier than a rising bar are left out of the first
    term, so that a few labels are not fitted long before the other rows. Given a `class_prior`, q is aligned to it.

    Departure: as in FixMatch, the weak views take a pass of their own.
    """

    name = "uda"
    family = "consistency"
    citation = "Xie et al. (2020), Unsupervised Data Augmentation for Consistency Training"

    threshold: float = setting(0.8, "The confidence, before sharpening, that a row needs.", low=0)
    temperature: float = setting(0.4, "Sharpens the targets.", above=0)
    annealing: Literal["none", "linear", "exp", "log"] = setting(
        "none", "How the bar of training signal annealing rises. The paper uses it on text."
    )

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, UDAStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=500_000`."""
        return cls.with_published_recipe(threshold=0.8, temperature=0.4)


class UDAStage(GuessingStage[UDA]):
    """Cross-entropy stands in for KL: they differ by the targets' entropy, which has no gradient."""

    supports_cuda_graph = True

    def pseudo_labels(self, probabilities: Tensor, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        probabilities = self.align(probabilities)
        return sharpen(probabilities, self.method.temperature), confident(probabilities, self.method.threshold)[1]

    def supervised(self, scores: Tensor, targets: Tensor, progress: float) -> Tensor:
        losses = F.cross_entropy(scores, targets, reduction="none")
        if self.method.annealing == "none":
            return losses.mean()
        chance = 1 / scores.shape[1]
        unlearnt = (-losses.detach()).exp() <= chance + (1 - chance) * _ANNEALING[self.method.annealing](progress)
        return (losses * unlearnt).sum() / unlearnt.sum().clamp(min=1)
