"""How unlike the labelled classes a row is."""

from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.clock import Clock
from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.graphs.neighbors import nearest
from semisup.graphs.space import Space
from semisup.learners.outliers import OutlierDetector
from semisup.networks.predictor import Predictor, Wrapping

_VOTERS = 3


@saved("novelty-map", migrate_format_1=lambda fields: fields | {"is_aggregated": False})
@dataclass
class NoveltyMap:
    """The centres of small groups of training rows, each with its rows' mean novelty."""

    space: Space
    centers: Tensor
    novelty: Tensor
    reach: float
    """Nearly all training rows lie within this squared distance of a centre. Novelty nears 1 beyond it."""
    outlier_detector: OutlierDetector | None = None
    is_aggregated: bool = True
    """Whether every centre is the mean of several distinct rows."""

    @property
    def retained_data(self) -> str | None:
        return None if self.is_aggregated else "novelty centres, of which some are single training rows"

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        distances, found = nearest(self.space(rows, index), self.centers, _VOTERS)
        weights = 1 / (distances / distances[:, -1:].clamp(min=1e-20) + 1e-6) ** 2
        vote = (weights * self.novelty[found]).sum(1) / weights.sum(1)
        inlier_score = (1 - vote) / (1 + (distances[:, 0] / (2 * self.reach)).square())
        if self.outlier_detector is not None:
            inlier_score *= 1 - self.outlier_detector(rows, index)
        return 1 - inlier_score


@saved("with-novelty")
@dataclass
class WithNovelty(Wrapping):
    novelty: NoveltyMap

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.inner(rows, index)

    def scores(self, rows: Rows, index: Tensor | None = None, clock: Clock | None = None) -> Tensor:
        return self.inner.scores(rows, index, clock)

    def scores_and_novelty(self, rows: Rows, clock: Clock | None = None) -> tuple[Tensor, Tensor]:
        parts = torch.arange(len(rows)).split(Predictor.batch_rows(self, rows))
        return self.scores(rows, clock=clock), torch.cat([self.novelty(rows, part) for part in parts])
