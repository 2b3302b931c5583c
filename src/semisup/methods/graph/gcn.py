from dataclasses import dataclass
from typing import Any

from torch import nn

from semisup.base.settings import documented, setting
from semisup.data.tasks import CLASSIFY, REGRESS
from semisup.methods.graph.node_training import NodeMethod


@documented
@dataclass(kw_only=True)
class GCN(NodeMethod):
    """Each layer averages a node with its neighbours, by their degrees.

        scores = Â relu(Â X W₀) W₁,  Â = D^-1/2 (A + I) D^-1/2, with the degrees D of A + I

    Only the first layer has weight decay.

    Departure: it does not stop early, but validation nodes choose the state that is kept.
    """

    name = architecture = "gcn"
    tasks = (CLASSIFY, REGRESS)
    citation = "Kipf and Welling (2017), Semi-Supervised Classification with Graph Convolutional Networks"

    layers: int = setting(2, "The layers, each of which reaches one hop further.", low=1)

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width, "layers": self.layers}

    def decays(self, net: Any) -> dict[nn.Parameter, float]:
        return dict.fromkeys(net.parameters(), 0.0) | {net.layers[0].weight: self.weight_decay}
