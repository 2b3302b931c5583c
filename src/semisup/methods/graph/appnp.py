from dataclasses import dataclass
from typing import Any, Self

from torch import nn

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.methods.graph.node_training import NodeMethod, NodeStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class APPNP(NodeMethod):
    """A perceptron scores each node, and personalised PageRank spreads the scores.

        H = MLP(X),  Z₀ = H,  Z ← (1 - restart) Â Z + restart H

    It is trained through all the hops, with edges dropped at each. Only the first layer has weight decay.

    Departure: it does not stop early, but validation nodes choose the state that is kept.
    """

    name = architecture = "appnp"
    citation = "Gasteiger, Bojchevski and Günnemann (2019), Predict then Propagate"

    width: int = 64
    hops: int = setting(10, "The steps of spreading.", low=1)
    restart: float = setting(0.1, "The weight of a node's own scores at each hop.", low=0, high=1)
    edge_dropout: float = setting(0.5, "The share of the edges left out at each hop in training.", low=0, high=0.95)

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width, "hops": self.hops, "restart": self.restart}

    def decays(self, net: Any) -> dict[nn.Parameter, float]:
        return dict.fromkeys(net.parameters(), 0.0) | {net.first.weight: self.weight_decay}

    def run(self, run: Run) -> Predictor:
        stage = NodeStage(run, self)
        stage.net.edge_dropout = self.edge_dropout
        return run.fit(self.name, stage)

    @classmethod
    def paper(cls) -> Self:
        """With `steps=1000`."""
        return cls(weight_decay=5e-3)
