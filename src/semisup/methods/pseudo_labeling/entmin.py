from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch.nn.functional as F

from semisup.base.settings import documented
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import entropy
from semisup.methods.method import OneViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class EntMin(OneViewMethod):
    """Entropy minimisation: push the boundaries away from unlabelled rows by making their predictions sure.

        loss = CE(y, p(x)) + weight * ramp * mean over u of H(p(u))

    No label is ever formed. The term has to come early: a network that has fitted its labels is already sure.

    Departures: the paper has linear models and no ramp. It predicts with the average of the weights.
    """

    name = "entmin"
    family = "pseudo_labeling"
    citation = "Grandvalet and Bengio (2004), Semi-supervised Learning by Entropy Minimization"

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, EntMinStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """As Oliver et al. (2018) tuned it for deep networks, with `network="wrn-28-2"` and `steps=500_000`."""
        views: dict[str, Any] = {"labeled_view": "weak", "unlabeled_view": "weak", "flip": True}
        return cls(weight=0.06, ramp=0.4, unlabeled_ratio=1, optimizer="adamw", learning_rate=3e-3, **views)


class EntMinStage(NetworkStage):
    supports_cuda_graph = True

    def __init__(self, run: Run, method: EntMin) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        labeled, unlabeled = self.together(*self.method.views_of(batch, self.augment))
        doubt, weight = entropy(unlabeled), self.method.weight * linear_ramp(progress, self.method.ramp)
        yield Update(F.cross_entropy(labeled, batch.targets) + weight * doubt, entropy=doubt)
