"""A CPU stand-in for CUDA graphs: it records one step's operators and replays them, without running Python.

A step that reads a value on the host, has a data-dependent shape or rebinds its state fails or diverges from eager.
"""

import contextlib
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

GRAPH_METHODS = [
    *("supervised", "cachematch", "fixmatch", "flexmatch", "freematch", "softmatch", "adamatch", "defixmatch", "uda"),
    *("abc", "entmin", "mean-teacher", "pi-model"),
]


def list_tensors(result):
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]


class FakeGraph(TorchDispatchMode):
    """Recording executes the operators, which a real capture does not, so the first replay does nothing."""

    def __init__(self):
        super().__init__()
        self.calls, self.replay_count = [], 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if torch.Tag.data_dependent_output in function.tags:
            raise RuntimeError(f"{function} reads a value on the host")
        result = function(*args, **(kwargs or {}))
        if function.namespace == "aten":
            outputs = [(tensor, tensor.shape) for tensor in list_tensors(result)]
            self.calls.append((function, args, kwargs or {}, outputs))
        return result

    @torch.no_grad()
    def replay(self):
        self.replay_count += 1
        if self.replay_count == 1:
            return
        replayed = {}
        for function, args, kwargs, outputs in self.calls:
            args, kwargs = tree_map_only(torch.Tensor, lambda tensor: replayed.get(id(tensor), tensor), (args, kwargs))
            for (recorded, shape), value in zip(outputs, list_tensors(function(*args, **kwargs)), strict=True):
                assert value.shape == shape, f"{function} has a data-dependent shape"
                replayed[id(recorded)] = value
        recorded.copy_(value)  # the last operator's result is the graph's output


@contextlib.contextmanager
def fake_cuda_graphs():
    """Yield the list of graphs that are created. The CPU's generator stands for the device's."""
    graphs = []
    names = "Stream", "stream", "current_stream", "device", "set_sync_debug_mode"
    with (
        mock.patch.multiple(
            "semisup.engine.cuda_graph.torch.cuda",
            **{name: mock.MagicMock() for name in names},
            get_sync_debug_mode=lambda: 0,
            CUDAGraph=lambda: graphs.append(FakeGraph()) or graphs[-1],
            graph=lambda graph, **options: graph,
        ),
        mock.patch("torch.get_rng_state", return_value=torch.get_rng_state()),
        mock.patch("semisup.engine.loop.can_capture", lambda stage: stage.supports_cuda_graph),
    ):
        yield graphs
