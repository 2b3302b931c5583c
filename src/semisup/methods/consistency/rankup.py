from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.data.rows import evenly
from semisup.data.tasks import REGRESS
from semisup.engine.run import CLEAN_ROWS, Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import linear_ramp
from semisup.methods.method import RampedMethod
from semisup.networks.modes import evaluating, held_statistics
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class RankUp(RampedMethod):
    """Regression borrows FixMatch, through a second head that tells which of two rows has the larger number.

        P(y_i > y_j) = sigmoid(r(x_i) - r(x_j))
        ranking      = BCE on labelled pairs + BCE of strong unlabelled pairs towards their weak ones' sure order
        loss         = MSE(y, f(x)) + ranking_weight * ranking + weight * ramp * MSE(aligned f(u), f(u))

    Pairs are formed within a batch, and labelled ties get 0.5. Alignment gives each unlabelled row the labels'
    quantile for its rank among the predictions. It presumes that the labels are a random sample; if they are not,
    set `weight` to 0.

    Departures: squared errors, where the paper has absolute ones. Ranks come from a sample of the unlabelled rows.
    """

    name = "rankup"
    family = "consistency"
    citation = (
        "Huang, Fu and Tsao (2024), RankUp: Boosting Semi-Supervised Regression with an Auxiliary Ranking Classifier"
    )
    tasks = (REGRESS,)

    weight: float = setting(0.3, "The weight of the aligned targets.", low=0)
    ramp: float = 0.4
    ranking_weight: float = setting(0.2, "The weight of the ranking head's loss.", low=0)
    threshold: float = setting(0.95, "The confidence that a pair's order needs to be trained on.", low=0)
    unlabeled_ratio: int = 2

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, RankUpStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For UTKFace, with `network="wrn-28-2"` and `batch_size=32`."""
        return cls(weight=1.0, unlabeled_ratio=7, optimizer="sgd", learning_rate=0.01, schedule="partial-cosine")


def pair_logits(ranks: Tensor) -> Tensor:
    """From (N, 1): the log-odds that row i lies above row j."""
    return ranks - ranks.T


def aligned(predictions: Tensor, sample: Tensor, labels: Tensor) -> Tensor:
    """The quantile of the sorted `labels` at each prediction's rank in the sorted `sample`."""
    ranks = torch.searchsorted(sample, predictions.contiguous()).clamp(max=len(sample) - 1)
    position = ranks * (len(labels) - 1) / max(1, len(sample) - 1)
    return torch.lerp(labels[position.floor().long()], labels[position.ceil().long()], position.frac())


class RankUpStage(NetworkStage):
    rounds = 20
    sample: Tensor
    labels: Tensor

    def __init__(self, run: Run, method: RankUp) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, self.sampled = method, evenly(self.unlabeled, CLEAN_ROWS)
        self.heads["rank"] = self.rank = nn.Linear(self.feature_width(), 1, bias=False)
        self.register_buffer("labels", self.data.targets[self.labeled].sort().values, persistent=False)
        self.register_buffer("sample", torch.zeros(len(self.sampled)))

    @torch.no_grad()
    def start_round(self, index: int) -> None:
        with evaluating(self.net):
            predictions = torch.cat([self.net(self.data.rows[part]) for part in self.sampled.split(128)])
        self.sample.copy_(predictions[:, 0].sort().values)

    def round_growth(self, growth: float) -> float:
        return 1.0

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, sizes = self.method, [len(batch.labeled), len(batch.unlabeled)]
        with torch.no_grad(), held_statistics(self.net):
            guesses, features = self.net.scores_and_features(self.augment.weak(batch.unlabeled))
            order = pair_logits(self.rank(features)).sigmoid()
        views = torch.cat([self.augment.weak(batch.labeled), self.augment.strong(batch.unlabeled)])
        numbers, features = self.net.scores_and_features(views)
        (labeled, unlabeled), ranks = numbers.split(sizes), self.rank(features).split(sizes)

        true_order = (1 + pair_logits(batch.targets[:, None]).sign()) / 2
        mask = (torch.maximum(order, 1 - order) >= method.threshold).float()
        ranking = F.binary_cross_entropy_with_logits(pair_logits(ranks[0]), true_order)
        ranking = ranking + F.binary_cross_entropy_with_logits(pair_logits(ranks[1]), order.round(), mask)
        alignment = F.mse_loss(unlabeled, aligned(guesses, self.sample, self.labels))
        loss = self.data.task.loss(labeled, batch.targets) + method.ranking_weight * ranking
        yield Update(loss + method.weight * linear_ramp(progress, method.ramp) * alignment, ranking=ranking)
