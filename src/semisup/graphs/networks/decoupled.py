"""Networks that keep the learning, in a perceptron, apart from the spreading over the graph."""

import torch
from torch import Tensor

from semisup.graphs.networks.network import Features, GraphNetwork, Linear
from semisup.graphs.operators import diffuse, mean_of_powers
from semisup.graphs.sparse import Sparse


class Perceptron(GraphNetwork):
    hops = 0

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.first, self.head = Linear(inputs, width), Linear(width, outputs)

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        return self.head(self.drop(self.first(self.drop_before(0, x)).relu()))


class APPNP(Perceptron):
    def __init__(self, inputs: int, outputs: int, width: int, hops: int, restart: float) -> None:
        super().__init__(inputs, outputs, width)
        self.hops, self.restart = hops, restart

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        return diffuse([self.drop(block, self.edge_dropout) for block in blocks], super().forward(x, []), self.restart)


class GRAND(Perceptron):
    node_dropout = 0.0

    def __init__(self, inputs: int, outputs: int, width: int, hops: int) -> None:
        super().__init__(inputs, outputs, width)
        self.hops = hops

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        return self.views(x, blocks, 1)[0]

    def views(self, x: Features, blocks: list[Sparse], count: int) -> Tensor:
        """(views, nodes, classes). The first layer commutes with the spreading, and is far narrower than its input."""
        narrow = torch.stack([self.drop_before(0, x) @ self.first.weight for _ in range(count)], 1)
        kept = narrow * self.drop(narrow.new_ones(len(narrow), count, 1), self.node_dropout)
        spread = mean_of_powers(blocks, kept.flatten(1)).unflatten(1, (count, -1))
        return self.head(self.drop((spread + self.first.get_parameter("bias")).relu())).transpose(0, 1)
