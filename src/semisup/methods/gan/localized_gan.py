from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.adversarial import feature_matching
from semisup.losses.ramps import linear_ramp
from semisup.methods.gan.extra_class import ExtraClassGAN, ExtraClassStage
from semisup.networks.generative import Source
from semisup.networks.generator import Generator
from semisup.networks.predictor import Predictor
from semisup.networks.readers import RowNetwork

_STEP = 0.1
_COORDINATES = 4


@documented
@dataclass(kw_only=True)
class LocalizedGAN(ExtraClassGAN):
    """The generator draws a chart G(x, z) of the data around each row, along which the classifier should not change.

        discriminator : Improved GAN's on G(u, z) + manifold_weight * ramp * Σ_k |∇_z log p(k | G(u, z))|², at z = 0
        generator     : feature matching + CE(y, p(G(x, z)))
                        + locality_weight * |G(u, 0) - u|² + orthonormal_weight * mean (JᵀJ - I)², with J = ∇_z G

    G(x, z) = decoder(encoder(x) + z) needs a row to start from, so the model cannot `sample`.

    The generator and its two penalties follow the authors' code, with squares for its absolute values. That code has no
    classifier, so the discriminator's penalty and the generator's other terms are a reconstruction of the paper.

    Departures: lengths are in units of a row's typical distance from the mean, so that the weights suit any rows.
    J is a finite difference on four random coordinates. The discriminator's penalty is one along a random direction,
    is taken at u instead of G(u, 0), and is a mean over the classes.
    """

    name = "localized-gan"
    citation = "Qi et al. (2018), Global versus Localized Generative Adversarial Nets"

    manifold_weight: float = setting(0.1, "The weight of the classifier's change along the chart.", low=0)
    locality_weight: float = setting(5.0, "The weight of the gap between a row and its chart's origin.", low=0)
    orthonormal_weight: float = setting(0.1, "The weight that keeps the chart's axes apart and of length 1.", low=0)
    reach: float = setting(0.5, "The deviation of z. At 1, G(x, z) is a typical distance from x.", above=0)
    latent: int = 16
    ramp: float = 0.2

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, LocalizedGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """The authors' image generator."""
        return cls._published(
            latent=32, locality_weight=20.0, orthonormal_weight=0.01, learning_rate=5e-5, generator_rate=1e-3
        )


class LocalizedGANStage(ExtraClassStage):
    def __init__(self, run: Run, method: LocalizedGAN) -> None:
        super().__init__(run, method)
        self.method, self.encoder = method, RowNetwork(self.scale, self.hidden, self.latent)
        self.players["generator"] = nn.ModuleList([self.generator, self.encoder])

    def new_generator(self) -> Generator:
        # With batch norm, one row's step would move the others.
        return self.generator_of(self.latent, normed=False)

    def chart(self, rows: Tensor, steps: Tensor) -> Tensor:
        """G(x, z) for each of several steps a row, (S, N, latent)."""
        return self.generator(self.encoder(rows) + steps)

    def around(self, rows: Tensor) -> Tensor:
        return self.chart(rows, self.method.reach * self.noise(len(rows))[None])[0]

    @torch.no_grad()
    def fakes(self, unlabeled: Tensor) -> Tensor:
        return self.around(unlabeled)

    def roughness(self, rows: Tensor) -> Tensor:
        with torch.no_grad():
            direction = self.noise(len(rows))
            origin, moved = self.chart(rows, torch.stack([0 * direction, _STEP * direction]))
        here, there = self.nudged(rows, moved - origin)
        return F.mse_loss(here.log_softmax(-1), there.log_softmax(-1)) / _STEP**2

    def chart_penalties(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Locality and orthonormality."""
        axes = sent(torch.eye(self.latent)[torch.randperm(self.latent)[:_COORDINATES]], rows.device)
        points = self.chart(rows, F.pad(_STEP * axes, (0, 0, 1, 0))[:, None]).flatten(2) / self.scale.distance
        tangents = (points[1:] - points[0]).transpose(0, 1) * (self.latent**0.5 / _STEP)
        locality = (points[0] - rows.flatten(1) / self.scale.distance).square().sum(1).mean()
        return locality, (tangents @ tangents.mT - axes @ axes.T).square().mean()

    def discriminator_loss(
        self, labeled: Tensor, targets: Tensor, unlabeled: Tensor, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        loss, figures = super().discriminator_loss(labeled, targets, unlabeled, progress)
        roughness = self.roughness(unlabeled[: len(labeled)])
        weight = self.method.manifold_weight * linear_ramp(progress, self.method.ramp)
        return loss + weight * roughness, figures | {"roughness": roughness}

    def generator_loss(self, batch: Batch, unlabeled: Tensor) -> Tensor:
        method, near_labeled = self.method, self.around(self.unmixed(batch))
        (*_, kept), (real, fake, _) = self.glance(self.seen(unlabeled), self.around(unlabeled), near_labeled)
        locality, skew = self.chart_penalties(unlabeled[: len(near_labeled)])
        loss = feature_matching(real.detach(), fake) + F.cross_entropy(kept, batch.targets)
        return loss + method.locality_weight * locality + method.orthonormal_weight * skew

    def sources(self) -> list[Source]:
        return []
