"""`auto` on a given graph: three ways to use the edges."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.preprocessing import normalize
from torch import Tensor

from semisup.auto.contest import Entrant
from semisup.auto.judging import sharpness_for
from semisup.auto.pool import Pool, are_embeddings, ramp, standardized
from semisup.data.rows import Rows, evenly
from semisup.data.tables import WIDE
from semisup.graphs.graph import Graph
from semisup.graphs.operators import mean_weight
from semisup.graphs.propagation import damped_poisson, seeds_of
from semisup.graphs.space import Space
from semisup.learners.hops import NeighborClasses, SmoothedLinear, Smoothing, class_counts
from semisup.learners.linear import linear_scores, logistic_steps
from semisup.learners.on_graphs import KnownGraph, KnownNodes

_DIMENSIONS = 256
_MOST_SELF_TRAINED = 10_000
_CLEARLY_ALIKE = 0.2
_ROUNDS = 3
_FEW_NEIGHBORS = 5
_FIRST_PENALTY, _PENALTY = 3e-3, 1e-3
_LABELED_WEIGHT = 0.5
_SPREAD_WEIGHT = 0.3
_EM_STEPS, _PRIOR_EDGES = 10, 10
_OWN_CONFIDENCE = 0.8


class EdgeLearner:
    def __init__(self, pool: Pool, alone: Tensor) -> None:
        """`alone` are every node's scores by its own features."""
        self.pool, rows = pool, pool.rows
        assert rows.nodes is not None
        adjacency, space = rows.nodes.adjacency, _space(rows)
        self.graph, self.known = Graph(adjacency), KnownGraph.of(adjacency)
        self.likeness = self._likeness(alone)
        points = space(rows, torch.arange(len(rows)))
        last_hop = max(0.0, 1 - _FEW_NEIGHBORS * len(rows) / max(1, adjacency.nnz))
        self.smoothing = Smoothing(space, points.mean(0), mean_weight(adjacency), last_hop)
        self.smoothed = self.smoothing(points, adjacency)

    @property
    def neighbors_are_alike(self) -> bool:
        return self.likeness > _CLEARLY_ALIKE

    def entrants(self, known: Tensor, own: Entrant) -> list[Entrant]:
        """From the pool's classes, or -1, and a model of the features. Only the first suits neighbours that differ."""
        index, likeness = self.pool.index, self.likeness
        targets = torch.full((len(self.graph),), -1).index_copy_(0, index, known)
        seeds = seeds_of(targets, self.pool.classes)
        spread = self._spread(seeds)
        weights = self._self_train(seeds, spread)
        return [
            self._by_neighbor_classes(seeds, own),
            Entrant(
                "self-training on features smoothed over the edges",
                SmoothedLinear(self.smoothing, weights),
                linear_scores(self.smoothed[index], weights),
                leaning=-4 + 8 * ramp(likeness, 0.0, _CLEARLY_ALIKE),
            ),
            Entrant(
                "Poisson learning along the edges",
                KnownNodes(self.known, spread.softmax(-1), abstains=True),
                spread[index].log_softmax(-1),
                leaning=-3.0,
            ),
        ]

    def _by_neighbor_classes(self, seeds: Tensor, own: Entrant) -> Entrant:
        """Naive Bayes on the neighbours' guessed classes, fitted by EM. Edges that say nothing change nothing."""
        index, weight, labeled = self.pool.index, self.smoothing.usual_weight, seeds.any(1, keepdim=True)
        scores = own.pool[index.argsort()] if len(index) == len(seeds) else own.predictor.scores(self.pool.rows)
        sharpness = sharpness_for(own.pool[-_MOST_SELF_TRAINED:], _OWN_CONFIDENCE)
        counts = class_counts(scores, self.graph.adjacency, weight)
        usual = F.normalize(counts.sum(0) + 1, p=1, dim=0)[:, None]
        evidence = torch.zeros(len(usual), len(usual))
        for _ in range(_EM_STEPS):
            met = counts.T @ seeds.where(labeled, (sharpness * scores + counts @ evidence).softmax(-1))
            evidence = (F.normalize(met + _PRIOR_EDGES * len(usual) * usual, p=1, dim=0) / usual).log()
        return Entrant(
            "added to those: what the classes of a node's neighbours say of its own",
            NeighborClasses(own.predictor, evidence, weight),
            counts[index] @ evidence,
            leaning=-3 + 5 * ramp(abs(self.likeness), 0.005, 0.03),
            adds=True,
        )

    def _likeness(self, scores: Tensor) -> float:
        """The correlation of the features' guesses between neighbours. It is below 0 where they tend to differ."""
        guesses, degrees = scores.softmax(-1), self.graph.degrees + 1e-20
        guesses = guesses - (guesses * degrees).sum(0) / degrees.sum()
        return float((guesses * self.graph.sum(guesses)).sum() / ((guesses.square() * degrees).sum() + 1e-20))

    def _spread(self, seeds: Tensor) -> Tensor:
        """Damped Poisson learning. Nodes near a label are not much surer than the rest."""
        potential = damped_poisson(self.graph, seeds, alpha=0.95)
        potential = potential - potential.mean(1, keepdim=True)
        size = potential.norm(dim=1, keepdim=True)
        return standardized(potential / (size + size.median() + 1e-30))

    def _self_train(self, seeds: Tensor, spread: Tensor) -> Tensor:
        labeled = seeds.any(1)
        index = torch.cat([labeled.nonzero()[:, 0], evenly((~labeled).nonzero()[:, 0], _MOST_SELF_TRAINED)])
        points, seeds, spread, labeled = self.smoothed[index], seeds[index], spread[index], labeled[index]
        importance = 1 + labeled * _LABELED_WEIGHT * len(index) / labeled.sum()
        weights = _logistic(points[labeled], seeds[labeled], _FIRST_PENALTY)
        for _ in range(_ROUNDS):
            guesses = (standardized(linear_scores(points, weights)) + _SPREAD_WEIGHT * spread).softmax(-1)
            weights = _logistic(points, seeds.where(labeled[:, None], guesses), _PENALTY, importance)
        return weights


def _space(rows: Rows) -> Space:
    """In word counts, common words are played down, as TF-IDF would."""
    everyone = torch.arange(len(rows))
    if rows.form != "sparse" or rows.width < WIDE:
        return Space.fit(rows, everyone, _DIMENSIONS, unit_length=rows.form != "sparse" and are_embeddings(rows))
    unit = normalize(rows.values)
    squares = (unit * unit).mean(axis=0)
    factors = ((squares + 0.1 * squares.mean() + 1e-30) ** -0.25).astype(np.float32)
    axes = Space.fit(Rows(normalize((unit * factors).tocsr()), "sparse"), everyone, _DIMENSIONS).axes
    axes = torch.eye(rows.width) if axes is None else axes
    return Space(torch.zeros(axes.shape[1]), torch.from_numpy(factors)[:, None] * axes, unit_length=True)


def _logistic(points: Tensor, targets: Tensor, penalty: float, importance: Tensor | None = None) -> Tensor:
    """The penalty follows the points' spread, so that it means the same on any scale."""
    scale = float(points.var(0, correction=0).sum().sqrt()) or 1.0
    importance = torch.ones(len(points)) if importance is None else importance
    weights = logistic_steps(points / scale, targets, importance, penalty, 20)
    weights[:-1] /= scale
    return weights
