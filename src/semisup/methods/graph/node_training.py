"""What the methods share that train a graph network on the labelled nodes."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from semisup.base.settings import setting
from semisup.data.tables import WIDE
from semisup.engine.optimizer import Optimizer, PlainAdam
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import MAIN, Stage, Update
from semisup.graphs.features import NodeFeatures
from semisup.graphs.neighborhood import neighborhood
from semisup.graphs.networks.network import Features, GraphNetwork
from semisup.graphs.operators import in_units, mean_weight
from semisup.graphs.sparse import Sparse
from semisup.learners.on_graphs import NETWORKS, GraphNetworkPredictor
from semisup.methods.graph.method import GraphMethod, TrainingGraph
from semisup.networks.predictor import Predictor


@dataclass(kw_only=True)
class GraphTraining(GraphMethod):
    whole_graph = True
    usual_batch_size = 512
    epochs: ClassVar[int] = 200

    learning_rate: float = setting(0.01, "The optimiser's rate.", above=0)

    def usual_steps(self, run: Run) -> int:
        return self.epochs


@dataclass(kw_only=True)
class NodeMethod(GraphTraining):
    architecture: ClassVar[str]
    """The network's name in `NETWORKS`."""
    clip: ClassVar[float | None] = None

    width: int = setting(16, "The units of a hidden layer.", low=1)
    dropout: float = setting(0.5, "In the hidden layers.", low=0, high=0.95)
    input_dropout: float | None = setting(
        None, f"On the features. None is `dropout` if there are {WIDE} or more, else 0.", low=0, high=0.95
    )
    weight_decay: float = setting(5e-4, "The weight of the L2 penalty.", low=0)

    @abstractmethod
    def sizes(self) -> dict[str, Any]:
        """The network's arguments, besides its inputs and outputs."""

    def decays(self, net: Any) -> dict[nn.Parameter, float]:
        return dict.fromkeys(net.parameters(), self.weight_decay)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, NodeStage(run, self))


class GraphStage(Stage):
    """A stage whose steps choose their own nodes."""

    def __init__(self, run: Run, method: GraphMethod) -> None:
        super().__init__(run)
        self.nodes: TrainingGraph = method.training_graph(run)
        self.adjacency, self.device = self.nodes.graph.adjacency, run.placement.device
        self.usual_weight = mean_weight(self.adjacency)

    def draw(self, sampler: Sampler) -> Batch:
        return self.batch_of_nodes(self.labeled[:0])

    def batch_of_nodes(self, nodes: Tensor) -> Batch:
        return Batch(nodes[:0], nodes[:0], nodes[:0], nodes, nodes[:0])


class NodeStage(GraphStage):
    """A step takes all labelled nodes, and only the part of the graph that reaches them."""

    def __init__(self, run: Run, method: NodeMethod) -> None:
        super().__init__(run, method)
        self.method, self.features = method, NodeFeatures.fit(run.data.rows, self.nodes.index)
        self.sizes = method.sizes() | {"outputs": run.data.task.outputs}
        self.net: GraphNetwork = NETWORKS[method.architecture](self.features.width, **self.sizes)
        usual = method.dropout if self.features.width >= WIDE else 0.0
        self.net.dropout = method.dropout
        self.net.input_dropout = usual if method.input_dropout is None else method.input_dropout
        self.operator = self.net.operator(in_units(self.adjacency, self.usual_weight))
        self.targets = self.nodes.targets[self.nodes.labeled].to(self.device)

    def optimizers(self) -> dict[str, Optimizer]:
        return {MAIN: PlainAdam(self.method.decays(self.net), self.method.learning_rate, self.method.clip)}

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        yield Update(self.data.task.loss(self.net(*self._around_labels), self.targets))

    def around(self, nodes: Tensor, fanouts: Sequence[int] | None = None) -> tuple[Features, list[Sparse]]:
        """The network's input, for an output at `nodes`."""
        reached, blocks = neighborhood(self.operator, nodes.numpy(), fanouts or [None] * self.net.hops, self.device)
        return self.features(self.data.rows, self.nodes.index[reached], self.device), blocks

    @torch.no_grad()
    def quality(self) -> float:
        if self.nodes.search is not None:
            return super().quality()
        assert self.data.validation is not None
        inputs, slots = self._around_validation
        scores = self.net.eval()(*inputs).cpu()
        self.net.train()
        return self.data.task.quality(scores[slots], self.data.validation[1])

    def network_predictor(self) -> GraphNetworkPredictor:
        weights = copy.deepcopy(dict(self.net.state_dict()))
        predictor = GraphNetworkPredictor(
            self.method.architecture, self.sizes, self.features, self.usual_weight, weights
        )
        predictor.place(self.run.placement)
        return predictor

    def predictor(self) -> Predictor:
        return self.on_any_rows(self.network_predictor())

    def on_any_rows(self, predictor: Predictor) -> Predictor:
        """New rows have no place in a graph of nearest neighbours, so the nearest nodes vote for them."""
        if self.nodes.search is None:
            return predictor
        scores = predictor.scores(self.data.rows.take(self.nodes.index).linked(self.adjacency))
        return self.nodes.remembering(self.data.task.predictions(scores))

    @cached_property
    def _around_labels(self) -> tuple[Features, list[Sparse]]:
        return self.around(self.nodes.labeled)

    @cached_property
    def _around_validation(self) -> tuple[tuple[Features, list[Sparse]], Tensor]:
        assert self.data.validation is not None and self.data.validation[0].nodes is not None
        nodes, slots = self.data.validation[0].nodes.positions.unique(return_inverse=True)
        return self.around(nodes), slots
