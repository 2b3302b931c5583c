"""What a method works with: the data, fresh networks, and training that resumes by itself."""

import contextlib
import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from semisup.augment.choice import choose_views
from semisup.augment.views import Views
from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.base.placement import Placement
from semisup.base.processes import Processes
from semisup.data.dataset import Dataset
from semisup.data.tasks import REGRESS
from semisup.engine.board import Board
from semisup.engine.checkpoint import Checkpoint
from semisup.engine.interrupts import deferred_interrupts
from semisup.engine.loop import Loop
from semisup.engine.plan import Plan, stage_steps
from semisup.engine.randomness import own_generators, reseed
from semisup.engine.recipe import Recipe
from semisup.engine.stage import Stage
from semisup.networks.blueprint import Blueprint
from semisup.networks.compiling import agrees_with_eager
from semisup.networks.modes import noiseless, recompute_statistics
from semisup.networks.network import Network, UserNetwork
from semisup.networks.predictor import NetworkPredictor, Predictor

CLEAN_ROWS = 512
"""Batch-norm statistics are recomputed on up to this many rows."""
_SECONDS_BETWEEN_REPORTS = 0.25
_LAST_ROUND_END = 0.92


@dataclass
class Run:
    data: Dataset
    blueprint: Blueprint
    plan: Plan
    batch_size: int
    seed: int
    placement: Placement = field(default_factory=Placement)
    processes: Processes = field(default_factory=Processes)
    clock: Clock = field(default_factory=Clock)
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(None, Processes()))

    is_rehearsal: ClassVar[bool] = False
    """If so, nothing is learnt yet, and a method that chooses by what it learns should take the costlier way."""

    def __post_init__(self) -> None:
        self.steps_run = 0
        self.steps_skipped = 0
        self.curves: list[dict[str, Any]] = []
        self.findings: dict[str, Any] = {}
        """Plain values that a method wants saved with the model and shown in the report."""
        self.warnings: list[str] = []
        self.labels_alone: Predictor | None = None
        """The labels-only model that a method compared itself with, if it did."""
        self.assigned: Tensor | None = None
        """Each row's cluster, where that is not simply the predictor's guess."""
        self.held_out: tuple[Tensor, Tensor] | None = None
        """Numbers, and what was predicted for them without their labels."""
        self.board: Board | None = None
        self._part = "", 1.0
        self._reserved = 0.0
        self._shares: dict[str, float] = {}

    def execute(self, method: Callable[["Run"], Predictor]) -> Predictor:
        self._continue_from("start")
        with torch.enable_grad():
            return method(self)

    def total_steps(self) -> int:
        """For a method whose stages' shares depend on it. A time budget is then planned twice."""
        return self.plan.steps

    @contextlib.contextmanager
    def part(self, data: Dataset, name: str = "", share: float = 1.0) -> Iterator[None]:
        """Let a method run on other `data`, with `name` before its keys, in `share` of the steps."""
        before = self.data, self._part
        self.data, self._part = data, (self._part[0] + name, self._part[1] * share)
        try:
            yield
        finally:
            self.data, self._part = before

    def network(self, recipe: Recipe) -> Network:
        """A newly initialised network, the same in every process."""
        network = self.blueprint.build(self.placement, recipe.dropout, recipe.stochastic_depth)
        if recipe.compile:
            self._compile(network)
        return network

    def _compile(self, network: Network) -> None:
        if isinstance(network, UserNetwork):
            raise InputError("compile is for built-in and pretrained networks. Call compile() on your own module.")
        probe = copy.deepcopy(network)
        with own_generators(self.placement.device), noiseless(probe.body):
            agrees = agrees_with_eager(probe, self.data.rows.spread(self.batch_size))
        if not agrees:
            raise InputError("The compiled network gives other results than the plain one here. Leave compile off.")
        network.compiled = True

    def views(self, recipe: Recipe) -> Views:
        return choose_views(
            self.data.rows, recipe.augment, recipe.flip, self.data.rewritten, self.data.task.name == REGRESS
        )

    def predictor(self, network: Network) -> NetworkPredictor:
        """Take over `network`, with batch-norm statistics from clean rows instead of augmented ones."""
        generator = torch.Generator().manual_seed(self.seed)
        rows = self.data.in_use()
        chosen = rows[torch.randperm(len(rows), generator=generator)[:CLEAN_ROWS]]
        predictor = NetworkPredictor.of(network, self.blueprint)
        parts = -(-len(chosen) // max(64, predictor.batch_rows(self.data.rows)))
        recompute_statistics(network, (self.data.rows[part] for part in chosen.tensor_split(parts)))
        return predictor

    def fit(self, key: str, stage: Stage, share: float = 1.0) -> Predictor:
        """Train `stage` for `share` of the run's steps, or restore it if an earlier run did."""
        return self._fit(self._part[0] + key, stage, self._part[1] * share)

    def _fit(self, key: str, stage: Stage, share: float) -> Predictor:
        if key in self._shares:
            raise RuntimeError(f"The stage key {key!r} is used twice.")
        loop = Loop(key, stage, stage_steps(self.plan.steps, sum(self._shares.values()), share))
        self._shares[key] = share
        if f"stage/{key}" in self.checkpoint.entries:
            loop.load_state_dict(self.checkpoint.entries[f"stage/{key}"])
        if not loop.finished:
            self._train(loop)
        self.steps_run += loop.at.steps_run
        self.steps_skipped += loop.steps - loop.at.steps_run
        self.curves += loop.curves.points()
        self._continue_from(key)
        return stage.predictor()

    def once[T](self, key: str, function: Callable[[], T]) -> T:
        """The result of costly work, as tensors and plain values. A resumed run does not repeat it."""
        return self._once(self._part[0] + key, function)

    def _once[T](self, key: str, function: Callable[[], T]) -> T:
        if f"once/{key}" not in self.checkpoint.entries:
            self.checkpoint.entries[f"once/{key}"] = self.processes.from_first(function())
        self._continue_from(key)
        return copy.deepcopy(self.checkpoint.entries[f"once/{key}"])

    def rounds(self, count: int, seconds: float, work: str = "fitting") -> Iterator[int]:
        """Count through work that is no stage, and leave out the rounds that the budget has no room for.

        `seconds` is what the first round is expected to take.
        """
        with self.clock.bar(work, count) as bar:
            for number in range(count):
                began = self.clock.elapsed
                late = began + seconds + self._reserved > _LAST_ROUND_END * (self.clock.budget or math.inf)
                if self.processes.largest(late)[0]:
                    self.steps_skipped += count - number
                    return
                yield number
                bar.update()
                seconds = self.clock.elapsed - began

    def reserve_time_for(self, *predictors: Predictor, extra_seconds: float = 0.0) -> None:
        """Have `rounds` leave the time that these need to predict for every row, and `extra_seconds`."""
        if self.clock.budget is not None:
            row_count = len(self.data.rows)
            self._reserved = extra_seconds + sum(self.seconds_to_predict(each, row_count) for each in predictors)

    def seconds_to_predict(self, predictor: Predictor, rows: int) -> float:
        if self.data.rows.nodes is not None:  # a few nodes may take as long as all
            return self.timed(lambda: predictor.scores(self.data.rows))[1] * math.ceil(rows / len(self.data.rows))
        index = torch.arange(min(len(self.data.rows), predictor.batch_rows(self.data.rows), 1024))
        return rows * min(self.timed(lambda: predictor.scores(self.data.rows, index))[1] for _ in range(2)) / len(index)

    def timed[T](self, function: Callable[[], T]) -> tuple[T, float]:
        """The result, and the seconds that the slowest process took."""
        began = time.perf_counter()
        result = function()
        self.placement.synchronize()
        return result, self.processes.largest(time.perf_counter() - began)[0]

    def unlabeled_scores(self, predictor: Predictor) -> Tensor:
        return predictor.scores(self.data.rows, self.data.unlabeled)

    def quality(self, predictor: Predictor) -> float:
        assert self.data.validation is not None
        rows, targets = self.data.validation
        return self.processes.from_first(self.data.task.quality(predictor.scores(rows), targets))

    def best(self, *predictors: Predictor) -> Predictor:
        """The last of them, unless validation rows prefer an earlier one."""
        return predictors[-1] if self.data.validation is None else max(reversed(predictors), key=self.quality)

    def _continue_from(self, key: str) -> None:
        """What a method does next is then the same in every process, and whether or not `key` was restored."""
        reseed(self.placement.device, self.seed, "after", key)

    def _train(self, loop: Loop) -> None:
        skip_to, reported = 0.0, time.perf_counter()
        with (
            deferred_interrupts(self.checkpoint.path is not None) as interrupts,
            self.clock.bar(f"training {loop.key}", loop.steps) as bar,
        ):
            while True:
                began = time.perf_counter()
                loop.advance(int(skip_to))
                now = time.perf_counter()
                loop.validate_if_due()
                if loop.finished:
                    break
                skip_to, stop, save, report = self.processes.largest(
                    max(0, loop.steps - self.plan.steps_in_time(loop.key, self.clock, now - began)),
                    bool(interrupts),
                    self.checkpoint.due,
                    now - reported > _SECONDS_BETWEEN_REPORTS,
                )
                if report:
                    reported = now
                    bar.set_postfix(self._report(loop), refresh=False)
                    bar.update(loop.at.step - bar.n)
                if stop or save:
                    loop.check()
                    self._save(loop)
                if stop:
                    raise KeyboardInterrupt
            self._report(loop)
            loop.finish()
            self._save(loop)

    def _report(self, loop: Loop) -> dict[str, float]:
        figures = loop.curves.flush()
        if self.board is not None:
            self.board.write(loop.key, loop.at.step, figures)
        return figures

    def _save(self, loop: Loop) -> None:
        if self.checkpoint.path is not None:
            self.checkpoint.entries[f"stage/{loop.key}"] = loop.state_dict()
            self.checkpoint.write()
