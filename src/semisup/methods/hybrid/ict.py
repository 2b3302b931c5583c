from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch

from semisup.base.settings import documented, setting
from semisup.data.tasks import CLASSIFY, REGRESS
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import gaussian_ramp
from semisup.methods.method import OneViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class ICT(OneViewMethod):
    """Interpolation consistency: the prediction for a blend of two rows should be the blend of their predictions.

        loss = CE on mixed labelled pairs
               + weight * ramp * MSE(p_student(mix(u_i, u_j)), mix(p_teacher(u_i), p_teacher(u_j)))

    The teacher is the running average of the student, sees only unmixed rows, and makes the predictions.

    Departures: each pair draws its own share, where the authors draw one for a batch. Their code mixes the teacher's
    scores; this mixes probabilities, as the paper does.
    """

    name = "ict"
    family = "hybrid"
    tasks = (CLASSIFY, REGRESS)
    citation = "Verma et al. (2019), Interpolation Consistency Training for Semi-Supervised Learning"
    needs_continuous_rows = True

    weight: float = 30.0
    ramp: float = 0.05
    alpha: float = setting(0.3, "Shares are drawn from Beta(alpha, alpha).", above=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, ICTStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=100` and `steps=180_000`."""
        return cls(
            weight=100.0,
            ramp=0.25,
            alpha=1.0,
            unlabeled_ratio=1,
            labeled_view="weak",
            unlabeled_view="weak",
            optimizer="sgd",
            learning_rate=0.1,
            weight_decay=1e-4,
            schedule="cosine",
            warmup=0,
            average_span=1 / 180,
            dropout=0,
            flip=True,
        )


class ICTStage(NetworkStage):
    mixes_rows = True

    def __init__(self, run: Run, method: ICT) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, task = self.method, self.data.task
        labeled, unlabeled = method.views_of(batch, self.augment)
        with torch.no_grad():
            teacher = task.predictions(self.average(unlabeled))
        pairs, guessed_pairs = self.augment.mix(labeled, method.alpha), self.augment.mix(unlabeled, method.alpha)
        on_labeled, on_unlabeled = self.together(pairs.rows(labeled), guessed_pairs.rows(unlabeled))
        supervised = task.loss(on_labeled, pairs.targets(task.as_predictions(batch.targets)))
        consistency = task.disagreement(on_unlabeled, guessed_pairs.targets(teacher))
        weight = method.weight * gaussian_ramp(progress, method.ramp)
        yield Update(supervised + weight * consistency, consistency=consistency)
