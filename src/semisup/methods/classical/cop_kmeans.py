from dataclasses import dataclass
from functools import partial

from torch import Tensor

from semisup.base.settings import documented
from semisup.data.constraints import Constraints
from semisup.engine.run import Run
from semisup.learners.constrained import assign_keeping
from semisup.learners.kmeans import Assignment
from semisup.methods.classical.clustering import KMeansLike


@documented
@dataclass(kw_only=True)
class COPKMeans(KMeansLike):
    """k-means in which each row takes the nearest centre that breaks no pair.

        minimise Σ |x - centre(x)|², keeping every must-link and cannot-link pair

    Seeds keep their clusters, and start them. New rows take the nearest centre.

    Departures: rows that must be together move as one. Those with most to lose choose first, and where the paper would
    give up, an integer program looks for a way to keep the pairs.
    """

    name = "cop-kmeans"
    citation = "Wagstaff et al. (2001), Constrained K-means Clustering with Background Knowledge"

    def assignment(self, run: Run, constraints: Constraints, points: Tensor) -> Assignment:
        return partial(assign_keeping, constraints=constraints)
