from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch

from semisup.base.settings import documented
from semisup.data.tasks import CLASSIFY, REGRESS
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import gaussian_ramp
from semisup.methods.method import TwoViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class MeanTeacher(TwoViewMethod):
    """Train a student to agree with the running average of its own weights.

        loss = CE(y, p_student(x')) + weight * ramp * MSE(p_student(a'), p_teacher(a''))

    a is all rows, and the primes are independent views. The teacher is never optimised, runs with its own
    dropout and batch-norm statistics, and makes the predictions. `average_span` sets its memory.

    Departures: by default the student gets the strong view of half the rows, which short runs need, where the paper's
    gets a weak one. The paper's optional second head is left out.
    """

    name = "mean-teacher"
    family = "consistency"
    tasks = (CLASSIFY, REGRESS)
    citation = "Tarvainen and Valpola (2017), Mean teachers are better role models"

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, MeanTeacherStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=50` and `steps=150_000`."""
        return cls(
            weight=100.0,
            ramp=40 / 150,
            student_view="weak",
            unlabeled_ratio=1,
            optimizer="adamw",
            learning_rate=3e-3,
            weight_decay=0,
            schedule="constant",
            warmup=40 / 150,
            average_span=1 / 150,
            flip=True,
        )


class MeanTeacherStage(NetworkStage):
    supports_cuda_graph = True

    def __init__(self, run: Run, method: TwoViewMethod) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        rows = torch.cat([batch.labeled, batch.unlabeled])
        with torch.no_grad():
            teacher = self.data.task.predictions(self.average(self.augment.weak(rows)))
        student = self.net(self.augment(self.method.student_view, rows))
        supervised = self.data.task.loss(student[: len(batch.labeled)], batch.targets)
        consistency = self.data.task.disagreement(student, teacher)
        weight = self.method.weight * gaussian_ramp(progress, self.method.ramp)
        yield Update(supervised + weight * consistency, consistency=consistency)
