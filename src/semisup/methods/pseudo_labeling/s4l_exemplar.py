from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.contrastive import similarities
from semisup.losses.ramps import linear_ramp
from semisup.methods.method import RampedMethod
from semisup.methods.pseudo_labeling.s4l_rotation import PUBLISHED_RECIPE
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class S4LExemplar(RampedMethod):
    """Beside the classes, learn embeddings in which a row's views lie closer to each other than to any other row's.

        triplet = mean over views of softplus(distance to its row's furthest view - to the nearest of another row)
        loss    = CE on all views of x + weight * ramp * (triplet within x + triplet within u) / 2

    Embeddings have length 1. A row that a batch holds twice counts as one.

    Departures: by default the views are the usual strong ones, fewer than the paper's eight. The embedding head
    ends in batch norm, and the weights are averaged.
    """

    name = "s4l-exemplar"
    family = "pseudo_labeling"
    citation = "Zhai et al. (2019), S4L: Self-Supervised Semi-Supervised Learning"

    weight: float = 10.0
    ramp: float = 0.0
    unlabeled_ratio: int = 1
    views: int = setting(4, "The strong views of each row.", low=2)
    embedding_size: int = setting(32, "The embedding head's outputs.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, ExemplarStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For ImageNet, with `batch_size=512` and `steps=50_000`."""
        own: dict[str, Any] = {"views": 8, "embedding_size": 1000, "unlabeled_ratio": 1, "augment": "simclr"}
        return cls(learning_rate=0.1, warmup=0.05, **own, **PUBLISHED_RECIPE)


class ExemplarStage(NetworkStage):
    def __init__(self, run: Run, method: S4LExemplar) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method
        # Without the norm, the hardest pairs drive all embeddings to one point within a few steps.
        norm = nn.BatchNorm1d(method.embedding_size, affine=False, track_running_stats=False)
        self.heads["embedding"] = nn.Sequential(
            nn.Linear(self.feature_width(), method.embedding_size, bias=False), norm
        )

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        views, count = self.method.views, self.method.views * len(batch.labeled)
        rows = torch.cat([batch.labeled, batch.unlabeled]).repeat_interleave(views, 0)
        owners = sent(torch.cat([batch.labeled_index, batch.unlabeled_index]).repeat_interleave(views), rows.device)
        scores, features = self.net.scores_and_features(self.augment.strong(rows))
        embeddings = self.heads["embedding"](features)
        triplet = (
            hardest_triplet(embeddings[:count], owners[:count]) + hardest_triplet(embeddings[count:], owners[count:])
        ) / 2
        supervised = F.cross_entropy(scores[:count], batch.targets.repeat_interleave(views))
        weight = self.method.weight * linear_ramp(progress, self.method.ramp)
        yield Update(supervised + weight * triplet, triplet=triplet)


def hardest_triplet(embeddings: Tensor, owners: Tensor) -> Tensor:
    # The square root's slope is infinite at 0.
    distances = (2 - 2 * similarities(embeddings, embeddings, 1)).clamp(min=1e-12).sqrt()
    same = owners[:, None] == owners
    return F.softplus((distances * same).amax(1) - distances.masked_fill(same, 2).amin(1)).mean()
