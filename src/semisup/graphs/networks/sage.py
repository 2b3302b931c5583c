"""GraphSAGE and its aggregators."""

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor, nn

from semisup.graphs.networks.network import Features, GraphNetwork, Linear, layer_sizes
from semisup.graphs.sparse import Sparse

_LONGEST_SEQUENCE = 25
_SEQUENCES_PER_PASS = 4096


class Mean(nn.Module):
    """An aggregator gives each node the neighbours' part of its layer, and 0 if it has none."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.linear = Linear(inputs, width, bias=False)

    def forward(self, x: Features, block: Sparse) -> Tensor:
        totals = block @ block.values.new_ones(block.pattern.width, 1)
        return block @ self.linear(x) / totals.clamp(min=1e-30)


class Pool(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.before, self.linear = Linear(inputs, width), Linear(width, width, bias=False)

    def forward(self, x: Features, block: Sparse) -> Tensor:
        columns, starts = block.pattern.columns, block.pattern.starts
        return self.linear(F.embedding_bag(columns, self.before(x).relu(), starts[:-1], mode="max"))


class Sequence(nn.Module):
    """An LSTM reads the neighbours: shuffled in training, and at most 25 of them."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.before, self.linear = Linear(inputs, width), Linear(width, width, bias=False)
        self.lstm = nn.LSTM(width, width, batch_first=True)

    def forward(self, x: Features, block: Sparse) -> Tensor:
        states, starts, columns = self.before(x), block.pattern.starts.long(), F.pad(block.pattern.columns, (0, 1))
        parts = []
        for first, size in zip(*(p.split(_SEQUENCES_PER_PASS) for p in (starts[:-1], starts.diff())), strict=True):
            length = size.clamp(max=_LONGEST_SEQUENCE)[:, None]
            turns = torch.arange(max(1, int(length.max())), device=size.device).expand(len(size), -1)
            if self.training:
                turns = (torch.rand(turns.shape, device=size.device) + (turns >= length)).argsort(1)
            entries = (first[:, None] + turns * size[:, None] // length.clamp(min=1)).clamp(max=len(columns) - 1)
            read = self.lstm(states.index_select(0, columns[entries].flatten()).unflatten(0, entries.shape))[0]
            last = read.gather(1, (length - 1).clamp(min=0)[:, :, None].expand(-1, 1, read.shape[2]))[:, 0]
            parts.append(last * (length > 0))
        return self.linear(torch.cat(parts))


class GraphSAGE(GraphNetwork):
    def __init__(self, inputs: int, outputs: int, width: int, layers: int, aggregator: str) -> None:
        super().__init__()
        self.hops, sizes = layers, layer_sizes(inputs, width, width, layers)
        self.own = nn.ModuleList(Linear(*size) for size in sizes)
        self.others = nn.ModuleList({"mean": Mean, "pool": Pool, "lstm": Sequence}[aggregator](*s) for s in sizes)
        self.head = Linear(width, outputs)

    @staticmethod
    def operator(adjacency: csr_array) -> csr_array:
        return adjacency

    def forward(self, x: Features, blocks: list[Sparse]) -> Tensor:
        for number, block in enumerate(blocks):
            x = self.layer(number, self.drop_before(number, x), block)
        return self.head(self.drop(x))

    def layer(self, number: int, x: Features, block: Sparse) -> Tensor:
        return F.normalize((self.own[number](x)[: len(block)] + self.others[number](x, block)).relu_(), eps=1e-6)
