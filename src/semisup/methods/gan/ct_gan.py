from dataclasses import dataclass
from typing import Self

import torch.nn.functional as F
from torch import Tensor

from semisup.augment.views import View
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.losses.ramps import linear_ramp
from semisup.methods.gan.extra_class import ExtraClassGAN, ExtraClassStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class CTGAN(ExtraClassGAN):
    """Improved GAN whose discriminator should give two noisy passes over a real row the same outputs and features.

        CT            = mean max(0, consistency_weight * MSE(p, p') + feature_weight * MSE(f, f') - margin)
        discriminator : Improved GAN's + ramp * CT
        generator     : feature matching

    Both passes have a gradient. The paper's classifier has no Wasserstein loss: that belongs to its image generator.

    Departures: besides dropout, the passes differ in their views. Without either, CT is 0.
    """

    name = "ct-gan"
    citation = "Wei et al. (2018), Improving the Improved Training of Wasserstein GANs"

    consistency_weight: float = setting(30.0, "The weight of the gap in probabilities, a mean over classes.", low=0)
    feature_weight: float = setting(0.1, "The weight of the gap in the last hidden layer.", low=0)
    margin: float = setting(0.0, "The part of a row's weighted gaps that costs nothing.", low=0)
    second_view: View = setting("mixed", "The view in the second pass.")
    ramp: float = 0.2

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, CTGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="noisy-mlp"`, `batch_size=100` and `steps=180_000`."""
        rates = {"learning_rate": 3e-3, "generator_rate": 3e-3}
        return cls._published(consistency_weight=0.05, feature_weight=0, latent=100, hidden=500, **rates)


class CTGANStage(ExtraClassStage):
    def __init__(self, run: Run, method: CTGAN) -> None:
        super().__init__(run, method)
        self.method = method

    def discriminator_loss(
        self, labeled: Tensor, targets: Tensor, unlabeled: Tensor, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        method, again = self.method, self.augment(self.method.second_view, unlabeled)
        scores, features = self.read(labeled, self.seen(unlabeled), self.fakes(unlabeled), again)
        loss, adversarial = self.rejection(scores, targets, progress)
        gaps = method.consistency_weight * (scores[1].softmax(-1) - scores[3].softmax(-1)).square().mean(1)
        gaps = gaps + method.feature_weight * (features[1] - features[3]).square().mean(1)
        consistency = F.relu(gaps - method.margin).mean()
        loss = loss + linear_ramp(progress, method.ramp) * consistency
        return loss, {"adversarial": adversarial, "consistency": consistency}
