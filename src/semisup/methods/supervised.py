from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import torch

from semisup.base.settings import documented, setting
from semisup.data.tasks import CLASSIFY, REGRESS
from semisup.engine.recipe import Recipe
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.methods.method import ADJUSTMENT_HELP, NeuralMethod
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class Supervised(NeuralMethod):
    """Train on the labelled rows alone: the baseline that every other method has to beat.

    It has the same networks, augmentation, optimiser and weight average as the others, as Oliver et al.
    (2018) ask of a baseline. Not even the scaling of its inputs sees an unlabelled row. On a graph, it sees
    the labelled nodes' own features.
    """

    name = "supervised"
    tasks = (CLASSIFY, REGRESS)
    inputs = ("images", "tables", "text", "graphs")
    uses_unlabeled = False

    views: Literal["both", "weak", "strong"] = setting("both", "The views of each labelled row to train on.")
    logit_adjustment: float = setting(0.0, ADJUSTMENT_HELP, low=0)

    def run(self, run: Run) -> Predictor:
        stage = SupervisedStage(run, self, self.views)
        stage.adjust_logits(self.logit_adjustment)
        return run.fit(self.name, stage)

    @classmethod
    def paper(cls) -> Self:
        """The baseline that goes with FixMatch's settings."""
        return cls(
            views="weak",
            optimizer="sgd",
            schedule="partial-cosine",
            warmup=0,
            flip=True,
            average_span=1000 / 2**20,
        )


class SupervisedStage(NetworkStage):
    supports_cuda_graph = True

    def __init__(self, run: Run, recipe: Recipe, views: str = "both", net: Network | None = None) -> None:
        super().__init__(run, recipe, net=net)
        weak, strong = self.augment.weak, self.augment.strong
        self.views = {"both": [weak, strong], "weak": [weak], "strong": [strong]}[views]

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        scores = self.net(torch.cat([view(batch.labeled) for view in self.views]))
        yield Update(self.loss_on_labels(scores, batch.targets.repeat(len(self.views))))
