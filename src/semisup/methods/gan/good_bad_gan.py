from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.data.rows import Rows
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.adversarial import feature_matching
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import entropy
from semisup.methods.gan.extra_class import ExtraClassGAN, ExtraClassStage
from semisup.networks.predictor import Predictor
from semisup.networks.readers import RowNetwork, gaussian

_DENSITY_ROWS = 512
_LOW_DENSITY_SHARE = 0.1


@documented
@dataclass(kw_only=True)
class GoodBadGAN(ExtraClassGAN):
    """A good classifier needs a bad generator: one whose varied rows fill the gaps around the data.

        discriminator : Improved GAN's + entropy_weight * ramp * mean H(p(u))
        generator     : feature matching + density_weight * mean max(0, log p(G(z)) - ε)
                        + pull_weight * PT + inference_weight * -log q(z | G(z))

    ε is the tenth percentile of log p on real rows. PT is the mean squared cosine between the features of distinct
    generated rows. It and the encoder q are two ways to raise the generator's entropy, and the authors use one at a
    time. Its samples are meant to look wrong.

    Departures: the frozen density p is a Gaussian kernel estimate from 512 rows, not a PixelCNN, so that it needs no
    training and suits any rows. Its term is on at every step.
    """

    name = "good-bad-gan"
    citation = "Dai et al. (2017), Good Semi-Supervised Learning that Requires a Bad GAN"

    entropy_weight: float = setting(0.3, "The weight of the entropy on unlabelled rows.", low=0)
    density_weight: float = setting(1e-4, "The weight of the penalty on likely rows, in nats a row.", low=0)
    pull_weight: float = setting(0.1, "The weight of the pull-away term PT.", low=0)
    inference_weight: float = setting(0.0, "The weight of the noise's recovery, in nats a dimension.", low=0)
    ramp: float = 0.2

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, GoodBadGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="noisy-mlp"` and `batch_size=100`."""
        return cls._published(
            entropy_weight=0, pull_weight=0, latent=100, hidden=500, learning_rate=3e-3, generator_rate=1e-3
        )


def pull_away(features: Tensor) -> Tensor:
    unit, count = F.normalize(features), len(features)
    return (unit @ unit.T).triu(1).square().sum() * 2 / max(1, count * (count - 1))


class KernelDensity(nn.Module):
    """log p, up to a constant. The bandwidth is the one under which a row's nearest neighbour is likeliest."""

    centers: Tensor

    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self.register_buffer("centers", rows.spread(_DENSITY_ROWS).flatten(1), persistent=False)
        others = self.squared_distances(self.centers).fill_diagonal_(torch.inf)
        self.variance = max(float(others.amin(1).mean()) / rows.width, 1e-4 * float(self.centers.var(0).mean()), 1e-12)
        self.threshold = float((-others / (2 * self.variance)).logsumexp(1).quantile(_LOW_DENSITY_SHARE))

    def squared_distances(self, rows: Tensor) -> Tensor:
        return rows.square().sum(1, True) - 2 * rows @ self.centers.T + self.centers.square().sum(1)

    def forward(self, rows: Tensor) -> Tensor:
        return (-self.squared_distances(rows.flatten(1)) / (2 * self.variance)).logsumexp(1)

    def excess(self, rows: Tensor) -> Tensor:
        return F.relu(self(rows) - self.threshold).mean()


class GoodBadGANStage(ExtraClassStage):
    def __init__(self, run: Run, method: GoodBadGAN) -> None:
        super().__init__(run, method)
        self.method, self.density = method, KernelDensity(run.data.rows)
        if method.inference_weight:
            self.encoder = RowNetwork(self.scale, self.hidden, 2 * self.latent)
            self.players["generator"] = nn.ModuleList([self.generator, self.encoder])

    def discriminator_loss(
        self, labeled: Tensor, targets: Tensor, unlabeled: Tensor, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        scores = self.together(labeled, self.seen(unlabeled), self.fakes(unlabeled))
        (loss, adversarial), unsure = self.rejection(scores, targets, progress), entropy(scores[1])
        weight = self.method.entropy_weight * linear_ramp(progress, self.method.ramp)
        return loss + weight * unsure, {"adversarial": adversarial, "entropy": unsure}

    def generator_loss(self, batch: Batch, unlabeled: Tensor) -> Tensor:
        method, noise = self.method, self.noise(len(unlabeled))
        generated = self.generator(noise)
        _, (real, fake) = self.glance(self.seen(unlabeled), generated)
        loss = feature_matching(real.detach(), fake) + method.pull_weight * pull_away(fake)
        if method.density_weight:
            loss = loss + method.density_weight * self.density.excess(generated)
        if method.inference_weight:
            loss = loss - method.inference_weight * gaussian(self.encoder(generated)).log_prob(noise).mean()
        return loss
