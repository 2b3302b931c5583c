import math
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.data.rows import evenly
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.targets import confident, sharpen
from semisup.methods.hybrid.fixmatch import FixMatchLike, GuessingStage
from semisup.methods.supervised import SupervisedStage
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor

_FACTOR = 1.0001
_LOSS_SAMPLE = 512


@documented
@dataclass(kw_only=True)
class Dash(FixMatchLike):
    """FixMatch that accepts a row while its loss is under a bar, and lowers the bar as training goes on.

        bar = max(1.0001 * decay^-j * the labelled rows' loss after a supervised start, floor)
        accept u if CE(its pseudo-label, p(weak(u))) <= bar

    j counts the drops so far. Pseudo-labels are sharpened probabilities until the bar reaches its floor, and hard
    from then on. If the labels are already fitted after the start, the bar begins at the floor, and this is FixMatch.

    Departures: the drops are spread evenly over the run. As in FixMatch, the weak views take a pass of their own.
    """

    name = "dash"
    citation = "Xu et al. (2021), Dash: Semi-Supervised Learning with Dynamic Thresholding"

    supervised_share: float = setting(0.005, "The share of the steps on the labels alone.", above=0, high=0.9)
    decay: float = setting(1.27, "What each drop divides the bar by.", low=1)
    drops: int = setting(30, "The drops in a run.", low=1)
    floor: float = setting(0.05, "The lowest bar.", above=0)
    temperature: float = setting(0.5, "Sharpens the soft pseudo-labels.", above=0)

    def run(self, run: Run) -> Predictor:
        start = SupervisedStage(run, replace(self, schedule="constant"), "weak")
        model = run.fit("labels alone", start, self.supervised_share)
        sample = evenly(run.data.labeled, _LOSS_SAMPLE)
        loss = F.cross_entropy(model.scores(run.data.rows, sample), run.data.targets[sample])
        stage = DashStage(run, self, run.processes.from_first(float(loss)), start.trained_network())
        return run.fit(self.name, stage, 1 - self.supervised_share)

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls.with_published_recipe(supervised_share=2048 / 2**20, drops=102)


class DashStage(GuessingStage[Dash]):
    def __init__(self, run: Run, method: Dash, labeled_loss: float, net: Network | None = None) -> None:
        super().__init__(run, method, net)
        self.labeled_loss = labeled_loss

    def pseudo_labels(self, probabilities: Tensor, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        bar, probabilities = self.bar(progress), self.align(probabilities)
        if bar <= self.method.floor:
            return confident(probabilities, math.exp(-bar))
        targets = sharpen(probabilities, self.method.temperature)
        return targets, (-torch.xlogy(targets, probabilities).sum(-1) <= bar).float()

    def bar(self, progress: float) -> float:
        drops = int(progress * self.method.drops)
        return max(_FACTOR * self.labeled_loss * self.method.decay**-drops, self.method.floor)
