"""Training tables of embeddings, of which a step touches only a few rows."""

import torch
from torch import Tensor, nn

from semisup.base.processes import Processes
from semisup.engine.optimizer import Optimizer


class Table(nn.Module):
    """A vector for each row. It remembers what was looked up, for `RowAdagrad`."""

    squares: Tensor

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((torch.rand(rows, width) - 0.5) / width)
        self.register_buffer("squares", torch.full((rows, 1), 1e-8))
        self.looked_up: list[tuple[Tensor, Tensor]] = []

    def forward(self, index: Tensor) -> Tensor:
        vectors = self.weight.detach().index_select(0, index.flatten()).unflatten(0, index.shape).requires_grad_()
        self.looked_up.append((index.flatten(), vectors))
        return vectors


class RowAdagrad(Optimizer):
    """Adagrad with one accumulator a row (Lerer et al., 2019), whose rate falls to 0.

    word2vec updates pair by pair. In a batch, its plain steps would add up on a hub until it diverged.
    """

    def __init__(self, tables: list[Table], rate: float) -> None:
        self.tables, self.rate = tables, rate
        self.parameters, self.parts = [table.weight for table in tables], []

    @torch.no_grad()
    def minimize(self, loss: Tensor, progress: float, processes: Processes) -> None:
        gradients = iter(torch.autograd.grad(loss, [vectors for t in self.tables for _, vectors in t.looked_up]))
        for table in self.tables:
            for index, _ in table.looked_up:
                ordered, order = processes.gather(index).sort(stable=True)
                rows, counts = ordered.unique_consecutive(return_counts=True)
                gradient = processes.gather(next(gradients).flatten(0, -2))
                summed = nn.functional.embedding_bag(order, gradient, counts.cumsum(0) - counts, mode="sum")
                squares = table.squares.index_select(0, rows) + summed.square().mean(1, keepdim=True)
                table.squares.index_copy_(0, rows, squares)
                table.weight.index_add_(0, rows, summed.mul_(squares.rsqrt() * (-self.rate * (1 - progress))))
            table.looked_up.clear()
