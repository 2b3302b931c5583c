"""Semi-supervised learning on embeddings, whose classes tend to be round clusters."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.auto.pool import Guess, Pool, ramp, standardized
from semisup.auto.wrong_labels import far_from_their_class, likely_shares
from semisup.data.rows import evenly
from semisup.graphs.graph import Graph
from semisup.graphs.propagation import damped_poisson, seeds_of
from semisup.graphs.space import Space
from semisup.learners.blend import Blend
from semisup.learners.linear import fold_projection, linear_scores, logistic_steps
from semisup.learners.neighbors import NeighborPredictor
from semisup.losses.targets import bias_for_shares, surest_per_class
from semisup.networks.predictor import Predictor

_DIMENSIONS = 128
_NEIGHBORS = 12
_ROUNDS = 8
_PENALTY = 2e-5
_LABELED_WEIGHT = 0.15
_ANCHOR = 0.15


class ClusterLearner:
    """Poisson learning gives a start, and a logistic regression on graph-smoothed features trains itself from there."""

    description = "Poisson learning on a nearest-neighbour graph, then self-training on features smoothed over it"

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.space = Space.fit(pool.rows, pool.index, _DIMENSIONS, unit_length=True)
        self.points = self.space(pool.rows, pool.index)
        self.graph = Graph.of_neighbors(self.points, _NEIGHBORS, falloff=1.0)
        smoothed = self.graph.smooth(self.points - self.points.mean(0), 2)
        self.smoothed = smoothed / (smoothed.square().sum(1).mean().sqrt() + 1e-12)

    def guess(self, targets: Tensor, alone: Tensor) -> Guess:
        known = (targets >= 0).nonzero()[:, 0]
        wrong = known[far_from_their_class(self.smoothed[known], targets[known], self.pool.classes)]
        seeds = seeds_of(targets.index_fill(0, wrong, -1), self.pool.classes)
        label_shares, linear = seeds.sum(0) / seeds.sum(), self._linear_start(seeds)
        if self.pool.given_counts is not None:
            label_shares = likely_shares(self.pool.given_counts)
        elif len(wrong):
            label_shares = likely_shares(targets[known].bincount())
        shares = label_shares if self.pool.prior is None else self.pool.prior
        scores = self._self_train(seeds, (linear + standardized(damped_poisson(self.graph, seeds, 0.99))) / 2, shares)
        if self.pool.prior is None:
            # Holding the classes to the labels' shares is worth points where those are right, and ruinous where
            # they are not. Wrong shares force boundaries through clusters, and a free run strays far from them.
            free = self._self_train(seeds, linear, None)
            strain = (self.graph.cut(scores.argmax(1)) + 1e-3) / (self.graph.cut(free.argmax(1)) + 1e-3)
            strayed = float((self._shares(free) - label_shares).abs().sum() / 2)
            scores = torch.lerp(scores, free, max(ramp(strain, 1.04, 1.12), ramp(strayed, 0.11, 0.16)))
        # Where even smoothed classes cut many edges, the clusters are about something else than the labels.
        leaning = 4 - 8 * ramp((self._roughness(scores) + self._roughness(alone)) / 2, 0.33, 0.58)
        return Guess(scores, self.graph, leaning, expected_accuracy=0.985 - 1.15 * self.graph.cut(scores.argmax(1)))

    def predictor(self, guess: Guess) -> Predictor:
        """A new row has no smoothed features: its neighbours vote, beside a linear model of the guesses."""
        probabilities = guess.scores.softmax(-1)
        linear = logistic_steps(self.points, probabilities, torch.ones(len(self.points)), _PENALTY, 40)
        neighbors = NeighborPredictor(self.space, self.points, probabilities, _NEIGHBORS, self.graph.reach)
        # The space's axes may not be saved, so they are folded into the weights, with the rows' mean length.
        lengths = replace(self.space, unit_length=False)(self.pool.rows, evenly(self.pool.index, 2000)).norm(dim=1)
        linear[:-1] /= lengths.mean() + 1e-12
        return Blend([neighbors, fold_projection(linear, self.space)], [0.75, 0.25], torch.zeros(self.pool.classes))

    def _linear_start(self, seeds: Tensor) -> Tensor:
        labeled = seeds.any(1)
        weights = logistic_steps(self.smoothed[labeled], seeds[labeled], torch.ones(int(labeled.sum())), 3e-3, 40)
        return standardized(linear_scores(self.smoothed, weights))

    def _self_train(self, seeds: Tensor, start: Tensor, shares: Tensor | None) -> Tensor:
        """Without `shares`, each round takes the classes' present shares as their prior."""
        labeled, scores, weights = seeds.any(1), start, None
        for share in torch.linspace(0.3, 1.0, _ROUNDS).tolist():
            scores = scores + (scores.softmax(-1).mean(0).log() if shares is None else bias_for_shares(scores, shares))
            probabilities = self.graph.smooth(seeds.where(labeled[:, None], scores.softmax(-1)), 1, keep=0.5)
            chosen = surest_per_class(probabilities, share) | labeled
            guess = seeds.argmax(1).where(labeled, probabilities.argmax(1))[chosen]
            importance = torch.ones(len(guess)) if shares is None else (shares / guess.bincount())[guess]
            importance[labeled[chosen]] += _LABELED_WEIGHT * importance.sum() / labeled.sum()
            targets = F.one_hot(guess, self.pool.classes).float()
            weights = logistic_steps(self.smoothed[chosen], targets, importance, _PENALTY, 10, weights)
            scores = linear_scores(self.smoothed, weights) + _ANCHOR * start
        return scores

    def _shares(self, scores: Tensor) -> Tensor:
        return scores.argmax(1).bincount(minlength=self.pool.classes) / len(scores)

    def _roughness(self, scores: Tensor) -> float:
        """The cut, as a share of what it would be if the classes were dealt out at random."""
        by_chance = 1 - float(self._shares(scores).square().sum())
        return (self.graph.cut(scores.argmax(1)) + 1e-3) / (by_chance + 1e-3)
