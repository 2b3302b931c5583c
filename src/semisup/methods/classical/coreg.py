from dataclasses import dataclass, replace

import torch
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.data.tasks import REGRESS
from semisup.engine.run import Run
from semisup.graphs.space import Space, compared_by_angle
from semisup.learners.nearest_mean import NearestMean
from semisup.learners.numbers import Sum
from semisup.methods.method import Method
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class COREG(Method):
    """Two nearest-neighbour regressors with different distances each label rows for the other.

        gain(u) = Σ over u's labelled neighbours x of (y - h(x))² - (y - h'(x))², where h' also knows (u, h(u))

    Each round, each regressor picks the row of a random pool with the largest gain, if it is over 0, and the other one
    learns it. The prediction is the mean of the two.

    Departure: wide rows are compared by their principal components.
    """

    name = "coreg"
    family = "classical"
    citation = "Zhou and Li (2005), Semi-Supervised Regression with Co-Training"
    tasks = (REGRESS,)

    neighbors: int = setting(3, "The neighbours that a regressor averages.", low=1)
    first_order: float = setting(2.0, "The order of the first regressor's Minkowski distance.", low=1)
    second_order: float = setting(5.0, "That of the second.", low=1)
    pool: int = setting(100, "The unlabelled rows that a round looks at.", low=1)
    rounds: int = setting(100, "The most rounds.", low=0)
    dimensions: int = setting(16, "Wider rows are compared by this many principal components.", low=1)

    def run(self, run: Run) -> Predictor:
        data, free = run.data, run.data.without_label()
        space = Space.fit(data.rows, data.in_use(), self.dimensions, compared_by_angle(data.rows))
        known = space(data.rows, data.labeled), data.targets[data.labeled, None]
        pair = [NearestMean(space, *known, self.neighbors, order) for order in (self.first_order, self.second_order)]
        run.reserve_time_for(*pair)
        for _ in run.rounds(self.rounds if len(free) else 0, seconds=0):
            pool = free[torch.randperm(len(free))[: self.pool]]
            pair, taken = exchange(pair, space(data.rows, pool))
            free = free[~torch.isin(free, pool[taken])]
            if not taken or not len(free):
                break
        return Sum([*pair], [0.5, 0.5])


def exchange(pair: list[NearestMean], pool: Tensor) -> tuple[list[NearestMean], list[int]]:
    """The regressors after one round, and the rows of the pool that they took."""
    after, taken = list(pair), list[int]()
    for own, other in ((0, 1), (1, 0)):
        guesses, gain = gains(pair[own], pool)
        gain[taken] = 0
        if gain.max() > 0:
            taken.append(best := int(gain.argmax()))
            points, values = torch.cat([pair[other].points, pool[[best]]]), [pair[other].values, guesses[[best]]]
            after[other] = replace(pair[other], points=points, values=torch.cat(values))
    return after, taken


def gains(regressor: NearestMean, pool: Tensor) -> tuple[Tensor, Tensor]:
    """Each candidate's guess, and by how much adding it lowers the squared error on its labelled neighbours."""
    values = regressor.values[:, 0]
    distances, around = regressor.nearest(pool)
    guesses = values[around].mean(1, keepdim=True)
    reach, theirs = (part.view(*around.shape, -1) for part in regressor.nearest(regressor.points[around.flatten()]))
    before = values[theirs].mean(2)
    # The candidate pushes out a neighbour's farthest neighbour, if it is nearer than that.
    after = before + (distances < reach[..., -1]) * (guesses - values[theirs[..., -1]]) / around.shape[1]
    return guesses, ((values[around] - before).square() - (values[around] - after).square()).sum(1)
