from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import nn

from semisup.augment.geometry import quarter_turns
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import linear_ramp
from semisup.methods.method import OneViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class S4LRotation(OneViewMethod):
    """Beside the classes, learn to tell by which quarter turn an image was rotated.

        loss = CE(y, p(x)) + weight * ramp * (rotation CE on x + rotation CE on u) / 2

    Every image appears in all four turns, and a second head reads the turn from the shared features.

    Departures: by default only upright copies learn their class, since a turn makes a 6 a 9; `turned_labels` gives
    the paper's loss. Of an oblong image only the middle square is turned. The weights are averaged.
    """

    name = "s4l-rotation"
    family = "pseudo_labeling"
    citation = "Zhai et al. (2019), S4L: Self-Supervised Semi-Supervised Learning"
    inputs = ("images",)
    needs_pixels = True

    ramp: float = 0.0
    unlabeled_ratio: int = 1
    turned_labels: bool = setting(False, "Learn the class from all four turns of a labelled image.")

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, RotationStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For ImageNet, with `batch_size=256` and `steps=100_000`."""
        return cls(
            turned_labels=True, labeled_view="weak", unlabeled_view="weak", learning_rate=0.03, **PUBLISHED_RECIPE
        )


PUBLISHED_RECIPE: dict[str, Any] = {"weight": 1.0, "optimizer": "sgd", "weight_decay": 1e-3, "flip": True}


class RotationStage(NetworkStage):
    def __init__(self, run: Run, method: S4LRotation) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method
        self.heads["rotation"] = nn.Linear(self.feature_width(), 4)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        labeled, unlabeled = self.method.views_of(batch, self.augment)
        turned, turns = quarter_turns(torch.cat([labeled, unlabeled]).repeat_interleave(4, 0))
        count, whole = 4 * len(labeled), labeled.shape[2] == labeled.shape[3]
        scores, features = self.net.scores_and_features(turned if whole else torch.cat([turned, labeled]))
        if self.method.turned_labels:
            supervised = F.cross_entropy(scores[:count], batch.targets.repeat_interleave(4))
        else:
            supervised = F.cross_entropy(scores[:count:4] if whole else scores[len(turned) :], batch.targets)
        losses = F.cross_entropy(self.heads["rotation"](features[: len(turned)]), turns, reduction="none")
        rotation = (losses[:count].mean() + losses[count:].mean()) / 2
        weight = self.method.weight * linear_ramp(progress, self.method.ramp)
        yield Update(supervised + weight * rotation, rotation=rotation)
