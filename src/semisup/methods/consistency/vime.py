from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import nn

from semisup.augment.columns import Donors
from semisup.augment.views import View
from semisup.base.errors import InputError
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.methods.method import NeuralMethod
from semisup.networks.modes import evaluating
from semisup.networks.network import Network, linear_inputs
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class VIME(NeuralMethod):
    """An encoder learns to spot and repair cells from other rows; a predictor on it learns to ignore them.

        encoder   : binary CE of which cells changed + repair_weight * MSE of the clean row
        predictor : CE(y, p(x)) + weight * the variance of its scores over `views` corruptions of u

    The predictor is the network's last two linear layers, or its last if it has only two. All before is the encoder,
    which is frozen in the second stage. A category moves as one cell.

    Departures: features are standardised, so the repair has no sigmoid. Both stages have a set length, where the
    paper stops early, so labelled rows are augmented: else a long run learns them by heart and is flat elsewhere. The
    weights are averaged.
    """

    name = "vime"
    family = "consistency"
    citation = "Yoon et al. (2020), VIME: Extending the Success of Self- and Semi-supervised Learning to Tabular Domain"
    inputs = ("tables",)

    corrupted: float = setting(0.1, "Each cell's chance of being replaced.", low=0, high=1)
    repair_weight: float = setting(2.0, "The weight of the repair, beside spotting the cells.", low=0)
    weight: float = setting(0.02, "The weight of the variance.", low=0)
    labeled_view: View = setting("mixed", "The view of the labelled rows.")
    views: int = setting(3, "The corruptions of each unlabelled row.", low=2)
    encoder_share: float = setting(0.4, "The share of the steps for the encoder.", above=0, high=0.99)
    unlabeled_ratio: int = setting(3, "Unlabelled rows per labelled row in a step.", low=1)

    def run(self, run: Run) -> Predictor:
        repairing = RepairingStage(run, self)
        run.fit("encoder", repairing, self.encoder_share)
        return run.fit("predictor", PredictorStage(run, self, repairing.trained_network()), 1 - self.encoder_share)

    @classmethod
    def paper(cls) -> Self:
        """With `batch_size=128`."""
        return cls(corrupted=0.3, weight=1.0, unlabeled_ratio=1, augment="none", learning_rate=1e-3, weight_decay=0)


class VIMEStage(NetworkStage):
    def __init__(self, run: Run, method: VIME, net: Network | None = None) -> None:
        super().__init__(run, method, method.unlabeled_ratio, net)
        self.method, self.donors = method, Donors.of(run.data.rows)
        with torch.no_grad(), evaluating(self.net), linear_inputs(self.net) as seen:
            self.net(run.data.rows[torch.tensor([0])])
        if len(seen) < 2:
            raise InputError("The method 'vime' needs a network with two linear layers or more.")
        self.depth = min(2, len(seen) - 1)
        self.width = seen[-self.depth][1].numel()
        self.upper = {parameter for layer, _ in seen[-self.depth :] for parameter in layer.parameters()}


class RepairingStage(VIMEStage):
    classifies = False

    def __init__(self, run: Run, method: VIME) -> None:
        super().__init__(run, method)
        self.heads["spot"] = nn.Linear(self.width, self.donors.columns)
        self.heads["repair"] = nn.Linear(self.width, run.data.rows.width)
        for parameter in self.upper:
            parameter.requires_grad_(False)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        corrupted = self.donors.swap(batch.unlabeled, self.method.corrupted)
        with linear_inputs(self.net) as seen:
            self.net(corrupted)
        code = seen[-self.depth][1].flatten(1).float()
        changed = self.donors.changed(batch.unlabeled, corrupted)
        spotting = F.binary_cross_entropy_with_logits(self.heads["spot"](code), changed)
        repair = F.mse_loss(self.heads["repair"](code), batch.unlabeled)
        yield Update(spotting + self.method.repair_weight * repair, spotting=spotting, repair=repair)


class PredictorStage(VIMEStage):
    def __init__(self, run: Run, method: VIME, net: Network) -> None:
        super().__init__(run, method, net)
        for parameter in self.net.parameters():
            parameter.requires_grad_(parameter in self.upper)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        corrupted = self.donors.swap(torch.cat([batch.unlabeled] * self.method.views), self.method.corrupted)
        labeled, unlabeled = self.together(self.augment(self.method.labeled_view, batch.labeled), corrupted)
        variance = unlabeled.unflatten(0, (self.method.views, -1)).var(0, correction=0).mean()
        yield Update(F.cross_entropy(labeled, batch.targets) + self.method.weight * variance, variance=variance)
