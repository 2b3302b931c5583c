"""Predictors that score a whole graph at once."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from semisup.base.errors import InputError, warn
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data.edges import graph_digest
from semisup.data.rows import Rows
from semisup.data.tasks import Task
from semisup.graphs.features import NodeFeatures
from semisup.graphs.graph import Graph
from semisup.graphs.networks.attention import GAT
from semisup.graphs.networks.convolutions import GCN, GCNII, GGNN, BasicGNN
from semisup.graphs.networks.decoupled import APPNP, GRAND, Perceptron
from semisup.graphs.networks.network import GraphNetwork
from semisup.graphs.networks.sage import GraphSAGE
from semisup.graphs.operators import in_units
from semisup.graphs.propagation import correct_and_smooth, harmonic, seeds_of
from semisup.graphs.sparse import Sparse
from semisup.learners.numbers import FromShares, remembered
from semisup.networks.predictor import Predictor, restored

NETWORKS: dict[str, type[GraphNetwork]] = {
    "gnn": BasicGNN,
    "gcn": GCN,
    "gat": GAT,
    "graphsage": GraphSAGE,
    "ggnn": GGNN,
    "appnp": APPNP,
    "gcnii": GCNII,
    "grand": GRAND,
    "perceptron": Perceptron,
}


class GraphPredictor(Predictor):
    """Rows that come without edges are isolated nodes."""

    retained_data = "parameters fitted on a graph, which may include each node's label, prediction or embedding"

    @abstractmethod
    def on_graph(self, rows: Rows, adjacency: csr_array) -> Tensor:
        """Scores on the CPU for all of `rows`."""

    def batch_rows(self, rows: Rows) -> int:
        return super().batch_rows(rows) if rows.nodes is None else len(rows)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        if rows.nodes is None:
            return self.on_graph(rows.take(index), csr_array((len(index),) * 2, dtype=np.float32))
        return self.on_graph(rows.nodes.all_rows, rows.nodes.adjacency)[rows.nodes.positions[index]]


@saved("graph-network")
@dataclass
class GraphNetworkPredictor(GraphPredictor):
    name: str
    sizes: dict[str, Any]
    features: NodeFeatures
    usual_weight: float
    weights: dict[str, Tensor]
    network: GraphNetwork = field(init=False, repr=False)
    device: torch.device = field(init=False, repr=False)

    def place(self, placement: Placement) -> None:
        network = restored(lambda: NETWORKS[self.name](self.features.width, **self.sizes), self.weights)
        self.network, self.device = network.to(placement.device), placement.device

    def on_graph(self, rows: Rows, adjacency: csr_array) -> Tensor:
        operator = Sparse.of(self.network.operator(in_units(adjacency, self.usual_weight)), self.device)
        features = self.features(rows, torch.arange(len(rows)), self.device)
        return self.network(features, [operator] * self.network.hops).cpu()


@saved("known-graph")
@dataclass
class KnownGraph:
    """Recognises the training graph, also when nodes have been added after its own."""

    nodes: int
    digest: str

    @classmethod
    def of(cls, adjacency: csr_array) -> "KnownGraph":
        return cls(adjacency.shape[0], graph_digest(adjacency))

    def opens(self, adjacency: csr_array) -> bool:
        old = adjacency if adjacency.shape[0] == self.nodes else adjacency[: self.nodes, : self.nodes]
        return old.shape[0] == self.nodes and graph_digest(old) == self.digest


@saved("known-nodes")
@dataclass
class KnownNodes(GraphPredictor):
    """The training nodes' own probabilities. A node that joins their graph takes the mean of its neighbours'."""

    graph: KnownGraph
    probabilities: Tensor
    abstains: bool = False
    """Whether on another graph it finds all classes equally likely, in place of refusing."""

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self._elsewhere(len(index)) if rows.nodes is None else super().__call__(rows, index)

    def on_graph(self, rows: Rows, adjacency: csr_array) -> Tensor:
        if not self.graph.opens(adjacency):
            return self._elsewhere(len(rows))
        known = F.pad(self.probabilities, (0, 0, 0, len(rows) - self.graph.nodes))
        spread = known if len(rows) == self.graph.nodes else harmonic(Graph(adjacency), known, 100)
        return spread.clamp(min=1e-12).log()

    def _elsewhere(self, count: int) -> Tensor:
        if self.abstains:
            warn(
                "Part of this model is the labels that were spread over its training graph, and these rows are not "
                "that graph. To use that part, give its nodes first, in the same order and with the same edges."
            )
            return torch.zeros(count, self.probabilities.shape[1])
        raise InputError(
            f"This model knows only the graph of {self.graph.nodes:,} nodes that it was fitted on, whose labels are in "
            "transduction_ (predictions.csv). Give those nodes in the same order, with the same edges among them; new "
            "nodes may follow. For other rows or graphs, fit 'auto' or a network such as 'gcn' on nodes with features."
        )


@saved("correct-and-smooth")
@dataclass
class Corrected(GraphPredictor):
    """On a graph other than the training graph there are no labels, and it only smooths."""

    base: Predictor
    graph: KnownGraph
    labeled: Tensor
    targets: Tensor
    correct_alpha: float
    smooth_alpha: float
    hops: int

    def place(self, placement: Placement) -> None:
        self.base.place(placement)

    def on_graph(self, rows: Rows, adjacency: csr_array) -> Tensor:
        probabilities, targets = self.base.scores(rows).softmax(-1), torch.full((len(rows),), -1)
        if adjacency.nnz and self.graph.opens(adjacency):
            targets[self.labeled] = self.targets
        seeds = seeds_of(targets, probabilities.shape[1])
        result = correct_and_smooth(adjacency, probabilities, seeds, self.correct_alpha, self.smooth_alpha, self.hops)
        return result.clamp(min=1e-12).log()


@saved("embedded")
@dataclass
class Embedded(Predictor):
    """A predictor, with the embedding of the training nodes from which it came."""

    retained_data = "an embedding of each training node, from which edges can be inferred"

    predictor: Predictor
    embedding: Tensor
    scores_links: bool
    """Whether the product of two nodes' embeddings is the log-odds of an edge between them."""

    def batch_rows(self, rows: Rows) -> int:
        return self.predictor.batch_rows(rows)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.predictor(rows, index)


def bound_to_graph(predictor: Predictor, rows: Rows, task: Task) -> Predictor:
    """Where nodes have no features, what was learnt says nothing about another graph."""
    assert rows.nodes is not None
    if isinstance(predictor.inner if isinstance(predictor, FromShares) else predictor, KnownNodes | Embedded):
        return predictor
    return remembered(
        task.predictions(predictor.scores(rows)), partial(KnownNodes, KnownGraph.of(rows.nodes.adjacency))
    )
