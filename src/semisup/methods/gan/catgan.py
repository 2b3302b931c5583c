from dataclasses import dataclass
from typing import Self

import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.adversarial import marginal_entropy
from semisup.losses.targets import entropy
from semisup.methods.gan.extra_class import ExtraClassGAN, ExtraClassStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class CatGAN(ExtraClassGAN):
    """The classifier should be sure of real rows and unsure of generated ones, and use all classes.

        discriminator : CE(y, p(x)) + weight * ramp * (mean H(p(u)) - H(mean p(u)) - fake_weight * mean H(p(G(z))))
        generator     : mean H(p(G(z'))) - H(mean p(G(z')))

    There is no class "fake". The mean prediction is that of a batch, which should hold several rows of each class.

    Departures: `weight` stands on the entropies, and is the inverse of the paper's λ. H(mean p) becomes
    log K - KL(mean p, shares), with `class_prior` or the labels' shares, which is the same for equal classes.
    """

    name = "catgan"
    citation = (
        "Springenberg (2016), Unsupervised and Semi-Supervised Learning with Categorical Generative Adversarial "
        "Networks"
    )

    weight: float = setting(1.0, "The weight of the discriminator's entropies.", low=0)
    fake_weight: float = setting(
        0.1, "That of the entropy on generated rows, within them. It is 1 in the paper.", low=0
    )
    ramp: float = 0.3

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, CatGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="noisy-mlp"` and `batch_size=100`. These values are not confirmed."""
        return cls._published(fake_weight=1.0, latent=128, hidden=500, learning_rate=2e-4, generator_rate=2e-4)


class CatGANStage(ExtraClassStage):
    def __init__(self, run: Run, method: CatGAN) -> None:
        super().__init__(run, method)
        self.fake_weight = method.fake_weight

    def confusion(self, scores: Tensor) -> Tensor:
        """Lowest when each prediction is sure and all classes are used."""
        return entropy(scores) - marginal_entropy(scores, self.shares)

    def discriminator_loss(
        self, labeled: Tensor, targets: Tensor, unlabeled: Tensor, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        known, real, fake = self.together(labeled, self.seen(unlabeled), self.fakes(unlabeled))
        entropies = self.confusion(real) - self.fake_weight * entropy(fake)
        return F.cross_entropy(known, targets) + self.weight_at(progress) * entropies, {"entropies": entropies}

    def generator_loss(self, batch: Batch, unlabeled: Tensor) -> Tensor:
        (_, fake), _ = self.glance(self.seen(unlabeled), self.generate(len(unlabeled)))
        return self.confusion(fake)
