"""Sparse matrices for training: products with a quick backward pass, and dropout of stored values only."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(eq=False)
class Pattern:
    """Where a matrix has entries, row by row. What is derived from that is worked out once."""

    starts: Tensor
    columns: Tensor
    width: int

    @cached_property
    def rows(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff().long())

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The pattern of the transpose, and the entry that each of its own comes from."""
        parts = np.arange(len(self.columns), dtype=np.int32), self.columns.cpu().numpy(), self.starts.cpu().numpy()
        turned = Sparse.of(scipy.sparse.csr_array(parts, (len(self.starts) - 1, self.width)).T, self.starts.device)
        return turned.pattern, turned.values

    def product(self, values: Tensor, dense: Tensor) -> Tensor:
        # This kernel is quicker than PyTorch's sparse tensors, and every device has it.
        weights = values.to(dense.dtype)
        return F.embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=weights, include_last_offset=True
        )


@dataclass(eq=False)
class Sparse:
    """Its values are constants: no gradient reaches them."""

    pattern: Pattern
    values: Tensor

    @classmethod
    def of(cls, matrix: scipy.sparse.sparray, device: torch.device | str = "cpu") -> "Sparse":
        matrix = matrix.tocsr()
        starts, columns = (torch.from_numpy(part).to(device, torch.int32) for part in (matrix.indptr, matrix.indices))
        return cls(Pattern(starts, columns, matrix.shape[1]), torch.from_numpy(matrix.data).to(device))

    def __len__(self) -> int:
        return len(self.pattern.starts) - 1

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self.pattern, self.values, dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(values)
        return pattern.product(values, dense.detach().contiguous())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        (turned, order), (values,) = context.pattern.transposed, context.saved_tensors
        return None, None, turned.product(values.index_select(0, order), gradient.contiguous())


def dropped(x: Any, rate: float) -> Any:
    """Dropout on a tensor, or on a sparse matrix's stored values, with `rate` rounded to 256ths."""
    if not rate:
        return x
    if isinstance(x, Sparse):
        return replace(x, values=dropped(x.values, rate))
    # Drawing is most of dropout's cost on a CPU, so each draw is cut into eight.
    bits = torch.empty(x.numel() // 8 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
    limit = round(256 * rate)
    mask = bits.view(torch.uint8)[: x.numel()].view(x.shape).to(x.dtype).ge_(limit)
    return x * mask.mul_(256 / (256 - limit))
