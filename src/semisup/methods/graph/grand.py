from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.graphs.networks import decoupled
from semisup.graphs.sparse import Sparse
from semisup.losses.targets import sharpen
from semisup.methods.graph.node_training import NodeMethod, NodeStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class GRAND(NodeMethod):
    """Drop whole nodes, spread the features of the rest, and make several such views agree.

        p_s  = MLP(mean_k Âᵏ DropNode(X)),  k = 0 .. hops
        loss = mean_s CE(y, p_s) + weight * mean over s and all nodes of |p_s - sharpen(mean_s p_s)|²

    Departures: input dropout comes before the spreading, not after it. The first layer can then come first too, and
    what is spread is `width` wide. Validation nodes choose the state, with no early stop.
    """

    name = architecture = "grand"
    citation = "Feng et al. (2020), Graph Random Neural Networks for Semi-Supervised Learning on Graphs"
    epochs = 1000

    width: int = 32
    hops: int = setting(8, "The highest power of Â.", low=1)
    views: int = setting(4, "The views of the graph in a step.", low=1)
    node_dropout: float = setting(0.5, "The share of the nodes whose features a view drops.", low=0, high=0.95)
    weight: float = setting(1.0, "The weight of the consistency term.", low=0)
    temperature: float = setting(0.5, "Below 1, it sharpens the views' mean.", above=0)

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width, "hops": self.hops}

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, GRANDStage(run, self))


class GRANDStage(NodeStage):
    method: GRAND
    net: decoupled.GRAND

    def __init__(self, run: Run, method: GRAND) -> None:
        super().__init__(run, method)
        self.net.node_dropout = method.node_dropout
        self.all_features = self.features(run.data.rows, self.nodes.index, self.device)
        self.spreading, self.labeled = Sparse.of(self.operator, self.device), self.nodes.labeled.to(self.device)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        scores = self.net.views(self.all_features, [self.spreading] * self.method.hops, self.method.views)
        labeled = scores.index_select(1, self.labeled).flatten(0, 1)
        supervised = self.data.task.loss(labeled, self.targets.repeat(self.method.views))
        consistency = disagreement(scores.softmax(-1), self.method.temperature)
        yield Update(supervised + self.method.weight * consistency, consistency=consistency)


def disagreement(views: Tensor, temperature: float) -> Tensor:
    return (views - sharpen(views.detach().mean(0), temperature)).square().sum(-1).mean()
