import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.optimizer import SCHEDULES, Optimizer
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import MAIN, NetworkStage, Stage, Update
from semisup.methods.consistency.mean_teacher import MeanTeacherStage
from semisup.methods.consistency.pi_model import PiModelStage
from semisup.methods.method import TwoViewMethod
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor

_OVERHANG = 7 / 6
"""The first descent stops short of its schedule's end, so that the rate never reaches 0."""


@documented
@dataclass(kw_only=True)
class SWA(TwoViewMethod):
    """Stochastic weight averaging: run a consistency method in cycles, and average the weights at their ends.

    The loss is that of `base`. The rate first falls for `descent` cycles' time. Then the last of those cycles is
    replayed `cycles` times. The student's weights at the end of the descent and of each replay are averaged with
    equal shares, and batch norm's statistics are recomputed. The average only predicts; it never gives targets.

    Departures: those of the base method.
    """

    name = "swa"
    family = "consistency"
    citation = (
        "Athiwaratkun et al. (2019), There Are Many Consistent Explanations of Unlabeled Data: Why You Should Average"
    )

    base: Literal["mean-teacher", "pi-model"] = setting("mean-teacher", "The method that is trained.")
    descent: int = setting(6, "The length of the first descent, in cycles.", low=1)
    cycles: int = setting(4, "The cycles after it.", low=0)
    schedule: Literal["linear", "cosine", "partial-cosine", "constant"] = "cosine"

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, AveragingStage(run, self))

    def snapshots_per_cycle(self) -> int:
        return 1

    def first_snapshot(self) -> int:
        """The cycles that have gone by at the first snapshot."""
        return self.descent

    def rate(self, progress: float) -> float:
        cycles = progress * (self.descent + self.cycles)
        if cycles > self.descent:
            cycles = self.descent - 1 + cycles % 1
        return SCHEDULES[self.schedule](cycles / (self.descent * _OVERHANG))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=50` and `steps=1_100_000`."""
        return cls(
            weight=200.0,
            ramp=5 / 1200,
            cycles=34,
            student_view="weak",
            unlabeled_ratio=1,
            optimizer="sgd",
            learning_rate=0.1,
            weight_decay=1e-4,
            warmup=0,
            average_span=33 / 1_100_000,
            flip=True,
        )


class AveragingStage(Stage):
    """Each round ends with a snapshot, once they have begun. The last one is taken by `predictor`."""

    snapshots: Tensor

    def __init__(self, run: Run, method: SWA) -> None:
        super().__init__(run)
        self.method = method
        self.base: NetworkStage = (MeanTeacherStage if method.base == "mean-teacher" else PiModelStage)(run, method)
        self.rounds = (method.descent + method.cycles) * method.snapshots_per_cycle()
        self.mean = copy.deepcopy(self.base.net).requires_grad_(False)
        self.register_buffer("snapshots", torch.zeros(()))

    def optimizers(self) -> dict[str, Optimizer]:
        optimizers = self.base.optimizers()
        optimizers[MAIN].schedule = self.method.rate
        return optimizers

    def draw(self, sampler: Sampler) -> Batch:
        return self.base.draw(sampler)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        return self.base.step(batch, progress)

    def finish_step(self, batch: Batch) -> None:
        self.base.finish_step(batch)

    def start_round(self, index: int) -> None:
        if index and index >= self.method.first_snapshot() * self.method.snapshots_per_cycle():
            self._add_snapshot(self.mean)
            self.snapshots += 1

    def round_growth(self, growth: float) -> float:
        return 1.0

    def predictor(self) -> Predictor:
        return self.run.predictor(self._add_snapshot(copy.deepcopy(self.mean)))

    @torch.no_grad()
    def _add_snapshot(self, mean: Network) -> Network:
        for averaged, latest in zip(mean.parameters(), self.base.net.parameters(), strict=True):
            averaged.lerp_(latest, 1 / (self.snapshots + 1))
        for own, current in zip(mean.buffers(), self.base.net.buffers(), strict=True):
            own.copy_(current)
        return mean
