import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import Update
from semisup.methods.graph.node_training import NodeMethod, NodeStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class GraphSAGE(NodeMethod):
    """Each layer joins a node's state with a summary of a few sampled neighbours, so it trains in batches on any graph.

        h_u ← unit length(relu(W [h_u ; aggregate(h_v of sampled neighbours)]))

    A step takes `batch_size` labelled nodes, by default 512. Predictions use all neighbours.

    Departures: neighbours are sampled without replacement, evenly spaced from a random one. The mean follows the
    edges' weights. The LSTM reads projected states, of at most 25 neighbours. By default it has dropout, weight decay
    and more epochs, which few labels need.
    """

    name = architecture = "graphsage"
    citation = "Hamilton, Ying and Leskovec (2017), Inductive Representation Learning on Large Graphs"

    width: int = 128
    learning_rate: float = 0.003
    weight_decay: float = 5e-3
    aggregator: Literal["mean", "pool", "lstm"] = setting("mean", "How the neighbours are summed up.")
    layers: int = setting(2, "The layers, each of which reaches one hop further.", low=1)
    fanout: int = setting(10, "The neighbours sampled for each labelled node.", low=1)
    far_fanout: int = setting(25, "The neighbours sampled at each further hop.", low=1)

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width, "layers": self.layers, "aggregator": self.aggregator}

    def usual_steps(self, run: Run) -> int:
        """Ten epochs, if that is more."""
        return max(self.epochs, math.ceil(10 * len(run.data.labeled) / run.batch_size))

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, GraphSAGEStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """With the steps of ten epochs."""
        return cls(width=256, dropout=0.0, weight_decay=0.0, learning_rate=0.01)


class GraphSAGEStage(NodeStage):
    method: GraphSAGE

    def __init__(self, run: Run, method: GraphSAGE) -> None:
        super().__init__(run, method)
        self.labeled = self.nodes.labeled

    def draw(self, sampler: Sampler) -> Batch:
        count = min(self.run.batch_size, len(self.labeled) * self.run.processes.count)
        return self.batch_of_nodes(sampler.draw("labeled", self.labeled, count).unique())

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        fanouts = [self.method.fanout] + [self.method.far_fanout] * (self.method.layers - 1)
        scores = self.net(*self.around(batch.labeled_index, fanouts))
        yield Update(self.data.task.loss(scores, self.nodes.targets[batch.labeled_index].to(self.device)))
