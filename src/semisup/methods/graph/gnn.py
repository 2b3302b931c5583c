from dataclasses import dataclass
from typing import Any

from semisup.base.settings import documented, setting
from semisup.methods.graph.node_training import NodeMethod


@documented
@dataclass(kw_only=True)
class GNN(NodeMethod):
    """Each layer adds a node's own state to the sum of its neighbours', through separate weights.

        h_u ← relu(W_self h_u + W_neighbours sum_v A_uv h_v + b)

    Sums grow with the degree, so it suits graphs without hubs.

    Departure: this is the survey's form, a stack of distinct layers. The paper repeats one contracting layer until
    the states settle.
    """

    name = architecture = "gnn"
    citation = "Scarselli et al. (2009), The Graph Neural Network Model"

    layers: int = setting(2, "The layers, each of which reaches one hop further.", low=1)

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width, "layers": self.layers}
