from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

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
class PiModel(TwoViewMethod):
    """Two noisy passes of the same row should give the same prediction.

        loss = CE(y, p(x')) + weight * ramp * MSE(p(a'), p(a''))

    a is all rows, and the primes are independent views and dropout. Both passes get gradient.
    On an encoder's features the default network is linear: an MLP learns the labels by heart and is flat elsewhere.

    Departures: by default the first view is strong for half the rows, which short runs need, and it predicts with the
    average of the weights. The networks have plain batch norm, not weight norm.
    """

    name = "pi-model"
    family = "consistency"
    tasks = (CLASSIFY, REGRESS)
    citation = "Laine and Aila (2017), Temporal Ensembling for Semi-Supervised Learning"
    own_networks: ClassVar = {"embeddings": "linear"}

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, PiModelStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=8` and `steps=150_000`."""
        return cls(weight=100.0, **PUBLISHED_RECIPE)


PUBLISHED_RECIPE: dict[str, Any] = {
    "ramp": 80 / 300,
    "student_view": "weak",
    "unlabeled_ratio": 12,
    "optimizer": "adamw",
    "learning_rate": 3e-3,
    "weight_decay": 0,
    "schedule": "cosine",
    "warmup": 80 / 300,
    "average_span": 0,
    "flip": True,
}


class PiModelStage(NetworkStage):
    supports_cuda_graph = True

    def __init__(self, run: Run, method: TwoViewMethod) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        rows = torch.cat([batch.labeled, batch.unlabeled])
        first, second = self.together(self.augment(self.method.student_view, rows), self.augment.weak(rows))
        supervised = self.data.task.loss(first[: len(batch.labeled)], batch.targets)
        consistency = self.data.task.disagreement(first, self.data.task.predictions(second))
        weight = self.method.weight * gaussian_ramp(progress, self.method.ramp)
        yield Update(supervised + weight * consistency, consistency=consistency)
