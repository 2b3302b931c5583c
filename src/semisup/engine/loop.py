"""The training loop for one stage."""

import bisect
import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from semisup.engine.cuda_graph import CudaGraphStep, Metrics, StepFunction
from semisup.engine.curves import Curves
from semisup.engine.randomness import derive_seed, reseed
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import MAIN, Stage
from semisup.losses.ramps import Progress
from semisup.networks.average import Average
from semisup.networks.modes import batch_norms
from semisup.networks.network import UserNetwork

_MOST_VALIDATIONS = 20


def validation_interval(steps: int, validation_rows: int, batch_size: int) -> int:
    """Often enough to find the best state, and never so often that it costs more than training."""
    return max(math.ceil(steps / _MOST_VALIDATIONS), math.ceil(validation_rows / batch_size))


def can_capture(stage: Stage) -> bool:
    """A user's module or augmentation function may depend on Python state, which a replay would freeze."""
    recipe, run = getattr(stage, "recipe", None), stage.run
    return (
        run.placement.device.type == "cuda"
        and run.processes.count == 1
        and stage.supports_cuda_graph
        and recipe is not None
        and recipe.cuda_graph
        and not callable(recipe.augment)
        and not any(isinstance(module, UserNetwork) for module in stage.modules())
    )


@dataclass
class Position:
    step: int = 0
    """Where the stage is in its schedule. A late run skips ahead."""
    steps_run: int = 0
    rounds_started: int = 0
    best_quality: float = -math.inf


class Loop:
    def __init__(self, key: str, stage: Stage, steps: int) -> None:
        self.key, self.stage, self.steps, self.run = key, stage, steps, stage.run
        stage.to(self.run.placement.device)
        self.optimizers = stage.optimizers()
        self.sampler = Sampler(derive_seed(self.run.seed, key), self.run.processes)
        self.curves = Curves(key, steps, self.run.processes)
        self.at = Position()
        self.best: dict[str, Tensor] | None = None
        self._averages = [module for module in stage.modules() if isinstance(module, Average)]
        self._norms = batch_norms(stage)
        self.uses_cuda_graph = can_capture(stage)
        self._step_functions: dict[tuple[int, int], StepFunction] = {}

    @property
    def finished(self) -> bool:
        return self.at.step >= self.steps

    def advance(self, skip_to: int = 0) -> None:
        """Run the next step, or the one at `skip_to` if that is later."""
        before, step = self.at.step, min(self.steps - 1, max(self.at.step, skip_to))
        self._start_rounds(step)
        self.sampler.step = self.at.steps_run
        self._reseed("step", step, self.run.processes.rank)
        progress = (step + 0.5) / self.steps
        if len(self.stage.phases) > 2:
            self.stage.phase_index = bisect.bisect(self.stage.phases, progress) - 1
        batch = self.stage.draw(self.sampler)
        for name, value in self._get_step_function()(batch, progress):
            self.curves.add(step, name, value)
        for average in self._averages:
            average.update((step + 1) / self.steps, (step + 1 - before) / self.steps)
        if self.run.processes.count > 1:
            statistics = [value for norm in self._norms for value in (norm.running_mean, norm.running_var)]
            self.run.processes.average_in_place([value for value in statistics if value is not None])
        self.stage.finish_step(batch)
        self.at.step, self.at.steps_run = step + 1, self.at.steps_run + 1

    def _apply_updates(self, batch: Batch, progress: Progress) -> Metrics:
        metrics: Metrics = []
        for update in self.stage.step(batch, progress):
            if not torch.is_grad_enabled():
                raise RuntimeError(f"The stage {self.key!r} yields inside torch.no_grad(). Yield after that block.")
            self.optimizers[update.optimizer].minimize(update.loss, progress, self.run.processes)
            loss_name = "loss" if update.optimizer == MAIN else f"{update.optimizer}_loss"
            metrics += [(name, value.detach()) for name, value in [(loss_name, update.loss), *update.figures.items()]]
        return metrics

    def _get_step_function(self) -> StepFunction:
        """Shapes and branches may change with the round and the phase, so each pair gets its own graph."""
        if not self.uses_cuda_graph:
            return self._apply_updates
        key = self.at.rounds_started, self.stage.phase_index
        if key not in self._step_functions:
            self._step_functions = {key: CudaGraphStep(self._apply_updates, self.run.placement.device)}
        return self._step_functions[key]

    def validate_if_due(self) -> None:
        if self.run.data.validation is None or not self.stage.classifies:
            return
        interval = validation_interval(self.steps, len(self.run.data.validation[0]), self.run.batch_size)
        if self.at.steps_run % interval and not self.finished:
            return
        self.check()
        quality = self.stage.quality()
        self.curves.record(self.at.step - 1, "validation", quality)
        if quality >= self.at.best_quality:
            self.at.best_quality, self.best = quality, copy.deepcopy(self.stage.state_dict())

    def check(self) -> None:
        """Stop before NaN weights can be kept."""
        self.curves.flush()
        values = [v for v in self.stage.state_dict().values() if isinstance(v, Tensor) and v.is_floating_point()]
        if any(value.isnan().any() for value in values) or not all(p.isfinite().all() for p in self.stage.parameters()):
            raise self.curves.divergence("its weights are no longer finite", self.at.step - 1)

    def finish(self) -> None:
        self.check()
        if self.best is not None:
            self.stage.load_state_dict(self.best)
        self.best, self.optimizers, self._step_functions = None, {}, {}

    def state_dict(self) -> dict[str, Any]:
        optimizers = {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()}
        state = {"stage": self.stage.state_dict(), "optimizers": optimizers, "best": self.best}
        return copy.deepcopy(state | {"at": vars(self.at), "curves": self.curves.sums})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stage.load_state_dict(state["stage"])
        for name, optimizer_state in state["optimizers"].items():
            self.optimizers[name].load_state_dict(optimizer_state)
        self.at, self.best, self.curves.sums = Position(**state["at"]), state["best"], state["curves"]

    def _start_rounds(self, step: int) -> None:
        while self.at.rounds_started <= step * self.stage.rounds // self.steps:
            self._reseed("round", self.at.rounds_started)
            self.stage.start_round(self.at.rounds_started)
            self.at.rounds_started += 1

    def _reseed(self, *name: object) -> None:
        reseed(self.run.placement.device, self.run.seed, self.key, *name)
