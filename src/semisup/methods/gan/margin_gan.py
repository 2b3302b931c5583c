from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.views import View
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.adversarial import fake_loss, real_loss
from semisup.losses.ramps import linear_ramp
from semisup.methods.gan.players import GANStage, JointGAN
from semisup.networks.predictor import Predictor
from semisup.networks.readers import RowNetwork


@documented
@dataclass(kw_only=True)
class MarginGAN(JointGAN):
    """The classifier widens its margin on real rows and narrows it on generated ones, which the generator resists.

        classifier    : CE(y, p(x)) + ramp * (weight * CE(guess, p(u)) - fake_weight * log(1 - max p(G(z))))
        discriminator : -log d(x) - log d(u) - log(1 - d(G(z)))
        generator     : -log d(G(z)) - log max p(G(z))

    Neither the generator nor the discriminator sees a class. The guess is the likeliest class for the weak view.

    Departures: the ramp takes the place of training on the labels first, which the authors end by test accuracy.
    """

    name = "margin-gan"
    citation = "Dong and Lin (2019), MarginGAN: Adversarial Training in Semi-Supervised Learning"

    weight: float = setting(1.0, "The weight of the guessed labels.", low=0)
    fake_weight: float = setting(
        0.01,
        "The weight of the classifier's term on generated rows. Once they look real, more can cost it a class.",
        low=0,
    )
    ramp: float = 0.4
    unlabeled_view: View = "mixed"

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, MarginGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `batch_size=64`."""
        return cls._published(fake_weight=1.0, ramp=0.05, latent=62, optimizer="sgd", generator_rate=2e-4)


def inverse_cross_entropy(scores: Tensor) -> Tensor:
    """-log(1 - max p), from the other classes' scores, which stays finite however sure a prediction is."""
    others = scores.scatter(1, scores.argmax(1, True), -torch.inf)
    return (scores.logsumexp(1) - others.logsumexp(1)).mean()


class MarginGANStage(GANStage):
    role = "classifier"

    def __init__(self, run: Run, method: MarginGAN) -> None:
        super().__init__(run, method)
        self.method = method
        self.players["discriminator"] = self.discriminator = RowNetwork(self.scale, self.hidden, 1)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, count = self.method, len(batch.targets)
        guess = self.guess(self.augment.weak(batch.unlabeled)).argmax(1)
        generated = self.generate(len(batch.unlabeled))
        labeled, unlabeled = self.views_of(batch)

        known, real, fake = self.together(labeled, unlabeled, generated[:count].detach())
        margins = method.weight * F.cross_entropy(real, guess) + method.fake_weight * inverse_cross_entropy(fake)
        yield Update(F.cross_entropy(known, batch.targets) + linear_ramp(progress, method.ramp) * margins, "classifier")

        rows = self.unmixed(batch), batch.unlabeled, generated.detach()
        known, real, fake = self.discriminator(torch.cat(rows)).split([len(part) for part in rows])
        yield Update(real_loss(known) + real_loss(real) + fake_loss(fake), "discriminator")

        (_, fake), _ = self.glance(unlabeled[:count], generated[:count])
        yield Update(real_loss(self.discriminator(generated)) + F.cross_entropy(fake, fake.argmax(1)), "generator")
