from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import gaussian_ramp
from semisup.losses.targets import probability_mse
from semisup.methods.method import TwoViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class DualStudent(TwoViewMethod):
    """Two independent students, each of which teaches the other the rows on which it is the more stable.

        stable_i = both views give i the same class, and one of them with a confidence over `threshold`
        learns_i = j is stable, and i is not or its two views are further apart than j's
        loss_i   = CE(y, p_i(x')) + weight * ramp * MSE(p_i(a'), p_i(a''))
                   + stability_weight * ramp * mean over u of learns_i * MSE(p_i(u'), p_j(u''))

    a is all rows. The second view has no gradient. The first student makes the predictions.

    Departures: by default the first view is half strong, and the weights are averaged for prediction. The second head
    that the authors' code takes from Mean Teacher is left out.
    """

    name = "dual-student"
    family = "consistency"
    citation = "Ke et al. (2019), Dual Student: Breaking the Limits of the Teacher in Semi-supervised Learning"

    weight: float = 10.0
    stability_weight: float = setting(50.0, "The weight of the other student's teaching.", low=0)
    threshold: float = setting(0.8, "The confidence that makes a row stable.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, DualStudentStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=50` and `steps=294_000`."""
        return cls(
            weight=20.0,
            stability_weight=100.0,
            ramp=5 / 300,
            student_view="weak",
            unlabeled_ratio=1,
            optimizer="sgd",
            learning_rate=0.1,
            weight_decay=1e-4,
            schedule="cosine",
            warmup=0,
            average_span=0,
            flip=True,
        )


class DualStudentStage(NetworkStage):
    def __init__(self, run: Run, method: DualStudent) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, self.peer = method, run.network(method)
        self.students = {"first": self.net, "second": self.peer}

    def optimizers(self) -> dict[str, Optimizer]:
        return {name: Optimizer(student, self.method) for name, student in self.students.items()}

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, count = self.method, len(batch.labeled)
        rows = torch.cat([batch.labeled, batch.unlabeled])
        trained, weak = self.augment(method.student_view, rows), self.augment.weak(rows)
        targets = torch.stack([self.guess(weak, student) for student in self.students.values()])
        scores = [student(trained) for student in self.students.values()]
        learns = self.who_learns(torch.stack(scores).detach().softmax(-1)[:, count:], targets[:, count:])

        for own, name in enumerate(self.students):
            consistency = probability_mse(scores[own], targets[own])
            gaps = (scores[own][count:].softmax(-1) - targets[1 - own, count:]).square().mean(-1)
            unsupervised = method.weight * consistency + method.stability_weight * (learns[own] * gaps).mean()
            supervised = F.cross_entropy(scores[own][:count], batch.targets)
            loss = supervised + gaussian_ramp(progress, method.ramp) * unsupervised
            yield Update(loss, name, consistency=consistency, taught_rate=learns[own].mean())

    def who_learns(self, first: Tensor, second: Tensor) -> Tensor:
        """From both views' probabilities, of the shape (student, row, class): 1 where a student learns a row."""
        sure = torch.maximum(first.amax(-1), second.amax(-1)) > self.method.threshold
        stable = sure & (first.argmax(-1) == second.argmax(-1))
        gaps = (first - second).square().sum(-1)
        return (stable.flip(0) & (~stable | (gaps > gaps.flip(0)))).float()
