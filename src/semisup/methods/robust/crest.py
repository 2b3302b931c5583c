from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.data.dataset import Dataset
from semisup.engine.run import Run
from semisup.losses.targets import rank_in_class
from semisup.methods.hybrid.fixmatch import FixMatchStage, Thresholded
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class CReST(Thresholded):
    """Train FixMatch in generations, and add to the labels most of the guesses for rare classes and few for large ones.

        share of the class of rank r = (N_(K+1-r) / N_1)^power, where N_1 is the most labels that a class has

    A guess of a rare class is seldom made and seldom wrong. Each generation adds the surest share of each class's
    guesses to the original labels. With `last_temperature` under 1 it is CReST+: guesses are aligned to shares^t, where
    t falls from 1 over the generations, and the shares are `class_prior` or else the labels'.

    Departure: by default a generation goes on from the last one's weights, since minutes are too few to start afresh.
    """

    name = "crest"
    family = "robust"
    citation = (
        "Wei et al. (2021), CReST: A Class-Rebalancing Self-Training Framework for Imbalanced Semi-Supervised Learning"
    )

    generations: int = setting(3, "The number of trainings.", low=1)
    power: float = setting(1 / 3, "The larger, the fewer guesses of large classes are added.", low=0)
    last_temperature: float | None = setting(0.3, "t in the last generation. None aligns nothing.", low=0, high=1)
    restart: bool = setting(False, "Start each generation from new weights.")

    def run(self, run: Run) -> Predictor:
        data, network, models = run.data, None, list[Predictor]()
        for generation in range(self.generations):
            if models:
                scores = run.once(f"guesses {generation}", partial(run.unlabeled_scores, models[-1]))
                data = self.with_guesses(run.data, scores.softmax(-1))
            with run.part(replace(data, class_prior=self.wanted_shares(run.data, generation))):
                stage = FixMatchStage(run, self, network)
                models.append(run.fit(f"generation {generation + 1}", stage, 1 / self.generations))
            network = None if self.restart else stage.trained_network()
        return run.best(*models)

    def wanted_shares(self, data: Dataset, generation: int) -> Tensor | None:
        if self.last_temperature is None:
            return None
        temperature = 1 + (self.last_temperature - 1) * generation / max(1, self.generations - 1)
        return F.normalize(data.expected_shares() ** temperature, p=1, dim=0)

    def with_guesses(self, data: Dataset, probabilities: Tensor) -> Dataset:
        confidence, guess = probabilities.max(-1)
        quotas = self.added_shares(data.label_counts()) * guess.bincount(minlength=data.task.outputs)
        chosen = (rank_in_class(confidence, guess) < quotas[guess]) & (data.targets[data.unlabeled] < 0)
        rows = data.unlabeled[chosen]
        return replace(
            data, targets=data.targets.index_put((rows,), guess[chosen]), labeled=torch.cat([data.labeled, rows])
        )

    def added_shares(self, counts: Tensor) -> Tensor:
        """By rank, whichever numbers the classes have."""
        rising, order = counts.sort(stable=True)
        return (rising.flip(0) / rising[-1])[order.argsort()] ** self.power

    @classmethod
    def paper(cls) -> Self:
        """CReST+ for long-tailed CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=6 * 2**16`."""
        return cls.with_published_recipe(threshold=0.95, generations=6, last_temperature=0.5, restart=True)
