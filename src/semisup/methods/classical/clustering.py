"""What the kinds of k-means share."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.settings import setting
from semisup.data.constraints import Constraints
from semisup.data.tasks import CLUSTER, Clustering
from semisup.engine.run import Run
from semisup.graphs.space import Space, compared_by_angle
from semisup.learners.kmeans import Assignment, Partition, first_centers, lloyd
from semisup.methods.method import Method
from semisup.networks.predictor import Predictor


@dataclass(kw_only=True)
class KMeansLike(Method):
    family = "classical"
    tasks = (CLUSTER,)

    restarts: int = setting(10, "Runs from other starts, of which the cheapest is kept.", low=1)
    rounds: int = setting(100, "The most rounds of a run.", low=1)
    dimensions: int = setting(128, "Wider rows are compared by this many principal components.", low=1)

    @abstractmethod
    def assignment(self, run: Run, constraints: Constraints, points: Tensor) -> Assignment: ...

    def start(self, points: Tensor, seeds: Tensor, constraints: Constraints, count: int) -> Tensor:
        return first_centers(points, seeds, count)

    def cost(self, partition: Partition, constraints: Constraints, points: Tensor) -> float:
        return partition.cost

    def run(self, run: Run) -> Predictor:
        data, task, everyone = run.data, run.data.task, torch.arange(len(run.data.rows))
        assert isinstance(task, Clustering)
        space = Space.fit(data.rows, everyone, self.dimensions, compared_by_angle(data.rows))
        points, constraints = space(data.rows, everyone), task.constraints
        assign = self.assignment(run, constraints, points)

        def attempt() -> Partition:
            return lloyd(points, self.start(points, data.targets, constraints, task.outputs), self.rounds, assign)

        first, seconds = run.timed(attempt)
        more = 0 if data.targets.max() + 1 == task.outputs else self.restarts - 1  # seeds may leave nothing to chance
        partitions = [first, *(attempt() for _ in run.rounds(more, seconds, "clustering"))]
        best = min(partitions, key=lambda partition: self.cost(partition, constraints, points))
        run.assigned = best.clusters
        return best.predictor(space)
