from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.targets import confident
from semisup.methods.hybrid.fixmatch import FixMatchLike, GuessingStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class FreeMatch(FixMatchLike):
    """FixMatch whose thresholds follow the model's own confidence, overall and for each class.

        g, m, h = running means of the confidence, the probabilities and the one-hot guesses
        accept a guess of class k from a confidence of g * m_k / max m
        loss    = FixMatch's + fairness * sum_k a_k log b_k

    a is m / h, and b is the same ratio for the accepted strong views of the batch; both sum to 1. The last term is
    minus a cross-entropy, as in the paper and its code.

    Departure: as in FixMatch, the weak views take a pass of their own.
    """

    name = "freematch"
    citation = "Wang et al. (2023), FreeMatch: Self-adaptive Thresholding for Semi-supervised Learning"

    fairness: float = setting(0.001, "The weight of the class fairness term.", low=0)
    memory: float = setting(100.0, "The steps that the running means remember.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, FreeMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls.with_published_recipe(memory=1000.0)


class FreeMatchStage(GuessingStage[FreeMatch]):
    supports_cuda_graph = True

    confidence: Tensor
    shares: Tensor
    histogram: Tensor

    def __init__(self, run: Run, method: FreeMatch) -> None:
        super().__init__(run, method)
        classes = run.data.task.outputs
        self.register_buffer("confidence", torch.tensor(1 / classes))
        self.register_buffer("shares", torch.full((classes,), 1 / classes))
        self.register_buffer("histogram", torch.full((classes,), 1 / classes))

    def pseudo_labels(self, probabilities: Tensor, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        probabilities = self.align(probabilities)
        everyone, rate = self.run.processes.gather(probabilities), 1 / self.method.memory
        self.confidence.lerp_(everyone.amax(-1).mean(), rate)
        self.shares.lerp_(everyone.mean(0), rate)
        self.histogram.lerp_(self.data.one_hot(everyone.argmax(-1)).mean(0), rate)
        return confident(probabilities, self.thresholds()[probabilities.argmax(-1)])

    def thresholds(self) -> Tensor:
        return self.confidence * self.shares / self.shares.max()

    def penalty(self, strong: Tensor, mask: Tensor) -> Tensor:
        wanted = _per_guess(self.shares, self.histogram)
        found = _per_guess(mask @ strong.softmax(-1), mask @ self.data.one_hot(strong.argmax(-1)))
        return self.method.fairness * mask.amax() * (wanted * (found + 1e-12).log()).sum()


def _per_guess(shares: Tensor, histogram: Tensor) -> Tensor:
    """A class that nothing was guessed as gets 0."""
    return F.normalize(shares * (histogram > 0) / histogram.clamp(min=1e-12), p=1, dim=0)
