"""Ways to run a network for a moment: batch-norm modes, no noise, full precision."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from semisup.networks.network import Network


def batch_norms(module: nn.Module) -> list[_BatchNorm]:
    return [layer for layer in module.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]


def held_statistics(module: nn.Module) -> contextlib.AbstractContextManager[None]:
    """Batch norm uses each batch's statistics and leaves its running ones alone."""
    return _setting([layer for layer in batch_norms(module) if layer.training], "track_running_stats", False)


def noiseless(module: nn.Module) -> contextlib.AbstractContextManager[None]:
    """Dropout, stochastic depth and added noise are off. Batch norm stays as it is."""
    return _setting([layer for layer in module.modules() if not isinstance(layer, _BatchNorm)], "training", False)


def evaluating(module: nn.Module) -> contextlib.AbstractContextManager[None]:
    """No noise, and batch norm uses its running statistics."""
    return _setting(list(module.modules()), "training", False)


def full_precision(module: nn.Module) -> contextlib.AbstractContextManager[None]:
    """Compute in float32, for differences too small for bfloat16."""
    return _setting([net for net in module.modules() if isinstance(net, Network)], "compute_dtype", torch.float32)


@torch.no_grad()
def recompute_statistics(module: nn.Module, batches: Iterable[Tensor]) -> None:
    """Replace batch norm's running statistics with those of `batches`, seen without noise."""
    norms = batch_norms(module)
    for norm in norms:
        norm.reset_running_stats()
    with evaluating(module), _setting(norms, "training", True), _setting(norms, "momentum", None):
        for batch in batches if norms else ():
            module(batch)


@contextlib.contextmanager
def _setting(modules: Iterable[nn.Module], attribute: str, value: Any) -> Iterator[None]:
    # Through `vars`, because `nn.Module.__setattr__` is slow enough to show in a small network's step.
    before = [(vars(module), vars(module)[attribute]) for module in modules]
    for attributes, _ in before:
        attributes[attribute] = value
    try:
        yield
    finally:
        for attributes, old in before:
            attributes[attribute] = old
