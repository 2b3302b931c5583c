from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.augment.geometry import quarter_turns
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import sharpen
from semisup.methods.hybrid.alignment import DistributionAlignment
from semisup.methods.hybrid.mixmatch import PUBLISHED_RECIPE, MixingStage
from semisup.methods.method import RampedMethod
from semisup.networks.modes import held_statistics
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class ReMixMatch(RampedMethod):
    """MixMatch in which a weak view's guess, aligned to the class shares, anchors several strong views.

        q    = sharpen(p(weak(u)) * shares / recent guesses' shares), without gradient
        mix strong(x), weak(u) and `strong_views` strong views of u, as in MixMatch
        loss = CE on the rows that began labelled + weight * ramp * CE on the others
               + unmixed_weight * ramp * CE(q, p(the first strong view))
               + rotation_weight * CE of telling that view's quarter turn

    The shares are `class_prior`, or those of the labels. Only images have the rotation term.

    Departures: the default strong view is the usual one, since CTAugment needs long runs to learn; `paper()` has it.
    Recent shares are a running mean.
    """

    name = "remixmatch"
    family = "hybrid"
    citation = (
        "Berthelot et al. (2020), ReMixMatch: Semi-Supervised Learning with Distribution Alignment and "
        "Augmentation Anchoring"
    )
    needs_continuous_rows = True

    weight: float = 1.5
    ramp: float = 0.05
    unlabeled_ratio: int = 2
    strong_views: int = setting(1, "The strong views of each unlabelled row.", low=1)
    unmixed_weight: float = setting(0.5, "The weight of the term on the unmixed strong view.", low=0)
    rotation_weight: float = setting(0.5, "The weight of the rotation term.", low=0)
    temperature: float = setting(0.5, "Sharpens the guesses.", above=0)
    alpha: float = setting(0.75, "Shares are drawn from Beta(alpha, alpha).", above=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, ReMixMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        own: dict[str, Any] = {
            "weight": 1.5,
            "unmixed_weight": 0.5,
            "rotation_weight": 0.5,
            "temperature": 0.5,
            "alpha": 0.75,
        }
        return cls(strong_views=8, augment="ctaugment", **PUBLISHED_RECIPE | own)


class ReMixMatchStage(MixingStage):
    def __init__(self, run: Run, method: ReMixMatch) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method
        self.align = DistributionAlignment(run, run.data.expected_shares())
        if run.data.rows.form == "pixels" and method.rotation_weight:
            self.heads["rotation"] = nn.Linear(self.feature_width(), 4)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, count = self.method, len(batch.labeled)
        weak = self.augment.weak(batch.unlabeled)
        guesses = sharpen(self.align(self.guess(weak)), method.temperature)
        strong = self.augment.strong(torch.cat([batch.labeled, *[batch.unlabeled] * method.strong_views]))
        first = strong[count : count + len(weak)]

        with held_statistics(self.net):
            unmixed = F.cross_entropy(self.net(first), guesses)
            rotation = self.rotation_loss(first)
        targets = [self.data.one_hot(batch.targets), *[guesses] * (method.strong_views + 1)]
        scores, mixed = self.mixed([strong, weak], targets, method.alpha)
        consistency = F.cross_entropy(scores[count:], mixed[count:])

        guessed = linear_ramp(progress, method.ramp) * (method.weight * consistency + method.unmixed_weight * unmixed)
        loss = F.cross_entropy(scores[:count], mixed[:count]) + guessed + method.rotation_weight * rotation
        yield Update(loss, consistency=consistency, rotation=rotation)

    def rotation_loss(self, images: Tensor) -> Tensor:
        if "rotation" not in self.heads:
            return images.new_zeros(())
        turned, turns = quarter_turns(images)
        return F.cross_entropy(self.heads["rotation"](self.net.features(turned)), turns)
