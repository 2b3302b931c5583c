from dataclasses import dataclass
from typing import Any

from semisup.base.settings import documented, setting
from semisup.methods.graph.node_training import NodeMethod


@documented
@dataclass(kw_only=True)
class GAT(NodeMethod):
    """Each node learns how much to listen to each neighbour, and to itself.

        e_uv = LeakyReLU(a₁ · W h_u + a₂ · W h_v)
        h_u  ← ELU(sum_v softmax_v(e_uv) W h_v)

    Hidden heads are joined, and output heads averaged. Dropout acts on the inputs, on W h and on the attention.

    Departures: an edge's weight multiplies exp(e_uv). It does not stop early, but validation nodes choose the state.
    """

    name = architecture = "gat"
    citation = "Veličković et al. (2018), Graph Attention Networks"
    epochs = 500

    width: int = setting(8, "The units of each hidden head.", low=1)
    heads: int = setting(8, "The hidden layer's heads.", low=1)
    output_heads: int = setting(1, "The last layer's heads.", low=1)
    dropout: float = 0.6
    learning_rate: float = 0.005

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width, "heads": self.heads, "output_heads": self.output_heads}
