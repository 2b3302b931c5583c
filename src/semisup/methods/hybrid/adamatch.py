import math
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
from semisup.losses.ramps import cos, linear_ramp
from semisup.losses.targets import confident, masked_cross_entropy
from semisup.methods.hybrid.alignment import DistributionAlignment
from semisup.methods.hybrid.fixmatch import FixMatchLike
from semisup.networks.modes import held_statistics
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class AdaMatch(FixMatchLike):
    """FixMatch with a threshold and class shares taken from the predictions for the labelled rows.

        z(x) = a random blend, score by score, of a pass with the unlabelled rows and a pass without them
        q    = p(weak(u)), aligned to the running mean of p(weak(x)), or to `class_prior`
        accept q from a confidence of threshold * the mean confidence on weak(x)
        loss = CE(y, weak(x)) + CE(y, strong(x)) + weight * ramp * FixMatch's unlabelled term

    Departures: the class shares are running means, as in USB, since a small batch's own are too noisy. As in
    FixMatch, the weak unlabelled views take a pass of their own.
    """

    name = "adamatch"
    citation = "Berthelot et al. (2022), AdaMatch: A Unified Approach to Semi-Supervised Learning and Domain Adaptation"

    threshold: float = setting(0.9, "The confidence needed, as a share of that on labelled rows.", low=0)
    ramp: float = setting(0.1, "The share of the run over which the weight rises along a cosine.", low=0, high=1)
    memory: float = setting(100.0, "The steps that the running class shares remember.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, AdaMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """With `network="wrn-28-2"`, `batch_size=64` and `steps=2**19`."""
        return cls.with_published_recipe(ramp=0.5, unlabeled_ratio=3)


class AdaMatchStage(NetworkStage):
    supports_cuda_graph = True

    def __init__(self, run: Run, method: AdaMatch) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method
        self.align = DistributionAlignment(run, run.data.expected_shares(), method.memory)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        labeled = torch.cat([self.augment.weak(batch.labeled), self.augment.strong(batch.labeled)])
        with held_statistics(self.net):
            apart = self.net(labeled)
        joint, strong = self.together(labeled, self.augment.strong(batch.unlabeled))
        on_weak, on_strong = torch.lerp(apart, joint, torch.rand_like(joint)).chunk(2)
        supervised = F.cross_entropy(on_weak, batch.targets) + F.cross_entropy(on_strong, batch.targets)

        guess, mask = self.pseudo_labels(self.guess(self.augment.weak(batch.unlabeled)), on_weak.detach().softmax(-1))
        consistency = masked_cross_entropy(strong, guess, mask)
        weight = self.method.weight * (1 - cos(math.pi * linear_ramp(progress, self.method.ramp))) / 2
        yield Update(supervised + weight * consistency, consistency=consistency, mask_rate=mask.mean())

    def pseudo_labels(self, probabilities: Tensor, labeled: Tensor) -> tuple[Tensor, Tensor]:
        labeled = self.run.processes.gather(labeled)
        if self.data.class_prior is None:
            self.align.prior.lerp_(labeled.mean(0), 1 / self.method.memory)
        return confident(self.align(probabilities), self.method.threshold * labeled.amax(-1).mean())
