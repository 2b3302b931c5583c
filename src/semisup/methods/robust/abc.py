from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.targets import confident, masked_cross_entropy
from semisup.methods.hybrid.fixmatch import FixMatchStage, Thresholded
from semisup.networks.average import Followed
from semisup.networks.heads import HeadsPredictor
from semisup.networks.modes import held_statistics
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class ABC(Thresholded):
    """FixMatch learns the features from all rows, and a second head learns from a balanced draw of them, and predicts.

        keep(k) = the fewest labels of any class / the labels of class k
        loss    = FixMatch's + balanced_weight * FixMatch's on the second head, with rows of class k kept by that chance

    An unlabelled row's class is the second head's own guess, which is also its soft target. Its chance falls from 1 to
    keep(k) over the run.

    Departures: rows are weighed by their chances and not drawn, which is the same on average and steadier in a short
    run. The weights are scaled to a mean of 1 on the labels.
    """

    name = "abc"
    family = "robust"
    citation = (
        "Lee, Shin and Kim (2021), ABC: Auxiliary Balanced Classifier for Class-imbalanced Semi-supervised Learning"
    )

    balanced_weight: float = setting(1.0, "The weight of the second head's loss.", above=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, ABCStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For long-tailed CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=250_000`."""
        return cls.with_published_recipe(threshold=0.95, unlabeled_ratio=1, optimizer="adamw", learning_rate=2e-3)


class ABCStage(FixMatchStage):
    supports_cuda_graph = True

    keep: Tensor

    def __init__(self, run: Run, method: ABC) -> None:
        super().__init__(run, method)
        counts = run.data.label_counts()
        self.register_buffer("keep", counts.min() / counts, persistent=False)
        self.balanced_weight, self.mean_keep = method.balanced_weight, float(counts.min() / counts.float().mean())
        self.heads["balanced"] = self.balanced = nn.Linear(self.feature_width(), len(counts))
        self.balanced_average = Followed(self.balanced, method.average_span)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, sizes = self.method, [len(batch.labeled), len(batch.unlabeled)]
        with torch.no_grad(), held_statistics(self.net):
            scores, features = self.net.scores_and_features(self.augment.weak(batch.unlabeled))
            guess, mask = self.pseudo_labels(scores.softmax(-1), batch, progress)
            soft = self.balanced(features).softmax(-1)
        views = torch.cat([self.augment.weak(batch.labeled), self.augment.strong(batch.unlabeled)])
        scores, features = self.net.scores_and_features(views)
        labeled, strong = scores.split(sizes)
        loss = F.cross_entropy(labeled, batch.targets) + method.weight * masked_cross_entropy(strong, guess, mask)

        labeled, strong = self.balanced(features).split(sizes)
        own_guess, sure = confident(soft, method.threshold)
        chances = 1 + progress * (self.keep[own_guess] - 1)
        known = masked_cross_entropy(labeled, batch.targets, self.keep[batch.targets] / self.mean_keep)
        unknown = masked_cross_entropy(strong, soft, sure * chances / (1 + progress * (self.mean_keep - 1)))
        balanced = known + method.weight * unknown
        yield Update(loss + self.balanced_weight * balanced, balanced=balanced, mask_rate=mask.mean())

    def predictor(self) -> Predictor:
        return HeadsPredictor.of(self.run.predictor(self.average.snapshot()), [self.balanced_average.module])
