from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.adversarial import fake_loss, real_loss
from semisup.methods.gan.extra_class import ExtraClassGAN
from semisup.methods.gan.players import GANStage
from semisup.methods.generative import CodedStage
from semisup.networks.modes import held_statistics
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class ALI(ExtraClassGAN):
    """BiGAN's game with an encoder that draws its code, and a discriminator of pairs that is also the classifier.

        discriminator         : CE(y, p(x, z_x))
                                + weight * ramp * (-log p(real | u, z_u) - log p(fake | G(z), z)) / 2
        generator and encoder : -log p(fake | u, z_u) - log p(real | G(z), z)

    z_x = mean(x) + deviation(x) * noise is the encoder's draw. There is no feature matching. The discriminator reads
    the row through `network`, and predictions are averaged over eight codes.

    Departures: the discriminator is updated before the other two, not with them, and the code's length is limited.
    """

    name = "ali"
    citation = "Dumoulin et al. (2017), Adversarially Learned Inference"

    ramp: float = 0.2
    latent: int = 4

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, ALIStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `batch_size=100`."""
        return cls._published(latent=64, learning_rate=1e-4, generator_rate=1e-4)


class ALIStage(GANStage, CodedStage):
    def __init__(self, run: Run, method: ALI) -> None:
        super().__init__(run, method)
        self.method = method
        self.add_coded_head(self.latent)
        self.heads["joint"] = self.coded.joint
        self.players["generator"] = nn.ModuleList([self.generator, self.coded.encoder])

    def pairs(self, rows: Tensor, codes: Tensor) -> Tensor:
        return self.coded(self.net.features(rows), codes)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        (labeled, real), noise = self.views_of(batch), self.noise(len(batch.unlabeled))
        rows, sizes = torch.cat([labeled, real, self.generator(noise)]), [len(labeled), len(real), len(real)]
        codes = torch.cat([self.coded.encode(torch.cat([labeled, real])).rsample(), noise])

        known, encoded, generated = self.pairs(rows.detach(), codes.detach()).split(sizes)
        adversarial = (real_loss(encoded) + fake_loss(generated)) / 2
        loss = F.cross_entropy(known, batch.targets) + self.method.weight_at(progress) * adversarial
        yield Update(loss, "discriminator", adversarial=adversarial)

        with held_statistics(self.net):
            encoded, generated = self.pairs(rows[len(labeled) :], codes[len(labeled) :]).chunk(2)
        yield Update(fake_loss(encoded) + real_loss(generated), "generator")
