from dataclasses import dataclass
from typing import Self

import numpy as np

from semisup.base.settings import documented
from semisup.graphs.walks import Walker
from semisup.methods.graph.skip_gram import WalkMethod


@documented
@dataclass(kw_only=True)
class DeepWalk(WalkMethod):
    """Embed nodes so that those which meet on random walks are alike, and classify the embeddings.

        loss = -log sigmoid(z_u · c_v) - sum over random n of log sigmoid(-z_u · c_n),  u and v close in a walk

    It uses neither features nor labels; a logistic regression on `embedding_` does the classifying.

    Departures: negative sampling takes the place of the hierarchical softmax, and a walk's pairs share their negatives.
    It learns by Adagrad, in batches.
    """

    name = "deepwalk"
    citation = "Perozzi, Al-Rfou and Skiena (2014), DeepWalk: Online Learning of Social Representations"

    def walk(self, walker: Walker, starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return walker.walks(starts, self.length, rng)

    @classmethod
    def paper(cls) -> Self:
        """The settings of its experiments."""
        return cls(walks=80, window=10)
