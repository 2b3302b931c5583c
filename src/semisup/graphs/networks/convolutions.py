"""Networks whose every layer sums over neighbours by fixed weights."""

import math

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from semisup.graphs.networks.network import Features, GraphNetwork, Linear, layer_sizes
from semisup.graphs.sparse import Sparse


class GCN(GraphNetwork):
    def __init__(self, inputs: int, outputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.hops = layers
        self.layers = nn.ModuleList(Linear(*size, bias=False) for size in layer_sizes(inputs, width, outputs, layers))

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        for number, (layer, block) in enumerate(zip(self.layers, blocks, strict=True)):
            scores = block @ layer(self.drop_before(number, x))
            x = scores.relu()
        return scores


class BasicGNN(GraphNetwork):
    def __init__(self, inputs: int, outputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.hops, sizes = layers, layer_sizes(inputs, width, outputs, layers)
        self.own = nn.ModuleList(Linear(*size) for size in sizes)
        self.others = nn.ModuleList(Linear(*size, bias=False) for size in sizes)

    @staticmethod
    def operator(adjacency: csr_array) -> csr_array:
        return adjacency

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        for number, (own, others, block) in enumerate(zip(self.own, self.others, blocks, strict=True)):
            x = self.drop_before(number, x)
            scores = own(x)[: len(block)] + block @ others(x)
            x = scores.relu()
        return scores


class GGNN(GraphNetwork):
    def __init__(self, inputs: int, outputs: int, width: int, hops: int) -> None:
        super().__init__()
        self.hops = hops
        self.first, self.message, self.head = Linear(inputs, width), Linear(width, width, False), Linear(width, outputs)
        self.gate = nn.GRUCell(width, width)  # its input bias is the message's

    @staticmethod
    def operator(adjacency: csr_array) -> csr_array:
        return adjacency

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        return self.head(self.drop(self.states(self.first(self.drop_before(0, x)), blocks)))

    def states(self, state: Tensor, blocks: list[Sparse]) -> Tensor:
        for block in blocks:
            state = self.gate(self.message(block @ self.drop(state)), state[: len(block)])
        return state


class GCNII(GraphNetwork):
    def __init__(self, inputs: int, outputs: int, width: int, layers: int, restart: float, strength: float) -> None:
        super().__init__()
        self.hops, self.restart, self.strength = layers, restart, strength
        self.first, self.head = Linear(inputs, width), Linear(width, outputs)
        self.layers = nn.ParameterList(torch.empty(width, width).uniform_(-1, 1) / width**0.5 for _ in range(layers))

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        state = start = self.first(self.drop_before(0, x)).relu()
        for number, block in enumerate(blocks, 1):
            state = self.layer(number, block, self.drop(state), start)
        return self.head(self.drop(state))

    def layer(self, number: int, block: Sparse, state: Tensor, start: Tensor) -> Tensor:
        share = math.log(1 + self.strength / number)
        mixed = (block @ state).lerp(start if len(start) == len(block) else start[: len(block)], self.restart)
        return torch.addmm(mixed, mixed, self.layers[number - 1], beta=1 - share, alpha=share).relu_()
