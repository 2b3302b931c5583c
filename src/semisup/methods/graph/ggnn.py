from dataclasses import dataclass
from typing import Any, Self

from semisup.base.settings import documented, setting
from semisup.methods.graph.node_training import NodeMethod


@documented
@dataclass(kw_only=True)
class GGNN(NodeMethod):
    """One gated recurrent unit updates every node from its neighbours' messages, again and again.

        h_u ← GRU(input = W sum_v A_uv h_v + b, state = h_u), with the same weights at every hop

    Departures: the first state is a projection of the features, where the paper pads them with zeros. There is one
    type of edge, and the class is read from the last state alone.
    """

    name = architecture = "ggnn"
    citation = "Li et al. (2016), Gated Graph Sequence Neural Networks"
    clip = 1.0

    width: int = 32
    hops: int = setting(3, "How often the states are updated.", low=1)

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width, "hops": self.hops}

    @classmethod
    def paper(cls) -> Self:
        """The authors' settings for molecules."""
        return cls(width=100, hops=4, learning_rate=1e-3, dropout=0.0, weight_decay=0.0)
