from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.stage import Update
from semisup.losses.adversarial import fake_loss, labeling_loss, real_loss
from semisup.losses.targets import entropy
from semisup.methods.gan.conditional import ConditionalGAN, ConditionalStage, Round
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class TripleGAN(ConditionalGAN):
    """A classifier and a generator both make pairs of a row and a class, and one discriminator judges them all.

        discriminator : -log d(real pairs) - (log(1 - d(u, guess)) + log(1 - d(G(y, z), y))) / 2
        generator     : -log d(G(y, z), y) / 2
        classifier    : CE(y, p(x)) + generated_weight * CE(y, p(G(y, z)))
                        + ramp * (adversarial_weight * -Σ p(k | u) log d(u, k) + R)
        R             = weight * MSE(p(u), p(weak u)) + entropy_weight * H(p(u)) + balance_weight * CE(p(y), mean p(u))

    As in the authors' code, the real pairs include other unlabelled rows with guessed classes.

    Departures: R has both the authors' MNIST terms and their CIFAR-10 one, whose target here has no gradient. The
    adversarial term sums over the classes, as the paper does, where the code keeps the likeliest. The ramp takes the
    place of training the classifier first.
    """

    name = "triple-gan"
    citation = "Li et al. (2017), Triple Generative Adversarial Nets"

    adversarial_weight: float = setting(0.1, "The weight of the classifier's adversarial term.", low=0)
    entropy_weight: float = setting(0.1, "The weight of the entropy on unlabelled rows.", low=0)
    balance_weight: float = setting(0.1, "The weight that keeps the mean prediction at the classes' shares.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, TripleGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `batch_size=100`."""
        terms = {"weight": 0, "adversarial_weight": 0.5, "entropy_weight": 0.3, "balance_weight": 1e-3}
        return cls._published(
            **terms,
            generated_from=0.3,
            labeled_share=1 / 401,
            ramp=0.03,
            latent=100,
            learning_rate=1e-3,
            generator_rate=1e-3,
        )


class TripleGANStage(ConditionalStage):
    def __init__(self, run: Run, method: TripleGAN) -> None:
        super().__init__(run, method)
        self.method = method

    def discriminator_updates(self, now: Round) -> Iterator[Update]:
        labeled, passing, guessed, generated = self.judge_pairs(now.labeled, *now.halves(), now.generated.detach())
        fakes = (fake_loss(guessed) + fake_loss(generated)) / 2
        yield Update(self.real_term(labeled, passing) + fakes, "discriminator")

    def generator_loss(self, now: Round) -> Tensor:
        return real_loss(*self.judge_pairs(now.generated)) / 2

    def own_terms(self, now: Round, scores: Tensor) -> Tensor:
        with torch.no_grad():
            judged = self.discriminator.of_every_class(now.batch.unlabeled)
        method, balance = self.method, F.cross_entropy(scores.log_softmax(-1).logsumexp(0), self.shares)
        regular = method.entropy_weight * entropy(scores) + method.balance_weight * balance
        return method.adversarial_weight * labeling_loss(scores, judged) + regular
