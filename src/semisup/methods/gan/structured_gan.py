from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.stage import Update
from semisup.losses.adversarial import fake_loss, real_loss
from semisup.methods.gan.conditional import ConditionalGAN, ConditionalStage, Round
from semisup.networks.predictor import Predictor
from semisup.networks.readers import RowNetwork, tamed


@documented
@dataclass(kw_only=True)
class StructuredGAN(ConditionalGAN):
    """Two games and two recoveries keep the class y and the rest z of a generated row g = G(y, z) apart.

        R_y = CE(y, p(g)), and R_z = MSE(E(g), z)
        d_y        : -log d_y(real pairs) - log(1 - d_y(g, y))
        d_z        : -log d_z(u, E(u)) - log(1 - d_z(g, z))
        encoder    : -log(1 - d_z(u, E(u))) + recovery_weight * R_z
        generator  : -log d_y(g, y) - log d_z(g, z) + recovery_weight * (R_y + R_z)
        classifier : CE(y, p(x)) + weight * ramp * MSE(p(u), p(weak u)) + generated_weight * R_y

    The classifier has no adversarial term. The real pairs include unlabelled rows with guessed classes.

    Departures: all five networks are updated in every step, not in turns of an epoch, and none is trained first. The
    mix of real pairs is fixed and holds no generated ones. The consistency term's target has no gradient.
    """

    name = "structured-gan"
    citation = "Deng et al. (2017), Structured Generative Adversarial Networks"

    recovery_weight: float = setting(1.0, "The weight of R_y and R_z for the generator and the encoder.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, StructuredGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"` and `batch_size=200`."""
        terms = {"weight": 100.0, "generated_weight": 1.0, "generated_from": 0.15, "ramp": 0.08}
        return cls._published(**terms, latent=100, augment="auto", flip=True, learning_rate=3e-3, generator_rate=3e-4)


class StructuredGANStage(ConditionalStage):
    def __init__(self, run: Run, method: StructuredGAN) -> None:
        super().__init__(run, method)
        self.method = method
        self.players["encoder"] = self.encoder = RowNetwork(self.scale, self.hidden, self.latent)
        self.players["code_discriminator"] = self.of_codes = RowNetwork(self.scale, self.hidden, 1, self.latent)

    def encode(self, rows: Tensor) -> Tensor:
        return tamed(self.encoder(rows))

    def noise_recovery(self, generated: Tensor, noise: Tensor) -> Tensor:
        return F.mse_loss(self.encode(generated), noise)

    def class_recovery(self, now: Round) -> Tensor:
        generated = now.generated[: len(now.batch.targets)]
        # The real rows keep batch norm from hiding how far off all generated ones are.
        (_, scores), _ = self.glance(now.batch.unlabeled[: len(generated.rows)], generated.rows)
        return F.cross_entropy(scores, generated.labels)

    def discriminator_updates(self, now: Round) -> Iterator[Update]:
        real, generated = now.batch.unlabeled, now.generated.detach()
        labeled, passing, fake = self.judge_pairs(now.labeled, now.guessed, generated)
        yield Update(self.real_term(labeled, passing) + fake_loss(fake), "discriminator")

        codes = self.encode(real)
        judged = self.of_codes(torch.cat([real, generated.rows]), torch.cat([codes.detach(), now.noise])).chunk(2)
        yield Update(real_loss(judged[0]) + fake_loss(judged[1]), "code_discriminator")

        recovery = self.method.recovery_weight * self.noise_recovery(generated.rows, now.noise)
        yield Update(fake_loss(self.of_codes(real, codes)) + recovery, "encoder")

    def generator_loss(self, now: Round) -> Tensor:
        rows = now.generated.rows
        games = real_loss(*self.judge_pairs(now.generated)) + real_loss(self.of_codes(rows, now.noise))
        return games + self.method.recovery_weight * (self.class_recovery(now) + self.noise_recovery(rows, now.noise))
