from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import MAIN, Update
from semisup.losses.adversarial import fake_loss, feature_matching, real_loss
from semisup.losses.perturbation import gaussian_like, unit_rows
from semisup.losses.ramps import linear_ramp
from semisup.methods.gan.extra_class import ExtraClassGAN, ExtraClassStage
from semisup.methods.gan.players import GANStage
from semisup.networks.predictor import Predictor
from semisup.networks.readers import RowNetwork

_SHARES = {"pairs": 0.4, "bottleneck": 0.1, "classifier": 0.5}


@documented
@dataclass(kw_only=True)
class AugmentedBiGAN(ExtraClassGAN):
    """A BiGAN finds the directions in which each row can vary, and an Improved GAN learns to ignore them.

        pairs      : d minimises -log d(u, E(u)) - (log(1 - d(G(z), z)) + log(1 - d(G(E(u)), E(u)))) / 2,
                     and G and E match its features on (G(z), z) and (u, E(u))
        bottleneck : with G and E frozen, G(wide(narrow(E(u)))) should have the values and features of G(E(u))
        classifier : Improved GAN's + ramp * (tangent_weight * |p(u + v) - p(u)|² + noise_weight * |p(u + n) - p(u)|²)

    v is a step along a tangent, which is a random row of the Jacobian of narrow(E(u)), and n one in a random direction.

    This is a reconstruction, made without the authors' code. The third pair, feature matching for G and E, and a
    classifier that is invariant to the estimated tangents are certain. The bottleneck's loss, the form of the two
    penalties and all weights are not confirmed.
    """

    name = "augmented-bigan"
    citation = "Kumar et al. (2017), Semi-Supervised Learning with GANs: Manifold Invariance with Improved Inference"

    tangents: int = setting(10, "The width of the bottleneck.", low=1)
    tangent_weight: float = setting(1.0, "The weight of the change along a tangent.", low=0)
    noise_weight: float = setting(1.0, "The weight of the change in a random direction.", low=0)
    radius: float = setting(0.3, "The steps' length, as a share of a row's typical distance from the mean.", above=0)
    ramp: float = 0.2

    def run(self, run: Run) -> Predictor:
        pairs = PairsStage(run, self)
        run.fit("pairs", pairs, _SHARES["pairs"])
        bottleneck = BottleneckStage(run, self, pairs)
        run.fit("bottleneck", bottleneck, _SHARES["bottleneck"])
        coordinates = nn.Sequential(pairs.encoder, bottleneck.narrow).requires_grad_(False)
        return run.fit("classifier", TangentStage(run, self, coordinates), _SHARES["classifier"])

    @classmethod
    def paper(cls) -> Self:
        """Improved GAN's for CIFAR-10, with `network="cnn-13"` and `batch_size=100`. These are not confirmed."""
        return cls._published(latent=100, learning_rate=3e-4, generator_rate=3e-4)


class PreparingStage(GANStage):
    """It trains the generator's side alone. `net` is not used."""

    role = "unused"
    classifies = False

    def __init__(self, run: Run, method: AugmentedBiGAN) -> None:
        super().__init__(run, method)
        self.unlabeled = run.data.in_use()
        self.net.requires_grad_(False)

    def optimizers(self) -> dict[str, Optimizer]:
        return self.players_optimizers()


class PairsStage(PreparingStage):
    def __init__(self, run: Run, method: AugmentedBiGAN) -> None:
        super().__init__(run, method)
        self.encoder = RowNetwork(self.scale, self.hidden, self.latent)
        self.players["generator"] = nn.ModuleList([self.generator, self.encoder])
        self.players["discriminator"] = self.discriminator = RowNetwork(self.scale, self.hidden, 1, self.latent)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        real, noise = batch.unlabeled, self.noise(len(batch.unlabeled))
        codes = self.encoder(real)
        generated, restored = self.generator(torch.cat([noise, codes.detach()])).chunk(2)
        rows, all_codes = torch.cat([real, generated, restored]), torch.cat([codes, noise, codes])
        judged = self.discriminator(rows.detach(), all_codes.detach()).chunk(3)
        yield Update(real_loss(judged[0]) + (fake_loss(judged[1]) + fake_loss(judged[2])) / 2, "discriminator")
        features = self.discriminator.features
        yield Update(feature_matching(features(real, codes), features(generated, noise)), "generator")


class BottleneckStage(PreparingStage):
    def __init__(self, run: Run, method: AugmentedBiGAN, pairs: PairsStage) -> None:
        super().__init__(run, method)
        pairs.players.requires_grad_(False).eval()
        self.generator, self.encoder, self.reader = pairs.generator, pairs.encoder, pairs.discriminator.reader
        self.narrow, self.wide = (
            nn.Sequential(nn.Linear(inputs, self.hidden), nn.Tanh(), nn.Linear(self.hidden, outputs))
            for inputs, outputs in ((self.latent, method.tangents), (method.tangents, self.latent))
        )
        self.players = nn.ModuleDict({MAIN: nn.ModuleList([self.narrow, self.wide])})

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        codes = self.encoder(batch.unlabeled)
        full, squeezed = self.generator(codes), self.generator(self.wide(self.narrow(codes)))
        gap = F.l1_loss(squeezed, full) * self.reader.gain
        yield Update(gap + F.l1_loss(self.reader(squeezed), self.reader(full)))


class TangentStage(ExtraClassStage):
    def __init__(self, run: Run, method: AugmentedBiGAN, coordinates: nn.Module) -> None:
        super().__init__(run, method)
        self.method, self.coordinates = method, coordinates

    def tangent(self, rows: Tensor) -> Tensor:
        rows = rows.detach().requires_grad_()
        coordinates = self.coordinates(rows)
        chosen = torch.randint(coordinates.shape[1], (len(rows), 1), device=rows.device)
        (gradient,) = torch.autograd.grad(coordinates.gather(1, chosen).sum(), rows)
        return unit_rows(gradient * torch.randn(len(rows), *[1] * (rows.ndim - 1), device=rows.device).sign())

    def discriminator_loss(
        self, labeled: Tensor, targets: Tensor, unlabeled: Tensor, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        loss, figures = super().discriminator_loss(labeled, targets, unlabeled, progress)
        method, rows, length = self.method, unlabeled[: len(labeled)], self.method.radius * self.scale.distance
        here, *moved = self.nudged(rows, length * self.tangent(rows), length * unit_rows(gaussian_like(rows)))
        along, across = ((there.softmax(-1) - here.softmax(-1)).square().sum(-1).mean() for there in moved)
        penalties = method.tangent_weight * along + method.noise_weight * across
        return loss + linear_ramp(progress, method.ramp) * penalties, figures | {"tangent_change": along}
