"""What graph methods share: the graph that was given, or else one of nearest neighbours."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from semisup.base.settings import setting
from semisup.data.tasks import is_labeled
from semisup.engine.run import Run
from semisup.graphs.graph import Graph
from semisup.graphs.space import Space, compared_by_angle
from semisup.learners.neighbors import NeighborPredictor
from semisup.learners.numbers import remembered
from semisup.learners.on_graphs import KnownGraph, KnownNodes
from semisup.methods.method import Method
from semisup.networks.predictor import Predictor


@dataclass
class TrainingGraph:
    graph: Graph
    index: Tensor
    """Each node's row."""
    targets: Tensor
    """Each node's label, or the task's mark for none."""
    search: tuple[Space, Tensor, int] | None = None
    """For nearest neighbours: the space, the nodes' points in it, and how many neighbours each has."""

    @property
    def labeled(self) -> Tensor:
        return is_labeled(self.targets).nonzero()[:, 0]

    def remembering(self, predictions: Tensor, abstains: bool = False) -> Predictor:
        """A model that gives each node these, and a new row those of its neighbours."""
        if self.search is None:
            return remembered(predictions, partial(KnownNodes, KnownGraph.of(self.graph.adjacency), abstains=abstains))
        space, points, count = self.search
        return remembered(predictions, lambda shares: NeighborPredictor(space, points, shares, count, self.graph.reach))


@dataclass(kw_only=True)
class GraphMethod(Method):
    family = "graph"
    inputs = ("images", "tables", "text", "graphs")
    falloff: ClassVar[float] = 1.0
    """How fast the weights of nearest neighbours fall with distance."""

    neighbors: int = setting(10, "Without edges: the nearest rows that each row is linked to.", low=1)
    dimensions: int = setting(128, "Without edges: wider rows are compared by this many principal components.", low=1)

    def training_graph(self, run: Run) -> TrainingGraph:
        data = run.data
        if data.rows.nodes is not None:
            return TrainingGraph(Graph(data.rows.nodes.adjacency), torch.arange(len(data.rows)), data.targets)
        if "graph" not in data.derived:
            index, unit_length = data.in_use(), compared_by_angle(data.rows)
            space = Space.fit(data.rows, index, self.dimensions, unit_length)
            points = space(data.rows, index)
            with run.clock.followed_by(1.5):  # the method, and the search that predicts for each row
                graph = Graph.of_neighbors(points, self.neighbors, self.falloff, run.clock)
            data.derived["graph"] = TrainingGraph(graph, index, data.targets[index], (space, points, self.neighbors))
        return replace(known := data.derived["graph"], targets=data.targets[known.index])
