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
from semisup.losses.contrastive import similarities
from semisup.losses.targets import confident, masked_cross_entropy
from semisup.methods.hybrid.alignment import DistributionAlignment
from semisup.methods.hybrid.fixmatch import FixMatchLike
from semisup.networks.heads import dense_head
from semisup.networks.modes import held_statistics
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class SimMatch(FixMatchLike):
    """Two views should agree on the class and on which labelled rows they resemble, and each corrects the other.

        r    = softmax of the weak view's similarities to a bank of the labelled rows' embeddings
        q    = (1 - smoothing) * aligned p(weak(u)) + smoothing * r summed by class
        t_j  = r_j * p(the class of row j), scaled to sum to 1
        loss = CE(y, p(weak(x))) + weight * [max q >= threshold] * CE(q, p(strong(u)))
               + instance_weight * CE(t, the strong view's similarities)

    Guesses are aligned to `class_prior`, or to the labels' shares. The bank is not used until `wait` is over.

    Departures: alignment uses a running mean, and the weak views take a pass of their own.
    """

    name = "simmatch"
    citation = "Zheng et al. (2022), SimMatch: Semi-supervised Learning with Similarity Matching"

    threshold: float = setting(0.9, "The confidence that a smoothed guess needs.", low=0)
    smoothing: float = setting(0.1, "The bank's share in a guess.", low=0, high=1)
    instance_weight: float = setting(1.0, "The weight of the similarity term.", low=0)
    temperature: float = setting(0.1, "Of the similarities.", above=0)
    embedding_size: int = setting(128, "The projection head's outputs.", low=1)
    bank_momentum: float = setting(0.7, "The share of its old embedding that a labelled row keeps.", low=0, high=1)
    wait: float = setting(0.02, "The share of the run in which the bank only fills.", low=0, high=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, SimMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls.with_published_recipe(threshold=0.95, wait=1 / 1024)


class SimMatchStage(NetworkStage):
    bank: Tensor
    bank_classes: Tensor

    def __init__(self, run: Run, method: SimMatch) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, width = method, self.feature_width()
        self.heads["projection"] = dense_head(width, width, method.embedding_size)
        self.align = DistributionAlignment(run, run.data.expected_shares(), batches=32)
        self.register_buffer("bank", F.normalize(torch.randn(len(self.labeled), method.embedding_size)))
        self.register_buffer("bank_classes", run.data.targets[self.labeled], persistent=False)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, project, ready = self.method, self.heads["projection"], float(progress >= self.method.wait)
        with torch.no_grad(), held_statistics(self.net):
            scores, features = self.net.scores_and_features(self.augment.weak(batch.unlabeled))
            guesses = self.align(scores.softmax(-1))
            by_class, by_row = self.targets(guesses, project(features))
            targets = torch.lerp(guesses, by_class, ready * method.smoothing)
        _, mask = confident(targets, method.threshold)

        views = [self.augment.weak(batch.labeled), self.augment.strong(batch.unlabeled)]
        scores, features = self.net.scores_and_features(torch.cat(views))
        sizes = [len(view) for view in views]
        (labeled, strong), (known, embedded) = scores.split(sizes), project(features).split(sizes)
        consistency = masked_cross_entropy(strong, targets, mask)
        instance = ready * F.cross_entropy(similarities(embedded, self.bank, method.temperature), by_row)
        loss = F.cross_entropy(labeled, batch.targets) + method.weight * consistency + method.instance_weight * instance
        yield Update(loss, consistency=consistency, instance=instance, mask_rate=mask.mean())
        self.remember(batch.labeled_index, known)

    def targets(self, guesses: Tensor, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The bank's vote for each class, and the target for the similarities."""
        resemblance = similarities(embeddings, self.bank, self.method.temperature).softmax(-1)
        by_class = torch.zeros_like(guesses).index_add_(1, self.bank_classes, resemblance)
        return by_class, F.normalize(resemblance * guesses[:, self.bank_classes], p=1, eps=1e-30)

    def remember(self, index: Tensor, embeddings: Tensor) -> None:
        slots = torch.searchsorted(self.labeled, index)
        slots, embeddings = self.run.processes.mean_by_row(slots, F.normalize(embeddings.detach()))
        self.bank[slots] = F.normalize(torch.lerp(embeddings, self.bank[slots], self.method.bank_momentum))
