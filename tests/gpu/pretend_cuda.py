"""A stand-in for a GPU: tensors that say they are on CUDA and keep to its rules, but compute on the CPU.

It finds mixed devices and waits for the device on a machine without one, and says nothing of kernels or speed.
It changes PyTorch for good, so it needs a process of its own.
"""

import contextlib
import traceback
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_SIZED_BY_VALUES = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
waits = []
"""Each place in semisup where the host would have waited for the device."""


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    # Only Python is told so. Autograd's own code would ask the driver, so it is given the device "meta".
    device, is_cuda, is_meta = CUDA, True, False

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, **layout, device="meta")
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _compute(function, args, kwargs or {})

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.utils.swap_tensors(self, torch.nn.Parameter(other, self.requires_grad))

    def new_tensor(self, values):
        return torch.tensor(values, dtype=self.dtype, device=CUDA)

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnDevice({self.held})"


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _compute(function, args, kwargs or {})


def _compute(function, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    there = any(isinstance(tensor, OnDevice) for tensor in tensors)
    wanted = kwargs.get("device")
    if not there and (wanted is None or wanted.type == "cpu"):
        return function(*args, **kwargs)
    _keep_rules(function, args, kwargs, tensors)
    plain, named = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
    result = function(*plain, **named | ({} if wanted is None else {"device": torch.device("cpu")}))
    if (wanted is not None and wanted.type == "cpu") or (function is aten.copy_.default and args[0].is_cpu):
        return result
    result = tree_map(lambda leaf: OnDevice(leaf) if isinstance(leaf, torch.Tensor) else leaf, result)
    return return_and_correct_aliasing(function, args, kwargs, result) if there and result is not None else result


def _keep_rules(function, args, kwargs, tensors):
    kind, on_host = function.overloadpacket, [tensor for tensor in tensors if tensor.is_cpu and tensor.ndim]
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{function} on the device was given the host's generator")
    if kind is aten._to_copy:
        waited = (kwargs.get("device", args[0].device).type == "cpu") != args[0].is_cpu and not kwargs.get(
            "non_blocking"
        )
    elif kind is aten.copy_:
        waited = args[0].is_cpu != args[1].is_cpu and not any(args[2:])
    elif kind in _INDEXING:
        if args[0].is_cpu or any(tensor.is_cpu and tensor.ndim for tensor in args[2:3]):
            raise RuntimeError(f"{function} mixes devices")
        waited = any(index is not None and (index.is_cpu or index.dtype == torch.bool) for index in args[1])
    elif on_host and not kind.__name__.endswith("_like") and not kind.__name__.startswith("new_"):
        raise RuntimeError(f"{function} mixes devices")
    else:
        waited = any(tag in _SIZED_BY_VALUES for tag in function.tags) and "output_size" not in kwargs
    if waited:
        ours = [frame for frame in traceback.extract_stack() if "/src/semisup/" in frame.filename]
        waits.extend(f"{frame.filename.partition('/src/')[2]}:{frame.lineno} {function}" for frame in ours[-1:])


@contextlib.contextmanager
def pretend_cuda():
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_swap_module_params_on_conversion(True)
    answers = {
        "_lazy_init": None,
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "current_device": 0,
        "device_count": 1,
        "get_device_capability": (9, 0),
        "mem_get_info": (2**33, 2**33),
        "get_rng_state": None,
        "set_rng_state": None,
    }
    with (
        mock.patch.multiple(torch.cuda, **{name: lambda *_, a=a, **__: a for name, a in answers.items()}),
        mock.patch.object(torch.cuda, "default_generators", [torch.Generator()]),
        mock.patch.object(torch.accelerator, "synchronize"),
        torch.autograd.set_multithreading_enabled(False),
        _Factories(),
    ):
        yield
