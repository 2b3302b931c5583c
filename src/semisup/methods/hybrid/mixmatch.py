from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import probability_mse, sharpen
from semisup.methods.method import OneViewMethod
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class MixMatch(OneViewMethod):
    """Guess a sharp label from several views of a row, then train on blends of labelled and guessed rows.

        q    = sharpen(mean of p over `views` views of u), without gradient
        mix each labelled row and each view with a partner from all of them, keeping the larger share
        loss = CE on the rows that began labelled + weight * ramp * MSE on the others

    It predicts with the average of the weights.

    Departure: all mixed rows share one pass, which replaces the authors' interleaving.
    """

    name = "mixmatch"
    family = "hybrid"
    citation = "Berthelot et al. (2019), MixMatch: A Holistic Approach to Semi-Supervised Learning"
    needs_continuous_rows = True

    weight: float = 30.0
    unlabeled_ratio: int = 2
    views: int = setting(2, "The views of each unlabelled row.", low=1)
    temperature: float = setting(0.5, "Sharpens the guesses.", above=0)
    alpha: float = setting(0.75, "Shares are drawn from Beta(alpha, alpha).", above=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, MixMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls(weight=75.0, labeled_view="weak", unlabeled_view="weak", alpha=0.75, **PUBLISHED_RECIPE)


PUBLISHED_RECIPE: dict[str, Any] = {
    "ramp": 2**14 / 2**20,
    "unlabeled_ratio": 1,
    "optimizer": "adamw",
    "learning_rate": 0.002,
    "weight_decay": 0.02,
    "schedule": "constant",
    "warmup": 0,
    "average_span": 1000 / 2**20,
    "flip": True,
}


class MixingStage(NetworkStage):
    """The step that MixMatch passed on."""

    mixes_rows = True

    def mixed(
        self, rows: list[Tensor], targets: list[Tensor], alpha: float, net: Network | None = None
    ) -> tuple[Tensor, Tensor]:
        """The scores and targets of all groups' rows, each mixed with a partner from any group."""
        pool = torch.cat(rows)
        mix = self.augment.mix(pool, alpha, keep_larger=True)
        return (self.net if net is None else net)(mix.rows(pool)), mix.targets(torch.cat(targets))


class MixMatchStage(MixingStage):
    def __init__(self, run: Run, method: MixMatch) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        loss, consistency, _ = self.mixmatch(batch, progress)
        yield Update(loss, consistency=consistency)

    def mixmatch(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, its unlabelled term and the guesses."""
        method, count = self.method, len(batch.labeled)
        views = self.augment(method.unlabeled_view, torch.cat([batch.unlabeled] * method.views))
        guesses = sharpen(self.guess(views).unflatten(0, (method.views, -1)).mean(0), method.temperature)
        scores, targets = self.mixed(
            [self.augment(method.labeled_view, batch.labeled), views],
            [self.data.one_hot(batch.targets), *[guesses] * method.views],
            method.alpha,
        )
        consistency = probability_mse(scores[count:], targets[count:])
        weight = method.weight * linear_ramp(progress, method.ramp)
        return F.cross_entropy(scores[:count], targets[:count]) + weight * consistency, consistency, guesses
