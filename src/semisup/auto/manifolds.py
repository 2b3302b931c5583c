"""Semi-supervised learning on tables, whose columns need weighing and whose classes take any shape."""

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.auto.pool import Guess, Pool, ramp
from semisup.graphs.graph import Graph
from semisup.graphs.propagation import seeds_of, solve_laplacian
from semisup.graphs.space import Space
from semisup.learners.neighbors import NeighborPredictor
from semisup.losses.targets import bias_for_shares, surest_per_class
from semisup.networks.predictor import Predictor

_DIMENSIONS = 100
_NEIGHBORS = 10
_SHRINKAGES = (0.3, 0.1, 0.1)
_LARGEST_SCORE = 3.0


class ManifoldLearner:
    """Each round learns a metric from the surer rows, links neighbours by it, and spreads labels and guesses."""

    description = "label spreading on a nearest-neighbour graph, in a metric learnt by self-training"

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.space = Space.fit(pool.rows, pool.index, _DIMENSIONS)
        if pool.rows.form == "columns" and self.space.axes is None:
            self.space.limit = _LARGEST_SCORE
        self.points = self.space(pool.rows, pool.index)

    def guess(self, targets: Tensor, alone: Tensor) -> Guess:
        seeds, labeled = seeds_of(targets, self.pool.classes), targets >= 0
        classes, chosen, total = targets, labeled, torch.zeros_like(seeds)
        for shrinkage in _SHRINKAGES:
            metric = class_metric(self.points[chosen], classes[chosen], shrinkage)
            graph = Graph.of_neighbors(self.points @ metric, _NEIGHBORS, falloff=8.0)
            reached = solve_laplacian(graph, seeds, 35, alpha=0.99).clamp(min=0)
            reached *= seeds.sum(0) / reached.sum(0)  # each label has the same say, however well it is connected
            smoothed = graph.smooth(alone.softmax(-1), 8) + 0.2 / self.pool.classes
            scores = (reached + 1e-6 * reached.mean()).log() + smoothed.log()
            if self.pool.prior is not None:
                scores += bias_for_shares(scores, self.pool.prior)
            total += scores.softmax(-1)
            classes = targets.where(labeled, total.argmax(1))
            chosen = labeled | surest_per_class(total, 0.4)
        for _ in range(3):  # a few majority votes settle the rows on the borders
            total = graph.smooth(seeds.where(labeled[:, None], F.normalize(total, p=1)), 3, keep=0.1) ** 1.5
        # Categories split a table into islands of equal rows, which look like clusters and are none.
        leaning = 2 - 5 * ramp(self.pool.rows.category_share(), 0.1, 0.5)
        return Guess((F.normalize(total, p=1) + 1e-9).log(), graph, leaning, metric=metric)

    def predictor(self, guess: Guess) -> Predictor:
        assert guess.metric is not None
        points, probabilities = self.points @ guess.metric, guess.scores.softmax(-1)
        return NeighborPredictor(self.space, points, probabilities, _NEIGHBORS, guess.graph.reach, guess.metric)


def class_metric(points: Tensor, classes: Tensor, shrinkage: float) -> Tensor:
    """The map that makes the spread within classes round, and slightly stretches the directions between them."""
    members = F.one_hot(classes).double()
    means = members.T @ points.double() / members.sum(0).clamp(min=1)[:, None]
    residuals = points - members @ means
    variances, axes = torch.linalg.eigh(residuals.T @ residuals / len(points))
    if variances.mean() < 1e-10:  # one label a class
        return torch.eye(points.shape[1])
    # The covariance is shrunk towards a sphere, the more so the fewer rows there are for each direction.
    shrinkage = max(shrinkage, points.shape[1] / (points.shape[1] + 4 * (len(points) - members.shape[1])))
    whitening = axes / ((1 - shrinkage) * variances + shrinkage * variances.mean()).sqrt()
    centers = (means - means.mean(0)) @ whitening
    between, axes = torch.linalg.eigh(centers.T @ centers)
    return (whitening @ axes * (between.clamp(min=0) / (between.mean() + 1e-12) + 0.1) ** 0.1).float()
