from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from semisup.base.settings import documented
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.adversarial import real_loss
from semisup.methods.gan.extra_class import ExtraClassGAN, ExtraClassStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class SemiSupervisedGAN(ExtraClassGAN):
    """Odena's SGAN: a discriminator with K + 1 free scores, and a generator that avoids the last of them.

        discriminator : CE(y, p(x)) + weight * (-log p(fake | G(z)) - log(1 - p(fake | u))) / 2
        generator     : -log(1 - p(fake | G(z')))

    p is over all K + 1 classes, also for labelled rows. Predictions leave "fake" out.

    This is a reconstruction, made without the author's code. The K + 1 outputs, and the lack of the feature matching
    that `improved-gan` has, are certain. The paper's algorithm has no unlabelled rows: their term is the usual
    extension.
    """

    name = "semi-supervised-gan"
    citation = "Odena (2016), Semi-Supervised Learning with Generative Adversarial Networks"

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, SemiSupervisedGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """DCGAN's settings. These values are not confirmed."""
        return cls._published(latent=100, weight=2.0, learning_rate=2e-4, generator_rate=2e-4)


class SemiSupervisedGANStage(ExtraClassStage):
    def __init__(self, run: Run, method: SemiSupervisedGAN) -> None:
        super().__init__(run, method)
        self.heads["fake"] = self.fake = nn.Linear(self.feature_width(), 1)

    def against_fake(self, scores: Tensor, features: Tensor) -> Tensor:
        """A softmax is the same after all its scores lose that of "fake"."""
        return scores - self.fake(features)

    def discriminator_loss(
        self, labeled: Tensor, targets: Tensor, unlabeled: Tensor, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        scores = tuple(map(self.against_fake, *self.read(labeled, self.seen(unlabeled), self.fakes(unlabeled))))
        loss, adversarial = self.rejection(scores, targets, progress)
        return loss + real_loss(scores[0]), {"adversarial": adversarial}

    def generator_loss(self, batch: Batch, unlabeled: Tensor) -> Tensor:
        # The real rows give batch norm the mix that it has in the discriminator's update.
        _, fake = map(self.against_fake, *self.glance(self.seen(unlabeled), self.generate(len(unlabeled))))
        return real_loss(fake)
