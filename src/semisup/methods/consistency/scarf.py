from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import torch

from semisup.augment.columns import Donors
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.contrastive import info_nce
from semisup.methods.method import NeuralMethod
from semisup.methods.supervised import SupervisedStage
from semisup.networks.heads import dense_head
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class SCARF(NeuralMethod):
    """Learn to match each row with a copy that has many cells from other rows, then fine-tune on the labels.

        pre-training : CE of row i of cos(g(f(u)), g(f(corrupt(u)))) / temperature, against position i
        fine-tuning  : CE(y, p(x)), for the whole network, without the projection head g

    Each corrupted cell has its own donor, and a category moves as one cell. At least one cell is corrupted.

    Departures: both stages have a set length, where the paper stops each on validation rows, and the weights are
    averaged.
    """

    name = "scarf"
    family = "consistency"
    citation = "Bahri et al. (2022), SCARF: Self-Supervised Contrastive Learning using Random Feature Corruption"
    inputs = ("tables",)

    corrupted: float = setting(0.3, "The share of each row's cells that is replaced.", above=0, high=1)
    temperature: float = setting(0.2, "Of the similarities.", above=0)
    finetune_share: float = setting(0.2, "The share of the steps on the labels.", above=0, high=0.99)
    views: Literal["both", "weak", "strong"] = setting("both", "The views of each labelled row to fine-tune on.")
    unlabeled_ratio: int = setting(4, "A pre-training batch, as a multiple of batch_size.", low=1)

    def run(self, run: Run) -> Predictor:
        matching = MatchingStage(run, self)
        run.fit("pre-training", matching, 1 - self.finetune_share)
        stage = SupervisedStage(run, self, self.views, matching.trained_network())
        return run.fit("fine-tuning", stage, self.finetune_share)

    @classmethod
    def paper(cls) -> Self:
        """With `batch_size=128`."""
        return cls(
            corrupted=0.6,
            temperature=1.0,
            unlabeled_ratio=1,
            views="weak",
            augment="none",
            learning_rate=1e-3,
            weight_decay=0,
            schedule="constant",
        )


class MatchingStage(NetworkStage):
    classifies = False

    def __init__(self, run: Run, method: SCARF) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, self.donors, self.unlabeled = method, Donors.of(run.data.rows), run.data.in_use()
        self.heads["projection"] = dense_head(self.feature_width(), 256, 256)
        self.net.head.requires_grad_(False)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        cells = max(1, int(self.method.corrupted * self.donors.columns))
        rows = torch.cat([batch.unlabeled, self.donors.swap_exactly(batch.unlabeled, cells)])
        clean, corrupted = self.heads["projection"](self.net.features(rows)).chunk(2)
        yield Update(info_nce(clean, corrupted, self.method.temperature))
