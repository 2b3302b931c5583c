from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.mixing import Mix
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.losses.adversarial import partly_real_loss
from semisup.losses.targets import probability_mse
from semisup.methods.gan.conditional import Round
from semisup.methods.gan.triangle_gan import TriangleGAN, TriangleGANStage
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class R3CGAN(TriangleGAN):
    """Triangle GAN in which the classifier and the first discriminator also learn from images with a pasted patch.

        classifier : Triangle GAN's + mix_weight * (CE(mixed y, p(mixed x))
                     + weight * ramp * MSE(p(mixed u), mixed p(weak u)))
        d1         : Triangle GAN's + patch_weight * (-r log d1(m, guess) - (1 - r) log(1 - d1(m, guess)))

    m is an unlabelled image with a patch from a generated one of its guessed class, and r the share that stays real.
    Targets are mixed by the patch's area within the image.

    This is a reconstruction, made without the authors' code. Triangle GAN's four players, and CutMix between classes
    for the classifier and between real and generated images for d1, are certain. The form of the mixed terms and all
    weights are not confirmed.
    """

    name = "r3-cgan"
    citation = (
        "Liu et al. (2020), Regularizing Discriminative Capability of CGANs for Semi-Supervised Generative Learning"
    )
    inputs = ("images",)
    needs_pixels = True

    mix_weight: float = setting(0.3, "The weight of the classifier's terms on mixed images.", low=0)
    patch_weight: float = setting(1.0, "The weight of the discriminator's term on mixed images.", low=0)
    alpha: float = setting(0.3, "The share of an image that is kept is drawn from Beta(alpha, alpha).", above=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, R3CGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """Triangle GAN's for CIFAR-10, with plain CutMix. The paper's own values are not confirmed."""
        return super().paper().set_params(mix_weight=1.0, alpha=1.0)


class R3CGANStage(TriangleGANStage):
    method: R3CGAN
    mixes_rows = True

    def cut(self, images: Tensor) -> Mix:
        return Mix.draw(images, self.method.alpha, cut=True)

    def first_loss(self, now: Round) -> Tensor:
        real, _ = now.halves()
        mix = self.cut(real.rows)
        assert mix.patch is not None
        with torch.no_grad():
            patched = real.rows.lerp(self.generate_for(real.labels, self.noise(len(real.rows))).rows, mix.patch)
        between = partly_real_loss(self.discriminator(patched, real.labels), mix.kept)
        return super().first_loss(now) + self.method.patch_weight * between

    def classifier_loss(self, now: Round, net: Network) -> tuple[Tensor, Tensor]:
        (loss, scores), batch, count = super().classifier_loss(now, net), now.batch, len(now.batch.targets)
        labeled, unlabeled = self.augment.weak(batch.labeled), self.augment.weak(batch.unlabeled[:count])
        pairs, guessed_pairs = self.cut(labeled), self.cut(unlabeled)
        known, unknown = self.together(pairs.rows(labeled), guessed_pairs.rows(unlabeled), net=net)
        supervised = F.cross_entropy(known, pairs.targets(self.data.one_hot(batch.targets)))
        consistency = probability_mse(unknown, guessed_pairs.targets(now.guess[:count]))
        return loss + self.method.mix_weight * (supervised + self.method.weight_at(now.progress) * consistency), scores
