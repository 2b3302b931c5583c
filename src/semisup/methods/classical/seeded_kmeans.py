from dataclasses import dataclass
from typing import Self

from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.data.constraints import Constraints
from semisup.engine.run import Run
from semisup.learners.constrained import only_pinned
from semisup.learners.kmeans import Assignment, nearest_center
from semisup.methods.classical.clustering import KMeansLike


@documented
@dataclass(kw_only=True)
class SeededKMeans(KMeansLike):
    """k-means that starts from the means of the labelled classes.

    Further clusters start as in k-means++. With no seeds, it is plain k-means. It does not use pairs.

    Departure: by default seeds keep their labels, which is the paper's Constrained-KMeans.
    """

    name = "seeded-kmeans"
    citation = "Basu, Banerjee and Mooney (2002), Semi-supervised Clustering by Seeding"

    pin: bool = setting(True, "Keep each seed in its cluster. Turn it off if some seeds are wrong.")

    def assignment(self, run: Run, constraints: Constraints, points: Tensor) -> Assignment:
        if len(constraints):
            run.warnings.append(f"{self.name} does not use pairs. 'auto', 'cop-kmeans' and 'pck-means' do.")
        seeds = run.data.targets
        return (lambda costs: nearest_center(only_pinned(costs, seeds))) if self.pin else nearest_center

    @classmethod
    def paper(cls) -> Self:
        """Seeded-KMeans, in which the seeds only choose the start."""
        return cls(pin=False)
