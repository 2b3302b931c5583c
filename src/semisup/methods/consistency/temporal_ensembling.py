from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.views import View
from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import gaussian_ramp
from semisup.methods.consistency.pi_model import PUBLISHED_RECIPE
from semisup.methods.method import TwoViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class TemporalEnsembling(TwoViewMethod):
    """Train each row towards the running average of its own earlier predictions.

        loss = CE(y, p(x')) + weight * ramp * MSE(p(a'), Z / (1 - decay^visits))
        Z    = decay * Z + (1 - decay) * p(a'), at each visit

    a is all rows. It needs one pass a step, but a row's target changes only once an epoch, so a run has to see each
    row many times.

    Departures: Z is updated and corrected by each row's own visits, and a row on its first visit adds nothing. By
    default half of the rows get the strong view, and it predicts with the average of the weights.
    """

    name = "temporal-ensembling"
    family = "consistency"
    citation = "Laine and Aila (2017), Temporal Ensembling for Semi-Supervised Learning"

    student_view: View = setting("mixed", "The view of every row.")
    decay: float = setting(0.6, "The share of its ensemble that a row keeps at a visit.", low=0, high=0.999)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, TemporalEnsemblingStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=8` and `steps=150_000`."""
        return cls(weight=30.0, decay=0.6, **PUBLISHED_RECIPE)


class TemporalEnsemblingStage(NetworkStage):
    ensemble: Tensor
    """Z. A row sums to 1 - decay^visits, so it carries its own correction."""

    def __init__(self, run: Run, method: TemporalEnsembling) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method
        self.register_buffer("ensemble", torch.zeros(len(run.data.rows), run.data.task.outputs))

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        index = torch.cat([batch.labeled_index, batch.unlabeled_index])
        scores = self.net(self.augment(self.method.student_view, torch.cat([batch.labeled, batch.unlabeled])))
        probabilities, targets = scores.softmax(-1), self.targets(index)
        consistency = ((probabilities - targets).square() * targets.any(-1, keepdim=True)).mean()
        supervised = F.cross_entropy(scores[: len(batch.labeled)], batch.targets)
        weight = self.method.weight * gaussian_ramp(progress, self.method.ramp)
        yield Update(supervised + weight * consistency, consistency=consistency)

        rows, latest = self.run.processes.mean_by_row(index, probabilities.detach())
        self.ensemble[rows] = torch.lerp(latest, self.ensemble[rows], self.method.decay)

    def targets(self, index: Tensor) -> Tensor:
        return F.normalize(self.ensemble[sent(index, self.ensemble.device)], p=1)
