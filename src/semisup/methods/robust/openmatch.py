from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.targets import confident, masked_cross_entropy
from semisup.methods.hybrid.fixmatch import Thresholded
from semisup.networks.average import Followed
from semisup.networks.heads import OpenSetPredictor
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class OpenMatch(Thresholded):
    """A yes-or-no head for each class tells rows of the known classes from others, and FixMatch gets only the former.

        heads = -log o_y(x) - min over k ≠ y of log(1 - o_k(x))
                + entropy_weight * mean H(o_k(u')) + agreement_weight * Σ_k 2 (o_k(u') - o_k(u''))²
        loss  = CE(y, p(x)) + heads + weight * FixMatch's term, on the rows with o_guess(u') > 0.5

    u' and u'' are weak views. `novelty` is 1 - o for the predicted class.

    Departures: rows are accepted as they are drawn, not once an epoch, and need FixMatch's confidence too. A head has
    one logit, which is the same as a softmax over two. Half of the labelled rows get the strong view.
    """

    name = "openmatch"
    family = "robust"
    citation = (
        "Saito, Kim and Saenko (2021), OpenMatch: Open-set Consistency Regularization for Semi-supervised Learning"
    )

    weight: float = 1.0
    entropy_weight: float = setting(0.1, "The weight of the heads' entropy on unlabelled rows.", low=0)
    agreement_weight: float = setting(0.5, "The weight of the heads' gap between two views.", low=0)
    start: float = setting(0.1, "The share of the run after which FixMatch's term is on.", low=0, high=1)
    unlabeled_ratio: int = 2

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, OpenMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**19`."""
        return cls.with_published_recipe(threshold=0.0, start=10 / 512, unlabeled_ratio=2)


def one_against_rest(logits: Tensor, targets: Tensor) -> Tensor:
    """Of the other classes' heads, only the most mistaken one learns."""
    own, others = logits.gather(1, targets[:, None])[:, 0], logits.scatter(1, targets[:, None], -torch.inf)
    return (F.softplus(-own) + F.softplus(others.amax(1))).mean()


class OpenMatchStage(NetworkStage):
    def __init__(self, run: Run, method: OpenMatch) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method
        self.heads["detector"] = self.detector = nn.Linear(self.feature_width(), run.data.task.outputs)
        self.detector_average = Followed(self.detector, method.average_span)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, weak = self.method, self.augment.weak
        views = [self.augment("mixed", batch.labeled), weak(batch.unlabeled), weak(batch.unlabeled)]
        views.append(self.augment.strong(batch.unlabeled))
        scores, features = self.net.scores_and_features(torch.cat(views))
        labeled, guessed, _, strong = scores.split([len(view) for view in views])
        known, first, second, _ = self.detector(features).split([len(view) for view in views])

        both = torch.cat([first, second])
        doubt = F.binary_cross_entropy_with_logits(both, both.sigmoid())
        gap = 2 * (first.sigmoid() - second.sigmoid()).square().sum(1).mean()
        heads = one_against_rest(known, batch.targets) + method.entropy_weight * doubt + method.agreement_weight * gap
        guess, sure = confident(guessed.detach().softmax(-1), method.threshold)
        mask = sure * (first.gather(1, guess[:, None])[:, 0] > 0) * (progress >= method.start)
        loss = F.cross_entropy(labeled, batch.targets) + method.weight * masked_cross_entropy(strong, guess, mask)
        yield Update(loss + heads, heads=heads, mask_rate=mask.mean())

    def predictor(self) -> Predictor:
        weight, bias = (part.detach().clone() for part in self.detector_average.module.parameters())
        return OpenSetPredictor(self.run.predictor(self.average.snapshot()), weight, bias)
