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
class CoMatch(FixMatchLike):
    """Guesses are smoothed over similar rows, and rows with similar guesses get similar embeddings.

        q    = (1 - smoothing) * aligned p(weak(u)) + smoothing * a queue's guesses, weighed by similarity
        G_ij = q_i · q_j where that reaches `graph_threshold`, with 1 on the diagonal and rows that sum to 1
        loss = CE(y, p(weak(x))) + weight * [max q >= threshold] * CE(q, p(strong(u)))
               + contrast_weight * CE(G, softmax of the similarities between two strong views)

    The queue holds recent rows' embeddings, with labels or with guesses from before smoothing. Guesses are aligned to
    `class_prior`, or to the labels' shares.

    Departures: both strong views use one policy, alignment uses a running mean, and the weak views take a pass of
    their own.
    """

    name = "comatch"
    citation = "Li et al. (2021), CoMatch: Semi-supervised Learning with Contrastive Graph Regularization"

    threshold: float = setting(0.9, "The confidence that a smoothed guess needs.", low=0)
    smoothing: float = setting(0.1, "The queue's share in a guess.", low=0, high=1)
    contrast_weight: float = setting(1.0, "The weight of the graph term.", low=0)
    graph_threshold: float = setting(0.8, "The agreement that links two rows.", low=0, high=1)
    temperature: float = setting(0.2, "Of the similarities.", above=0)
    embedding_size: int = setting(64, "The projection head's outputs.", low=1)
    queue_batches: int = setting(5, "The batches that the queue holds.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, CoMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=204_800`."""
        return cls.with_published_recipe(threshold=0.95)


class CoMatchStage(NetworkStage):
    embeddings: Tensor
    guesses: Tensor

    def __init__(self, run: Run, method: CoMatch) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method
        width, size = self.feature_width(), method.queue_batches * run.batch_size * (1 + method.unlabeled_ratio)
        self.heads["projection"] = dense_head(width, width, method.embedding_size)
        self.align = DistributionAlignment(run, run.data.expected_shares(), batches=32)
        self.register_buffer("embeddings", torch.zeros(size, method.embedding_size))
        self.register_buffer("guesses", torch.zeros(size, run.data.task.outputs))

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, project = self.method, self.heads["projection"]
        views = [self.augment.weak(batch.labeled), *(self.augment.strong(batch.unlabeled) for _ in range(2))]
        scores, features = self.net.scores_and_features(torch.cat(views))
        sizes = [len(view) for view in views]
        (labeled, strong, _), (known, first, second) = scores.split(sizes), project(features).split(sizes)

        with torch.no_grad(), held_statistics(self.net):
            scores, features = self.net.scores_and_features(self.augment.weak(batch.unlabeled))
            aligned, weak = self.align(scores.softmax(-1)), project(features)
            targets = self.smoothed(aligned, weak)
            self.enqueue(torch.cat([weak, known]), torch.cat([aligned, self.data.one_hot(batch.targets)]))
        _, mask = confident(targets, method.threshold)

        consistency = masked_cross_entropy(strong, targets, mask)
        contrast = F.cross_entropy(similarities(first, second, method.temperature), self.graph(targets))
        loss = F.cross_entropy(labeled, batch.targets) + method.weight * consistency + method.contrast_weight * contrast
        yield Update(loss, consistency=consistency, contrast=contrast, mask_rate=mask.mean())

    def smoothed(self, guesses: Tensor, embeddings: Tensor) -> Tensor:
        neighbors = similarities(embeddings, self.embeddings, self.method.temperature).softmax(-1) @ self.guesses
        full = self.guesses[-1].any()
        return torch.lerp(guesses, neighbors, self.method.smoothing * full)

    def graph(self, targets: Tensor) -> Tensor:
        agreement = (targets @ targets.T).fill_diagonal_(1)
        return F.normalize(agreement * (agreement >= self.method.graph_threshold), p=1)

    def enqueue(self, embeddings: Tensor, guesses: Tensor) -> None:
        for queue, rows in ((self.embeddings, embeddings), (self.guesses, guesses)):
            queue.copy_(torch.cat([self.run.processes.gather(rows), queue])[: len(queue)])
