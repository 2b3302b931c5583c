"""What graph networks share."""

from typing import Any

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from semisup.graphs.operators import convolution
from semisup.graphs.sparse import Sparse, dropped

Features = Tensor | Sparse


class GraphNetwork(nn.Module):
    """Its `forward(features, blocks)` takes a block of `operator` for each of `hops`, as `neighborhood` makes them."""

    hops: int
    dropout = 0.0
    input_dropout = 0.0
    edge_dropout = 0.0

    @staticmethod
    def operator(adjacency: csr_array) -> csr_array:
        return convolution(adjacency)

    def drop(self, x: Any, rate: float | None = None) -> Any:
        return dropped(x, self.dropout if rate is None else rate) if self.training else x

    def drop_before(self, layer: int, x: Any) -> Any:
        return self.drop(x, self.dropout if layer else self.input_dropout)


class Linear(nn.Module):
    """With Glorot's weights, and for sparse rows too."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Features) -> Tensor:
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias


def layer_sizes(inputs: int, width: int, outputs: int, layers: int) -> list[tuple[int, int]]:
    return list(zip([inputs] + [width] * (layers - 1), [width] * (layers - 1) + [outputs], strict=True))
