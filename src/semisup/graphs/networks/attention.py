"""The graph attention network."""

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor, nn

from semisup.graphs.networks.network import Features, GraphNetwork, Linear
from semisup.graphs.operators import with_loops
from semisup.graphs.sparse import Sparse, dropped

_MOST_MESSAGE_VALUES = 2**24


class Attention(nn.Module):
    def __init__(self, inputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.linear, self.bias = Linear(inputs, heads * width, bias=False), nn.Parameter(torch.zeros(heads, width))
        self.own, self.other = (nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width))) for _ in range(2))

    def forward(self, x: Features, block: Sparse, input_dropout: float, dropout: float) -> Tensor:
        """(nodes, heads, width). As in the authors' code, each head drops inputs of its own."""
        heads = self.linear.weight.chunk(len(self.bias) if input_dropout else 1, 1)
        projected = torch.cat([dropped(x, input_dropout) @ own for own in heads], 1).unflatten(1, self.bias.shape)
        weights, messages = dropped(self.weights(projected, block), dropout), dropped(projected, dropout)
        total, size = self.bias.repeat(len(block), 1, 1), _MOST_MESSAGE_VALUES // self.bias.numel()
        for rows, columns, shares in zip(
            block.pattern.rows.split(size), block.pattern.columns.split(size), weights.split(size), strict=True
        ):
            total.index_add_(0, rows, shares[:, :, None] * messages.index_select(0, columns.long()))
        return total

    def weights(self, projected: Tensor, block: Sparse) -> Tensor:
        """(edges, heads): a softmax over each node's own edges."""
        rows, columns = block.pattern.rows, block.pattern.columns.long()
        own, other = torch.linalg.vecdot(projected[: len(block)], self.own), torch.linalg.vecdot(projected, self.other)
        scores = F.leaky_relu(own.index_select(0, rows) + other.index_select(0, columns), 0.2)
        slots = rows[:, None].expand_as(scores)
        largest = torch.zeros_like(own).scatter_reduce_(0, slots, scores.detach(), "amax", include_self=False)
        weights = (scores - largest.index_select(0, rows)).exp() * block.values[:, None]
        return weights / torch.zeros_like(own).index_add_(0, rows, weights).index_select(0, rows)


class GAT(GraphNetwork):
    hops = 2

    def __init__(self, inputs: int, outputs: int, width: int, heads: int, output_heads: int) -> None:
        super().__init__()
        self.first, self.last = Attention(inputs, width, heads), Attention(heads * width, outputs, output_heads)

    @staticmethod
    def operator(adjacency: csr_array) -> csr_array:
        return with_loops(adjacency)

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        dropout = self.dropout * self.training
        hidden = F.elu(self.first(x, blocks[0], self.input_dropout * self.training, dropout)).flatten(1)
        return self.last(hidden, blocks[1], dropout, dropout).mean(1)
