"""Muon (Jordan et al., 2024): momentum whose update matrix is made orthogonal."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from semisup.base.placement import has_bfloat16

_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 3


class Muon(torch.optim.Optimizer):
    """PyTorch's own takes no convolution kernels, and needs bfloat16 even where that is slow."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float, momentum: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
                continue
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
            gradients = [weight.grad for weight in weights]
            velocities = [self.state[weight]["velocity"] for weight in weights]
            torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
            torch._foreach_lerp_(gradients, velocities, group["momentum"])
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            for shape in dict.fromkeys(weight.shape for weight in weights):
                _subtract_updates([weight for weight in weights if weight.shape == shape], group["lr"])


def _subtract_updates(weights: list[Any], learning_rate: float | Tensor) -> None:
    """Weights of one shape are orthogonalised as one batch, which saves kernel launches."""
    # Column order does not matter, so channels-last kernels are read in memory order.
    channel_axis = -1 if weights[0].ndim == 4 else 1
    gradients = torch.stack([weight.grad.movedim(1, channel_axis) for weight in weights])
    updates = orthogonalize(gradients.flatten(2))
    updates *= learning_rate * max(1, updates.shape[1] / updates.shape[2]) ** 0.5
    torch._foreach_sub_([weight.movedim(1, channel_axis) for weight in weights], updates.reshape_as(gradients).unbind())


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move all singular values of each matrix in a batch towards 1, by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    a, b, c = _QUINTIC
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    x = x.to(torch.bfloat16 if has_bfloat16(x.device) else torch.float32)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()
