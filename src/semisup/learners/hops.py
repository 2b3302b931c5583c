"""Linear models of what lies around a node."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data.rows import Rows
from semisup.graphs.operators import convolution, diffuse, in_units
from semisup.graphs.space import Space
from semisup.graphs.sparse import Sparse
from semisup.learners.linear import linear_scores
from semisup.learners.on_graphs import GraphPredictor
from semisup.networks.predictor import Predictor


@saved("smoothing")
@dataclass
class Smoothing:
    """Personalised PageRank of the nodes' points in `space`."""

    space: Space
    center: Tensor
    usual_weight: float
    last_hop: float = 0.0
    """The weight of one more hop without a restart. It plays a node's own features down, for dense graphs."""
    hops: int = 10
    restart: float = 0.15

    def __call__(self, points: Tensor, adjacency: csr_array) -> Tensor:
        operator = Sparse.of(convolution(in_units(adjacency, self.usual_weight)))
        smoothed = diffuse([operator] * self.hops, points - self.center, self.restart)
        smoothed = smoothed.lerp(operator @ smoothed, self.last_hop)
        return F.normalize(smoothed) if self.space.unit_length else smoothed


@saved("smoothed-linear")
@dataclass
class SmoothedLinear(GraphPredictor):
    smoothing: Smoothing
    weights: Tensor

    def on_graph(self, rows: Rows, adjacency: csr_array) -> Tensor:
        points = self.smoothing.space(rows, torch.arange(len(rows)))
        return linear_scores(self.smoothing(points, adjacency), self.weights)


@saved("neighbor-classes")
@dataclass
class NeighborClasses(GraphPredictor):
    """The evidence from each neighbour's class, as `own` guesses it. It need not be for the same class."""

    own: Predictor
    evidence: Tensor
    """(a neighbour's class, the node's class)."""
    usual_weight: float

    def place(self, placement: Placement) -> None:
        self.own.place(placement)

    def on_graph(self, rows: Rows, adjacency: csr_array) -> Tensor:
        return class_counts(self.own.scores(rows), adjacency, self.usual_weight) @ self.evidence


def class_counts(scores: Tensor, adjacency: csr_array, usual_weight: float) -> Tensor:
    return Sparse.of(in_units(adjacency, usual_weight)) @ F.one_hot(scores.argmax(1), scores.shape[1]).float()
