from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.stage import Update
from semisup.losses.adversarial import fake_loss, labeling_loss, real_loss
from semisup.methods.gan.conditional import ConditionalGAN, ConditionalStage, Round
from semisup.networks.predictor import Predictor
from semisup.networks.readers import LabelDiscriminator


@documented
@dataclass(kw_only=True)
class TriangleGAN(ConditionalGAN):
    """One discriminator tells real pairs from made ones, and a second tells the generator's from the classifier's.

        d1         : -log d1(real pairs) - log(1 - d1(G(y, z), y)) - log(1 - d1(u, guess))
        d2         : -log d2(G(y, z), y) - log(1 - d2(u, guess))
        generator  : -log d1(G(y, z), y) - log(1 - d2(G(y, z), y))
        classifier : CE(y, p(x)) + generated_weight * CE(y, p(G(y, z))) + ramp * (weight * MSE(p(u), p(weak u))
                     + adversarial_weight * -Σ p(k | u) (log d1(u, k) + log d2(u, k)))

    As in the authors' code, the real pairs include other unlabelled rows with guessed classes.

    Departures: the adversarial term sums over the classes, where the code keeps the likeliest, and the consistency
    term's target has no gradient.
    """

    name = "triangle-gan"
    citation = "Gan et al. (2017), Triangle Generative Adversarial Networks"

    adversarial_weight: float = setting(0.03, "The weight of the classifier's adversarial terms.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, TriangleGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"` and `batch_size=100`."""
        terms = {"weight": 100.0, "adversarial_weight": 0.01, "generated_from": 0.2, "ramp": 0.08}
        return cls._published(**terms, latent=100, augment="auto", flip=True, learning_rate=3e-3, generator_rate=3e-4)


class TriangleGANStage(ConditionalStage):
    def __init__(self, run: Run, method: TriangleGAN) -> None:
        super().__init__(run, method)
        self.method = method
        self.players["second_discriminator"] = self.second = LabelDiscriminator(self.scale, self.hidden, self.classes)

    def first_loss(self, now: Round) -> Tensor:
        labeled, passing, guessed, generated = self.judge_pairs(now.labeled, *now.halves(), now.generated.detach())
        return self.real_term(labeled, passing) + fake_loss(generated) + fake_loss(guessed)

    def discriminator_updates(self, now: Round) -> Iterator[Update]:
        yield Update(self.first_loss(now), "discriminator")
        generated, guessed = self.judge_pairs(now.generated.detach(), now.guessed, by=self.second)
        yield Update(real_loss(generated) + fake_loss(guessed), "second_discriminator")

    def generator_loss(self, now: Round) -> Tensor:
        (first,), (second,) = self.judge_pairs(now.generated), self.judge_pairs(now.generated, by=self.second)
        return real_loss(first) + fake_loss(second)

    def own_terms(self, now: Round, scores: Tensor) -> Tensor:
        with torch.no_grad():
            first, second = (judge.of_every_class(now.batch.unlabeled) for judge in (self.discriminator, self.second))
        return self.method.adversarial_weight * (labeling_loss(scores, first) + labeling_loss(scores, second))
