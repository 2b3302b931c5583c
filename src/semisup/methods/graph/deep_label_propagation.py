import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.views import View
from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import NetworkStage, Update
from semisup.graphs.graph import Graph
from semisup.graphs.neighbors import nearest_others
from semisup.graphs.propagation import seeds_of, spread
from semisup.losses.targets import masked_cross_entropy
from semisup.methods.method import NeuralMethod
from semisup.methods.supervised import SupervisedStage
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class DeepLabelPropagation(NeuralMethod):
    """Spread the labels over a graph of the network's own features, train on the result, and repeat.

        A_ij = max(v_i · v_j, 0)³ for nearest neighbours,  Z = (I - alpha S)⁻¹ Y,  guess = argmax Z
        loss = mean of certainty * balance * CE(guess, p(x))
        certainty = 1 - H(Z_i) / log K, over its largest value;  balance = (n / K) / the size of the guessed class

    It first trains on the labels alone.

    Departures: a round is a share of the run, not an epoch, and takes a new sample of at most `most_rows` unlabelled
    rows. By default half of the rows get the strong view, and it predicts with the average of the weights.
    """

    name = "deep-label-propagation"
    family = "graph"
    citation = "Iscen et al. (2019), Label Propagation for Deep Semi-supervised Learning"

    neighbors: int = setting(50, "The nearest rows that each row is linked to, but at most a tenth of all.", low=1)
    alpha: float = setting(0.99, "The weight of the graph against the given labels.", above=0, high=0.9999)
    solver_steps: int = setting(20, "The steps of conjugate gradient.", low=1)
    rounds: int = setting(8, "How often the labels are spread.", low=1)
    most_rows: int = setting(10_000, "The most unlabelled rows in a round's graph.", low=1)
    supervised_share: float = setting(0.15, "The share of the steps on the labels alone.", above=0, high=0.9)
    unlabeled_ratio: int = setting(3, "Unlabelled rows per labelled row in a step.", low=1)
    view: View = setting("mixed", "The view of every row; 'mixed' is half strong.")

    def run(self, run: Run) -> Predictor:
        first = SupervisedStage(run, self)
        run.fit("labels alone", first, self.supervised_share)
        return run.fit(self.name, PropagationStage(run, self, first.trained_network()), 1 - self.supervised_share)

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=50` and `steps=190_000`."""
        recipe = {"optimizer": "sgd", "learning_rate": 0.05, "weight_decay": 2e-4, "schedule": "cosine", "warmup": 0}
        return cls(rounds=180, most_rows=50_000, unlabeled_ratio=1, view="weak", flip=True, average_span=0).set_params(
            **recipe
        )


class PropagationStage(NetworkStage):
    pool: Tensor
    guesses: Tensor
    weights: Tensor

    def __init__(self, run: Run, method: DeepLabelPropagation, net: Network) -> None:
        super().__init__(run, method, method.unlabeled_ratio, net)
        self.method, self.rounds = method, method.rounds
        self.register_buffer("pool", self.unlabeled[: method.most_rows].clone())
        self.register_buffer("guesses", torch.zeros(len(run.data.rows), dtype=torch.long))
        self.register_buffer("weights", torch.zeros(len(run.data.rows)))

    def start_round(self, index: int) -> None:
        self.pool.copy_(self.unlabeled[torch.randperm(len(self.unlabeled))[: len(self.pool)]])
        rows = torch.cat([self.labeled, self.pool.cpu()]).unique()
        targets, method = self.data.targets[rows], self.method
        seeds = seeds_of(targets, self.data.task.outputs)
        graph = similarity_graph(self.unit_features(rows), min(method.neighbors, 1 + len(rows) // 10))
        spread_labels = spread(graph, seeds / seeds.sum(0), method.alpha, method.solver_steps)
        guesses, weights = self.run.processes.from_first(weighted_guesses(spread_labels, targets))
        self.guesses[rows], self.weights[rows] = guesses.to(self.guesses.device), weights.to(self.weights.device)

    def round_growth(self, growth: float) -> float:
        return min(growth, max(1, self.method.most_rows / len(self.pool)))

    @torch.no_grad()
    def unit_features(self, rows: Tensor) -> Tensor:
        predictor = self.run.predictor(self.average.snapshot())
        parts = rows.split(predictor.batch_rows(self.data.rows))
        return F.normalize(torch.cat([predictor.network.features(self.data.rows[part]).cpu() for part in parts]))

    def draw(self, sampler: Sampler) -> Batch:
        labeled = sampler.draw("labeled", self.labeled, self.run.batch_size)
        return self.batch_of(labeled, sampler.draw("pool", self.pool.cpu(), self.unlabeled_ratio * self.run.batch_size))

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        index = sent(torch.cat([batch.labeled_index, batch.unlabeled_index]), self.guesses.device)
        scores = self.net(self.augment(self.method.view, torch.cat([batch.labeled, batch.unlabeled])))
        yield Update(masked_cross_entropy(scores, self.guesses[index], self.weights[index]))


def similarity_graph(unit_features: Tensor, count: int) -> Graph:
    distances, positions = nearest_others(unit_features, count)
    return Graph.of_lists(positions, (1 - distances / 2).clamp(min=0) ** 3)


def weighted_guesses(spread_labels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's class and its weight. A labelled row keeps its label, with full certainty."""
    classes, shares = spread_labels.shape[1], F.normalize(spread_labels.clamp(min=0) + 1e-30, p=1, eps=0)
    certainty = (1 - torch.special.entr(shares).sum(1) / math.log(classes)).clamp(min=0)
    certainty = torch.where(targets >= 0, 1, certainty / certainty.max().clamp(min=1e-12))
    guesses = targets.where(targets >= 0, shares.argmax(1))
    return guesses, certainty * len(guesses) / classes / guesses.bincount()[guesses]
