"""A training step captured as one CUDA graph, so that the host launches one graph instead of hundreds of kernels."""

import contextlib
import warnings
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from semisup.base.errors import warn
from semisup.base.placement import sent
from semisup.engine.sampler import Batch
from semisup.losses.ramps import Progress

type Metrics = list[tuple[str, Tensor]]
type StepFunction = Callable[[Batch, Progress], Metrics]

WARMUP_STEPS = 2
"""Eager steps before the capture. They create the optimiser's state and select cuDNN's kernels."""


class CudaGraphStep:
    """Runs `step` eagerly at first, then captures it and replays it on each new batch.

    A step that draws random numbers on the host or waits for the device stays eager: a replay would repeat the host's
    part of the captured step. Replays read the device generator's current seed, so they equal eager steps.
    """

    def __init__(self, step: StepFunction, device: torch.device) -> None:
        self._step, self._device = step, device
        self._eager_step_count, self._is_capturable = 0, True
        self._stream = torch.cuda.Stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._progress = torch.zeros((), device=device)
        self._batch: Batch | None = None
        self._metric_names: list[str] = []
        self._metric_values = torch.zeros(0)

    def __call__(self, batch: Batch, progress: float) -> Metrics:
        if not self._is_capturable:
            return self._step(batch, progress)
        with torch.cuda.device(self._device):
            static_batch = self._copy_inputs(batch, progress)
            if self._eager_step_count < WARMUP_STEPS:
                return self._warm_up(static_batch)
            if self._graph is None:
                self._capture(static_batch)
            if self._graph is None:
                return self._step(batch, progress)
            self._graph.replay()
            # The next replay overwrites the graph's outputs.
            return list(zip(self._metric_names, self._metric_values.clone().unbind(), strict=True))

    def _copy_inputs(self, batch: Batch, progress: float) -> Batch:
        self._progress.fill_(progress)
        if self._batch is None:
            self._batch = Batch(*(sent(tensor, self._device).clone() for tensor in vars(batch).values()))
        for static, tensor in zip(vars(self._batch).values(), vars(batch).values(), strict=True):
            static.copy_(tensor, non_blocking=True)
        return self._batch

    def _warm_up(self, batch: Batch) -> Metrics:
        self._eager_step_count += 1
        if self._eager_step_count < WARMUP_STEPS:  # lazy initialisation may wait for the device
            with self._on_capture_stream():
                return self._step(batch, self._progress)
        host_rng_state = torch.get_rng_state()
        with self._on_capture_stream(), _record_synchronizations() as synchronizations:
            metrics = self._step(batch, self._progress)
        self._is_capturable = not synchronizations and torch.equal(host_rng_state, torch.get_rng_state())
        return metrics

    def _capture(self, batch: Batch) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            # "thread_local" leaves the host program's other threads free to use CUDA.
            capture = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
            with self._on_capture_stream(), capture:
                metrics = self._step(batch, self._progress)
                self._metric_values = torch.stack([value.float() for _, value in metrics])
        except RuntimeError as error:
            self._is_capturable = False
            warn(f"CUDA graph capture failed, so training continues eagerly and slower: {str(error).splitlines()[0]}")
        else:
            self._graph, self._metric_names = graph, [name for name, _ in metrics]

    @contextlib.contextmanager
    def _on_capture_stream(self) -> Iterator[None]:
        """Autograd and cuBLAS keep state per stream, so warm-up and capture share one."""
        caller_stream = torch.cuda.current_stream()
        self._stream.wait_stream(caller_stream)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            caller_stream.wait_stream(self._stream)


@contextlib.contextmanager
def _record_synchronizations() -> Iterator[list[warnings.WarningMessage]]:
    """Yield a list that holds, on exit, a warning for each time that the host waited for the device."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as records:
        torch.cuda.set_sync_debug_mode(max(1, previous_mode))
        try:
            yield records
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)
    records[:] = [record for record in records if "called a synchronizing" in str(record.message)]
