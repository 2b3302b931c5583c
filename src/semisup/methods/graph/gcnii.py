from dataclasses import dataclass
from typing import Any, Self

from torch import nn

from semisup.base.settings import documented, setting
from semisup.methods.graph.node_training import NodeMethod


@documented
@dataclass(kw_only=True)
class GCNII(NodeMethod):
    """A deep GCN that goes back to its first layer at each layer, and whose weights stay near the identity.

        G = (1 - restart) Â H + restart H₀
        H ← relu((1 - b) G + b G W),  b = log(1 + strength / layer)

    Departures: by default it has 16 layers and a shorter run. Validation nodes choose the state, with no early stop.
    """

    name = architecture = "gcnii"
    citation = "Chen et al. (2020), Simple and Deep Graph Convolutional Networks"
    epochs = 1000

    width: int = 64
    layers: int = setting(16, "The layers, each of which reaches one hop further.", low=1)
    restart: float = setting(0.1, "The weight of the first layer's output in each layer.", low=0, high=1)
    strength: float = setting(0.5, "The paper's lambda: how far layers may stray from the identity.", above=0)
    dropout: float = 0.6
    weight_decay: float = setting(5e-4, "The L2 penalty on the first and last layer.", low=0)
    layer_decay: float = setting(0.01, "The L2 penalty on the layers between them.", low=0)

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width, "layers": self.layers, "restart": self.restart, "strength": self.strength}

    def decays(self, net: Any) -> dict[nn.Parameter, float]:
        return super().decays(net) | dict.fromkeys(net.layers, self.layer_decay)

    @classmethod
    def paper(cls) -> Self:
        """For Cora, with up to `steps=1500`."""
        return cls(layers=64)
