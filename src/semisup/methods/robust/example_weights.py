from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.data.rows import evenly
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import NetworkStage, Update
from semisup.graphs.propagation import conjugate_gradient
from semisup.losses.targets import confident, masked_cross_entropy
from semisup.methods.hybrid.fixmatch import Thresholded
from semisup.networks.modes import evaluating
from semisup.networks.predictor import Predictor

_FOLDS, _MOST_ROWS, _SOLVER_STEPS = 5, 256, 30


@documented
@dataclass(kw_only=True)
class ExampleWeights(Thresholded):
    """FixMatch with a weight for each unlabelled row, which rises if that row's gradient helps on held-out labels.

        loss           = CE(y, p(x)) + weight * mean over u of w_u * FixMatch's term
        d held / d w_u = -g_held · (H + damping)⁻¹ g_u

    g are gradients and H is the Hessian, all of the last layer only. Weights start at 1, stay between 0 and 2, and take
    Adam steps when their rows are drawn.

    Departures: the paper has 1,000 further labels for this. Here a fifth of the labels is held out, and joins the
    others after `until`, when the weights stop changing. H is that of the labelled rows.
    """

    name = "example-weights"
    family = "robust"
    citation = "Ren, Yeh and Schwing (2020), Not All Unlabeled Data are Equal"

    weight_rate: float = setting(0.2, "Adam's rate for the rows' weights.", low=0)
    damping: float = setting(0.01, "Added to the Hessian, which is singular.", above=0)
    until: float = setting(0.6, "The share of the run in which the weights are learnt.", low=0, high=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, ExampleWeightsStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls.with_published_recipe(threshold=0.95, weight_rate=0.01, until=1.0)


def errors_of(scores: Tensor, targets: Tensor) -> Tensor:
    """A row's gradient in the last layer is the outer product of its features and these."""
    return scores.softmax(-1) - F.one_hot(targets, scores.shape[1])


def against_hessian(gradient: Tensor, features: Tensor, probabilities: Tensor, damping: float) -> Tensor:
    """(H + damping)⁻¹ gradient, without forming H."""

    def hessian(direction: Tensor) -> Tensor:
        moved = probabilities * (features @ direction.view_as(gradient))
        curved = features.T @ (moved - probabilities * moved.sum(1, keepdim=True)) / len(features)
        return curved.view_as(direction) + damping * direction

    return conjugate_gradient(hessian, gradient.reshape(-1, 1), _SOLVER_STEPS).view_as(gradient)


class ExampleWeightsStage(NetworkStage):
    rounds = 20
    learning: Tensor
    direction: Tensor
    table: Tensor
    """For each row: its weight, and Adam's two moments and count."""

    def __init__(self, run: Run, method: ExampleWeights) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, labeled = method, self.labeled
        folds = self.data.folds(_FOLDS, run.seed, len(labeled))
        self.held = labeled[folds[0][:_MOST_ROWS]] if folds else labeled
        self.kept = labeled[~torch.isin(labeled, self.held)] if folds else labeled
        self.register_buffer("learning", torch.tensor(True))
        self.register_buffer("direction", torch.zeros(self.feature_width() + 1, self.data.task.outputs))
        self.register_buffer("table", F.pad(torch.ones(len(self.data.rows), 1), (0, 3)))

    def draw(self, sampler: Sampler) -> Batch:
        self.labeled = self.kept if self.learning else self.data.labeled
        return super().draw(sampler)

    @torch.no_grad()
    def start_round(self, index: int) -> None:
        self.learning.fill_(index < self.method.until * self.rounds)
        if self.learning:
            (scores, features), trained = self.read(self.held), self.read(evenly(self.kept, _MOST_ROWS))
            gradient = features.T @ errors_of(scores, self.data.targets[self.held].to(scores.device)) / len(scores)
            self.direction.copy_(against_hessian(gradient, trained[1], trained[0].softmax(-1), self.method.damping))

    def round_growth(self, growth: float) -> float:
        return 1.0

    def read(self, index: Tensor) -> tuple[Tensor, Tensor]:
        with evaluating(self.net):
            scores, features = self.net.scores_and_features(self.data.rows[index])
        return scores, F.pad(features, (0, 1), value=1.0)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, count = self.method, len(batch.labeled)
        guess, mask = confident(self.guess(self.augment.weak(batch.unlabeled)), method.threshold)
        views = torch.cat([self.augment.weak(batch.labeled), self.augment.strong(batch.unlabeled)])
        scores, features = self.net.scores_and_features(views)
        if self.learning:
            self.reweigh(batch.unlabeled_index, features[count:], mask[:, None] * errors_of(scores[count:], guess))
        weights = self.table[sent(batch.unlabeled_index, mask.device), 0]
        consistency = masked_cross_entropy(scores[count:], guess, weights * mask)
        loss = F.cross_entropy(scores[:count], batch.targets) + method.weight * consistency
        yield Update(loss, consistency=consistency, mask_rate=mask.mean(), mean_weight=weights.mean())

    @torch.no_grad()
    def reweigh(self, index: Tensor, features: Tensor, errors: Tensor) -> None:
        slopes = -(F.pad(features, (0, 1), value=1.0) @ self.direction * errors).sum(1, keepdim=True)
        rows, slopes = self.run.processes.mean_by_row(index, slopes)
        (weights, first, second, count), slopes = self.table[rows].T, slopes[:, 0]
        first, second, count = first.lerp(slopes, 0.1), second.lerp(slopes.square(), 0.001), count + 1
        step = first / (1 - 0.9**count) / ((second / (1 - 0.999**count)).sqrt() + 1e-8)
        self.table[rows] = torch.stack(
            [(weights - self.method.weight_rate * step).clamp(0, 2), first, second, count], 1
        )
