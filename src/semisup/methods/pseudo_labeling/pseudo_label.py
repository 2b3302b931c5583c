from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch.nn.functional as F

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import confident, masked_cross_entropy
from semisup.methods.method import OneViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class PseudoLabel(OneViewMethod):
    """Train each unlabelled row towards the class that the same pass finds likeliest.

        loss = CE(y, p(x)) + weight * ramp * mean over all u of [max p(u) >= threshold] * CE(argmax p(u), p(u))

    The ramp begins after `wait`, since guesses from the very start would lock in.

    Departures: the threshold is the later, usual addition, and 0 gives the paper's method. There is no denoising
    pre-training, and it predicts with the average of the weights.
    """

    name = "pseudo-label"
    family = "pseudo_labeling"
    citation = (
        "Lee (2013), Pseudo-Label: The Simple and Efficient Semi-Supervised Learning Method for Deep Neural Networks"
    )

    weight: float = 2.0
    wait: float = setting(0.01, "The share of the run on the labels alone.", low=0, high=1)
    threshold: float = setting(0.5, "The confidence that a guess needs to be trained on.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, PseudoLabelStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="mlp"`, `batch_size=32` and `steps=230_000`."""
        return cls(weight=3.0, wait=0.1, ramp=0.5, threshold=0, unlabeled_ratio=8, dropout=0.5, augment="none")


class PseudoLabelStage(NetworkStage):
    def __init__(self, run: Run, method: PseudoLabel) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method = self.method
        labeled, unlabeled = self.together(*method.views_of(batch, self.augment))
        guess, mask = confident(unlabeled.detach().softmax(-1), method.threshold)
        guessed = masked_cross_entropy(unlabeled, guess, mask)
        weight = method.weight * linear_ramp(progress - method.wait, method.ramp) if progress >= method.wait else 0
        yield Update(F.cross_entropy(labeled, batch.targets) + weight * guessed, guessed=guessed, mask_rate=mask.mean())
