"""Where tensors live, and in what precision networks compute."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.errors import InputError

_HOST = torch.device("cpu")
_FOR_GRAPHS = ContextVar("for_graphs", default=_HOST)


@dataclass(frozen=True)
class Placement:
    device: torch.device = _HOST
    precision: str = "float32"

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bfloat16" else torch.float32

    def synchronize(self) -> None:
        """Wait for queued work, so that it can be timed."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    @contextlib.contextmanager
    def serving_graphs(self) -> Iterator[None]:
        """Neighbour search and propagation take and return tensors on the host. Let them compute on this GPU."""
        token = _FOR_GRAPHS.set(self.device if self.device.type == "cuda" else _HOST)  # MPS has no float64
        try:
            yield
        finally:
            _FOR_GRAPHS.reset(token)


def graph_device() -> torch.device:
    return _FOR_GRAPHS.get()


def choose_placement(device: str | torch.device = "auto", precision: str = "auto") -> Placement:
    chosen = _choose_device(device)
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16(chosen) else "float32"
    return Placement(chosen, precision)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 instructions. Emulating them is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _choose_device(wanted: str | torch.device) -> torch.device:
    available = {"cpu": True}
    if str(wanted) != "cpu":  # asking for a GPU starts its driver
        available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), **available}
    if wanted == "auto":
        wanted = next(name for name, present in available.items() if present)
    try:
        device = torch.device(wanted)
        present = available[device.type]
    except (RuntimeError, TypeError, KeyError):
        raise InputError(f"device must be 'auto', 'cpu', 'cuda', 'cuda:N' or 'mps', not {wanted!r}.") from None
    if device.type == "cuda" and present:
        if device.index is None:  # under torchrun, each process takes its own GPU
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
        present = device.index < torch.cuda.device_count()
    if not present:
        raise InputError(f"The device {str(device)!r} is not available here. Use 'auto' or 'cpu'.")
    return device


def sent(values: Tensor, device: torch.device) -> Tensor:
    """On `device`. A plain copy to a GPU would first wait for all the work that is queued there."""
    return values.to(device, non_blocking=device.type == "cuda")
