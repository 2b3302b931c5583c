"""The game of Salimans et al. (2016), on which several methods build."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.adversarial import fake_loss, feature_matching, real_loss
from semisup.methods.gan.players import GANStage, JointGAN
from semisup.networks.modes import full_precision, noiseless


@dataclass(kw_only=True)
class ExtraClassGAN(JointGAN):
    """A GAN whose discriminator is the classifier. All but CatGAN give it one more class, for generated rows."""

    weight: float = setting(3.0, "The weight of the real-or-fake term.", low=0)
    ramp: float = 0.0
    generator_rate: float | None = 2e-3

    @classmethod
    def _published(cls, **settings: Any) -> Any:
        return super()._published(**{"weight": 1.0, "ramp": 0} | settings)


class ExtraClassStage(GANStage):
    """The discriminator's update, and then the generator's with other rows and new noise."""

    def __init__(self, run: Run, method: ExtraClassGAN) -> None:
        super().__init__(run, method, batches=2)
        self.weight_at = method.weight_at

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        labeled, (first, second) = self.augment(self.views[0], batch.labeled), batch.unlabeled.chunk(2)
        loss, figures = self.discriminator_loss(labeled, batch.targets, first, progress)
        yield Update(loss, "discriminator", **figures)
        yield Update(self.generator_loss(batch, second), "generator")

    def seen(self, unlabeled: Tensor) -> Tensor:
        return self.augment(self.views[1], unlabeled)

    @torch.no_grad()
    def fakes(self, unlabeled: Tensor) -> Tensor:
        return self.generate(len(unlabeled))

    def rejection(self, scores: tuple[Tensor, ...], targets: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """The loss over K + 1 classes and its real-or-fake part, from labelled, real and generated rows' scores."""
        labeled, real, fake = scores[:3]
        adversarial = (real_loss(real) + fake_loss(fake)) / 2
        return F.cross_entropy(labeled, targets) + self.weight_at(progress) * adversarial, adversarial

    def discriminator_loss(
        self, labeled: Tensor, targets: Tensor, unlabeled: Tensor, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        scores = self.together(labeled, self.seen(unlabeled), self.fakes(unlabeled))
        loss, adversarial = self.rejection(scores, targets, progress)
        return loss, {"adversarial": adversarial}

    def generator_loss(self, batch: Batch, unlabeled: Tensor) -> Tensor:
        _, (real, fake) = self.glance(self.seen(unlabeled), self.generate(len(unlabeled)))
        return feature_matching(real.detach(), fake)

    def nudged(self, rows: Tensor, *steps: Tensor) -> tuple[Tensor, ...]:
        """The scores of `rows`, and of them after each step, with nothing else that could make them differ."""
        with noiseless(self.net), full_precision(self.net):
            return self.glance(rows, *(rows + step for step in steps))[0]
