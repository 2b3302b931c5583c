from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.processes import Processes
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.stage import Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import jensen_shannon
from semisup.methods.gan.conditional import Round
from semisup.methods.gan.triple_gan import TripleGAN, TripleGANStage
from semisup.networks.predictor import Predictor

_MEMORY = 0.7


@documented
@dataclass(kw_only=True)
class EnhancedTGAN(TripleGAN):
    """Triple GAN with two classifiers that teach each other, and a generator that matches each class's features.

        generator   : Triple GAN's + matching_weight * mean over k of MSE(mean f(real k), mean f(generated k))
                      + semantic_weight * CE(y, p(G(y, z)))
        classifiers : Triple GAN's for each + agreement_weight * ramp * JS(p1(u), p2(u))

    f is the first classifier's last hidden layer, and the class means are running averages. The first classifier also
    guesses the classes for the discriminator, and makes the predictions.

    This is a reconstruction, made without the authors' code. Class-wise mean feature matching, the semantic term and
    two classifiers that learn together are certain. The Jensen-Shannon divergence, the squared distance, the running
    means and all weights are not confirmed.
    """

    name = "enhanced-tgan"
    citation = (
        "Wu et al. (2019), Enhancing TripleGAN for Semi-Supervised Conditional Instance Synthesis and Classification"
    )

    matching_weight: float = setting(1.0, "The weight of class-wise feature matching.", low=0)
    semantic_weight: float = setting(0.1, "The weight of the generator's cross-entropy.", low=0)
    agreement_weight: float = setting(1.0, "The weight of the divergence between the classifiers.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, EnhancedTGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """Triple GAN's for MNIST. The paper's own values are not confirmed."""
        return super().paper()


class ClassMeans(nn.Module):
    """Each class's running mean of features. Sums and counts fade together, so an absent class keeps its mean."""

    sums: Tensor
    counts: Tensor

    def __init__(self, classes: int, width: int, processes: Processes) -> None:
        super().__init__()
        self.processes = processes
        self.register_buffer("sums", torch.zeros(classes, width))
        self.register_buffer("counts", torch.zeros(classes, 1))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """The means with this batch taken in, through which the gradient flows."""
        members = F.one_hot(labels, len(self.sums)).T.float()
        sums, counts = _MEMORY * self.sums + members @ features, _MEMORY * self.counts + members.sum(1, True)
        self.sums, self.counts = self.processes.mean(sums), self.processes.mean(counts)
        return sums / counts.clamp(min=1e-12)


class EnhancedTGANStage(TripleGANStage):
    method: EnhancedTGAN

    def __init__(self, run: Run, method: EnhancedTGAN) -> None:
        super().__init__(run, method)
        self.heads["second"] = self.second = run.network(method)
        width = self.feature_width()
        self.real_means, self.fake_means = (ClassMeans(self.classes, width, run.processes) for _ in range(2))

    def generator_loss(self, now: Round) -> Tensor:
        count = len(now.batch.targets)
        real, generated = now.guessed[:count], now.generated[:count]
        (_, scores), (real_features, fake_features) = self.glance(real.rows, generated.rows)
        gaps = self.real_means(real_features.detach(), real.labels) - self.fake_means(fake_features, generated.labels)
        matching = (gaps.square() * (self.real_means.counts * self.fake_means.counts > 0)).mean()
        loss = super().generator_loss(now) + self.method.matching_weight * matching
        return loss + self.method.semantic_weight * F.cross_entropy(scores, generated.labels)

    def classifier_updates(self, now: Round) -> Iterator[Update]:
        own = replace(now, guess=self.guess(self.augment.weak(now.batch.unlabeled), self.second))
        losses, scores = zip(self.classifier_loss(now, self.net), self.classifier_loss(own, self.second), strict=True)
        disagreement = jensen_shannon(*scores)
        weight = self.method.agreement_weight * linear_ramp(now.progress, self.method.ramp)
        yield Update(torch.stack(losses).sum() + weight * disagreement, "classifier", disagreement=disagreement)
