from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from semisup.base.errors import InputError
from semisup.base.settings import documented, setting
from semisup.data.tasks import CLASSIFY, REGRESS
from semisup.engine.randomness import SameNoise
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.perturbation import typical_distance, unit_rows
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import divergence, entropy, gaussian_divergence
from semisup.methods.method import OneViewMethod
from semisup.networks.modes import full_precision, held_statistics
from semisup.networks.predictor import Predictor

PROBE = 0.01
"""The search's step, as a share of the radius. The paper's 1e-6 is lost to rounding."""


@documented
@dataclass(kw_only=True)
class VAT(OneViewMethod):
    """Virtual adversarial training: a prediction should withstand the small change of its row that moves it most.

        t    = p(u), without gradient
        r    = radius * the direction of the gradient of KL(t, p(u + d)), for a tiny random d
        loss = CE(y, p(x)) + weight * ramp * KL(t, p(u + r)) + entropy_weight * ramp * H(p(u))

    The search needs no label. All unlabelled passes share their dropout and leave batch norm's statistics alone.
    On an encoder's features the default network is linear: an MLP learns the labels by heart and is flat elsewhere.

    Departures: the radius is a share of a row's typical distance from the mean, so that it suits any data. The search
    runs in float32 with a larger probe. It predicts with the average of the weights.
    """

    name = "vat"
    family = "consistency"
    tasks: ClassVar[tuple[str, ...]] = (CLASSIFY, REGRESS)
    citation = (
        "Miyato et al. (2018), Virtual Adversarial Training: A Regularization Method for Supervised and "
        "Semi-Supervised Learning"
    )
    needs_continuous_rows = True
    own_networks: ClassVar = {"embeddings": "linear"}

    unlabeled_ratio: int = 2
    radius: float = setting(0.15, "The change's length, as a share of a row's distance from the mean row.", above=0)
    iterations: int = setting(1, "The power iterations of the search.", low=1)
    entropy_weight: float = setting(0.0, "The weight of the entropy, which makes it VAT+EntMin.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, VATStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=32` and `steps=200_000`."""
        return cls(entropy_weight=0.0, **PUBLISHED_RECIPE)


PUBLISHED_RECIPE: dict[str, Any] = {
    "weight": 1.0,
    "radius": 8 / 3072**0.5,
    "ramp": 0,
    "unlabeled_ratio": 4,
    "labeled_view": "weak",
    "unlabeled_view": "weak",
    "optimizer": "adamw",
    "learning_rate": 1e-3,
    "weight_decay": 0,
    "warmup": 0,
    "flip": True,
}


class VATStage(NetworkStage):
    def __init__(self, run: Run, method: VAT) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, self.radius = method, method.radius * typical_distance(run.data.rows)
        self.gap = gaussian_divergence if run.data.task.name == REGRESS else divergence
        if method.entropy_weight and run.data.task.name == REGRESS:
            raise InputError("A number has no entropy. Leave entropy_weight at 0.")

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, noise = self.method, SameNoise(batch.labeled.device)
        rows = self.augment(method.unlabeled_view, batch.unlabeled)
        with held_statistics(self.net):
            with torch.no_grad(), full_precision(self.net), noise():
                targets = self.data.task.predictions(self.net(rows))
            consistency = self.gap(targets, self.worst_case(rows, targets, noise)).mean()
            with noise():
                doubt = entropy(self.net(rows)) if method.entropy_weight else 0.0
        supervised = self.data.task.loss(self.net(self.augment(method.labeled_view, batch.labeled)), batch.targets)
        unsupervised = method.weight * consistency + method.entropy_weight * doubt
        yield Update(supervised + linear_ramp(progress, method.ramp) * unsupervised, consistency=consistency)

    def worst_case(self, rows: Tensor, targets: Tensor, noise: SameNoise) -> Tensor:
        """The scores under the change that the search finds."""
        change = self.search(rows, targets, noise)
        with noise():
            return self.net(rows + change)

    def search(self, rows: Tensor, targets: Tensor, noise: SameNoise) -> Tensor:
        direction = unit_rows(torch.randn_like(rows))
        for _ in range(self.method.iterations):
            probe = (PROBE * self.radius * direction).requires_grad_()
            with full_precision(self.net), noise():
                moved = self.gap(targets, self.net(rows + probe)).sum()
            direction = unit_rows(torch.autograd.grad(moved, probe)[0])
        return self.radius * direction
