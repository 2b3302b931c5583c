from dataclasses import dataclass
from typing import Self

import numpy as np

from semisup.base.settings import documented, setting
from semisup.graphs.walks import Walker
from semisup.methods.graph.skip_gram import WalkMethod


@documented
@dataclass(kw_only=True)
class Node2Vec(WalkMethod):
    """DeepWalk's loss on walks that remember their last step, and so stay close or roam.

        after t → v, the chance of x ∝ A_vx * (1/p if x = t, 1 if x is a neighbour of t, else 1/q)

    Departures: steps are drawn by rejection, with no table for each edge. A walk's pairs share their negatives, and
    it learns by Adagrad, in batches. By default its walks roam, since with p = q = 1 they are DeepWalk's.
    """

    name = "node2vec"
    citation = "Grover and Leskovec (2016), node2vec: Scalable Feature Learning for Networks"

    length: int = 80
    window: int = 10
    p: float = setting(1.0, "Over 1, a walk seldom goes straight back.", low=0.01, high=100)
    q: float = setting(0.5, "Below 1, a walk moves outwards; over 1, it stays close.", low=0.01, high=100)

    def walk(self, walker: Walker, starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return walker.walks(starts, self.length, rng, self.p, self.q)

    @classmethod
    def paper(cls) -> Self:
        """For BlogCatalog."""
        return cls(p=0.25, q=0.25)
