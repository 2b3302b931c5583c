"""A network's body through `torch.compile`."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

if TYPE_CHECKING:
    from semisup.networks.network import Network

# Loose enough for bfloat16, which fused kernels round at other places.
_LEAST_SIMILARITY = 0.95


def compiled(body: nn.Module) -> Callable[[Tensor], Tensor]:
    """The body is an argument, so all its copies share one compilation."""
    return functools.partial(_compiled_call(), body)


@functools.cache
def _compiled_call() -> Callable[[nn.Module, Tensor], Tensor]:
    return torch.compile(lambda body, rows: body(rows), dynamic=False)


def agrees_with_eager(network: "Network", rows: Tensor) -> bool:
    """Whether the scores and the gradient are the same with and without compiling. The body must add no noise."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]

    def results(is_compiled: bool) -> tuple[Tensor, Tensor]:
        network.compiled = is_compiled
        scores = network(rows)
        slopes = torch.autograd.grad(scores.square().mean(), trained, materialize_grads=True)
        return scores.detach().flatten(), torch.cat([slope.flatten() for slope in slopes])

    pairs = zip(results(False), results(True), strict=True)
    return all(F.cosine_similarity(plain, fast, 0, eps=1e-30) > _LEAST_SIMILARITY for plain, fast in pairs)
