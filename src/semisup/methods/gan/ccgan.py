from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.augment.occlusion import rectangle
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.adversarial import fake_loss, partly_real_loss, real_loss
from semisup.methods.gan.players import GANStage, JointGAN
from semisup.networks.generative import Source
from semisup.networks.generator import Generator
from semisup.networks.predictor import Predictor
from semisup.networks.readers import RowNetwork

_REAL_TARGET = 0.9


@documented
@dataclass(kw_only=True)
class CCGAN(JointGAN):
    """A generator fills a hole in an image, and the classifier's trunk learns to tell filled images from whole ones.

        filled        = u outside the hole, and G(u without the hole, z) inside it
        discriminator : CE(y, p(x)) + weight * ramp * (-log d(u) - log(1 - d(filled)))
        generator     : -log d(filled)

    d is a second head on `network`, and its target for real images is 0.9. The generator has no loss on pixels. With
    `whole`, the paper's CC-GAN2, G's whole output counts as a fake too. G needs an image to start from, so the model
    cannot `sample`.

    Departures: the two heads share one update, the hole may reach over the border, and G is told where it is.
    """

    name = "ccgan"
    citation = "Denton et al. (2016), Semi-Supervised Learning with Context-Conditional Generative Adversarial Networks"
    inputs = ("images",)
    needs_pixels = True

    weight: float = setting(1.0, "The weight of the real-or-fake term.", low=0)
    hole: float = setting(0.5, "The hole's height and width, as a share of the image's.", above=0, high=1)
    whole: bool = setting(False, "Also show the discriminator all that the generator drew.")

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, CCGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """CC-GAN2 for STL-10, with `batch_size=100`."""
        return cls._published(ramp=0, whole=True, latent=100, learning_rate=2e-4, generator_rate=2e-4)


class CCGANStage(GANStage):
    def __init__(self, run: Run, method: CCGAN) -> None:
        super().__init__(run, method)
        self.method = method
        self.heads["real"] = self.real = nn.Linear(self.feature_width(), 1)
        self.context = RowNetwork(self.scale, self.hidden, self.hidden, sum(self.scale.shape[1:]))
        self.players["generator"] = nn.ModuleList([self.generator, self.context])

    def new_generator(self) -> Generator:
        return self.generator_of(self.hidden + self.latent)

    def fill(self, images: Tensor, hole: Tensor) -> tuple[Tensor, Tensor]:
        """The images with their holes filled, and all that the generator drew."""
        place = torch.cat([hole.amax(3), hole.amax(2)], 2).flatten(1)
        drawn = self.generator(torch.cat([self.context(images * (1 - hole), place), self.noise(len(images))], 1))
        return images * (1 - hole) + drawn * hole, drawn

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        labeled, real = self.views_of(batch)
        height, width = (max(1, round(self.method.hole * side)) for side in real.shape[2:])
        fakes = torch.cat(self.fill(real, rectangle(real, height, width))[: 1 + self.method.whole])

        scores, features = self.read(labeled, real, fakes.detach())
        adversarial = partly_real_loss(self.real(features[1]), _REAL_TARGET) + fake_loss(self.real(features[2]))
        loss = F.cross_entropy(scores[0], batch.targets) + self.method.weight_at(progress) * adversarial
        yield Update(loss, "discriminator", adversarial=adversarial)

        _, (_, filled) = self.glance(real, fakes)
        yield Update(real_loss(self.real(filled)), "generator")

    def sources(self) -> list[Source]:
        return []
