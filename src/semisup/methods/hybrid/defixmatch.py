from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.targets import confident, masked_cross_entropy
from semisup.methods.hybrid.fixmatch import FixMatchLike
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class DeFixMatch(FixMatchLike):
    """FixMatch without its bias: the unlabelled term is also measured on the labelled rows, and subtracted.

        loss = (CE(y, p(weak(x))) + CE(y, p(strong(x)))) / 2 + weight * (U(u) - U(x))

    U is FixMatch's masked term, with guessed labels in both places. The estimate is unbiased only if the labelled
    rows are a random sample of the data. The loss can be negative.

    Departure: as in FixMatch, the weak views that give the guesses take a pass of their own.
    """

    name = "defixmatch"
    citation = "Schmutz et al. (2023), Don't fear the unlabelled: safe semi-supervised learning via debiasing"

    threshold: float = setting(0.9, "The confidence that a guess needs to be trained on.", low=0)
    weight: float = 0.5

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, DeFixMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls.with_published_recipe(threshold=0.95, weight=0.5)


class DeFixMatchStage(NetworkStage):
    supports_cuda_graph = True

    def __init__(self, run: Run, method: DeFixMatch) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        rows, count = torch.cat([batch.labeled, batch.unlabeled]), len(batch.labeled)
        weak = self.augment.weak(rows)
        guess, mask = confident(self.guess(weak), self.method.threshold)
        labeled, strong = self.together(weak[:count], self.augment.strong(rows))
        supervised = (F.cross_entropy(labeled, batch.targets) + F.cross_entropy(strong[:count], batch.targets)) / 2
        consistency = masked_cross_entropy(strong[count:], guess[count:], mask[count:])
        bias = masked_cross_entropy(strong[:count], guess[:count], mask[:count])
        loss = supervised + self.method.weight * (consistency - bias)
        yield Update(loss, consistency=consistency, mask_rate=mask[count:].mean())
