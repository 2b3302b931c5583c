from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import entropy
from semisup.methods.method import OneViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class Bootstrapping(OneViewMethod):
    """Train towards a blend of each label and the network's own prediction, so that it can overrule wrong labels.

        own  = H(p) in the soft form, and CE(argmax p, p) in the hard one
        loss = b * CE(y, p(x)) + (1 - b) * (own(x) + weight * own(u))

    b falls from 1 to `trust` over the `ramp`.

    Departures: the paper's b is constant and near 1. A few labels are soon learnt by heart, and only a b well under a
    half keeps that off. Rows with no label get the network's own term too.
    """

    name = "bootstrapping"
    family = "robust"
    citation = "Reed et al. (2015), Training Deep Neural Networks on Noisy Labels with Bootstrapping"

    trust: float = setting(0.2, "b: the given label's share of the target.", low=0, high=1)
    hard: bool = setting(False, "Blend in the likeliest class, not the probabilities.")
    ramp: float = setting(0.05, "The share of the run over which b falls.", low=0, high=1)
    unlabeled_ratio: int = 2

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, BootstrappingStage(run, self))

    def own_term(self, scores: Tensor) -> Tensor:
        # With a detached p as the soft target, the term would have no gradient at all.
        return F.cross_entropy(scores, scores.argmax(-1)) if self.hard else entropy(scores)

    @classmethod
    def paper(cls) -> Self:
        """The soft form, on the labels alone. The hard one has `trust=0.8`. These values are not confirmed."""
        return cls(trust=0.95, ramp=0, weight=0, labeled_view="weak")


class BootstrappingStage(NetworkStage):
    def __init__(self, run: Run, method: Bootstrapping) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, (labeled, unlabeled) = self.method, self.together(*self.method.views_of(batch, self.augment))
        own = method.own_term(labeled) + method.weight * method.own_term(unlabeled)
        doubt = (1 - method.trust) * linear_ramp(progress, method.ramp)
        overruled = (labeled.argmax(-1) != batch.targets).float().mean()
        yield Update(torch.lerp(F.cross_entropy(labeled, batch.targets), own, doubt), overruled=overruled)
