from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.methods.hybrid.alignment import DistributionAlignment
from semisup.methods.hybrid.fixmatch import FixMatchLike, GuessingStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class SoftMatch(FixMatchLike):
    """FixMatch that weighs every guess by its confidence, in place of a threshold.

        c      = the top probability after alignment to even classes, or to `class_prior`
        weight = exp(-min(c - mean, 0)² / (2 * variance / deviations²)), with running mean and variance of c

    The guess itself is the likeliest class before alignment.

    Departure: as in FixMatch, the weak views take a pass of their own.
    """

    name = "softmatch"
    citation = "Chen et al. (2023), SoftMatch: Addressing the Quantity-Quality Trade-off in Semi-supervised Learning"

    deviations: float = setting(2.0, "Narrows the bell below the mean confidence.", above=0)
    memory: float = setting(100.0, "The steps that the running means remember.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, SoftMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls.with_published_recipe(memory=1000.0)


class SoftMatchStage(GuessingStage[SoftMatch]):
    supports_cuda_graph = True

    mean: Tensor
    variance: Tensor

    def __init__(self, run: Run, method: SoftMatch) -> None:
        super().__init__(run, method)
        classes, prior = run.data.task.outputs, run.data.class_prior
        even = torch.full((classes,), 1 / classes)
        self.align = DistributionAlignment(run, even if prior is None else prior, method.memory)
        self.register_buffer("mean", torch.tensor(1 / classes))
        self.register_buffer("variance", torch.tensor(1.0))

    def pseudo_labels(self, probabilities: Tensor, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        confidence = self.align(probabilities).amax(-1)
        everyone = self.run.processes.gather(confidence)
        self.mean.lerp_(everyone.mean(), 1 / self.method.memory)
        if len(everyone) > 1:
            self.variance.lerp_(everyone.var(), 1 / self.method.memory)
        width = (2 * self.variance / self.method.deviations**2).clamp(min=1e-12)
        return probabilities.argmax(-1), (-(confidence - self.mean).clamp(max=0).square() / width).exp()
