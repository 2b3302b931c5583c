from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.adversarial import fake_loss, real_loss
from semisup.methods.frozen import ProbeStage
from semisup.methods.gan.players import GAN, GANStage
from semisup.networks.predictor import Predictor
from semisup.networks.readers import RowNetwork, tamed


@documented
@dataclass(kw_only=True)
class BiGAN(GAN):
    """An encoder and a generator learn to invert each other, since a discriminator must not tell their pairs apart.

        discriminator         : -log d(u, E(u)) - log(1 - d(G(z), z))
        generator and encoder : -log(1 - d(u, E(u))) - log d(G(z), z)
        afterwards            : CE(y, probe(E's last hidden layer)), with E frozen

    `network` is the encoder, which is deterministic and never sees a label.

    Departures: the discriminator is updated before the other two, not with them. The noise is Gaussian, the code's
    length is limited, the encoder reads a view of the row that the discriminator sees, and the probe is a network.
    """

    name = "bigan"
    citation = "Donahue et al. (2017), Adversarial Feature Learning"

    probe_share: float = setting(0.25, "The share of the steps that fit the probe.", above=0, high=0.99)
    latent: int = 16

    def run(self, run: Run) -> Predictor:
        game = BiGANStage(run, self)
        run.fit("game", game, 1 - self.probe_share)
        return run.fit("probe", ProbeStage(run, self, game), self.probe_share)

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="mlp"` and `batch_size=128`."""
        return cls._published(latent=50, hidden=1024, probe_share=0.02, learning_rate=2e-4, generator_rate=2e-4)


class BiGANStage(GANStage):
    role = "encoder"
    classifies = False

    def __init__(self, run: Run, method: BiGAN) -> None:
        super().__init__(run, method)
        self.unlabeled = run.data.in_use()
        self.heads["code"] = self.code = nn.Linear(self.use_features_only(), self.latent)
        self.players["discriminator"] = self.discriminator = RowNetwork(self.scale, self.hidden, 1, self.latent)

    def encode(self, rows: Tensor) -> Tensor:
        return tamed(self.code(self.net.features(self.augment(self.views[1], rows))))

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        real, noise = batch.unlabeled, self.noise(len(batch.unlabeled))
        codes, generated = self.encode(real), self.generator(noise)
        judged = self.discriminator(torch.cat([real, generated.detach()]), torch.cat([codes.detach(), noise])).chunk(2)
        yield Update(real_loss(judged[0]) + fake_loss(judged[1]), "discriminator")
        # Each of the two terms depends on one player.
        yield Update(fake_loss(self.discriminator(real, codes)), "encoder")
        yield Update(real_loss(self.discriminator(generated, noise)), "generator")
