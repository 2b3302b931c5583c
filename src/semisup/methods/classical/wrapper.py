"""What the methods around an ordinary classifier share."""

from dataclasses import dataclass
from typing import Any

import torch
from sklearn.base import clone, is_classifier
from torch import Tensor

from semisup.base.errors import InputError
from semisup.base.settings import setting
from semisup.data.rows import Rows
from semisup.learners.scikit import fit_learner, usual_learner
from semisup.methods.method import Method
from semisup.networks.predictor import Predictor


@dataclass(kw_only=True)
class Wrapper(Method):
    family = "classical"

    learner: Any = setting(
        "logistic",
        "'logistic', 'trees', or any scikit-learn classifier or pipeline. Of those, only logistic regressions, "
        "random forests and extra trees can be saved.",
    )
    guess_weight: float | None = setting(
        0.5,
        "The most that a class's guesses weigh, as a multiple of its labels. None counts all rows equally.",
        above=0,
    )

    def learner_for(self, rows: Rows, labeled: Tensor, targets: Tensor, seed: int) -> Any:
        if self.learner in ("logistic", "trees"):
            return usual_learner(self.learner, rows, labeled, targets, seed)
        if isinstance(self.learner, type) or not (
            hasattr(self.learner, "predict_proba") or (hasattr(self.learner, "fit") and is_classifier(self.learner))
        ):
            raise InputError(f"learner must be 'logistic', 'trees' or a scikit-learn classifier, not {self.learner!r}.")
        learner = clone(self.learner)
        unseeded = [name for name, v in learner.get_params().items() if name.endswith("random_state") and v is None]
        return learner.set_params(**dict.fromkeys(unseeded, seed % 2**32))

    def refit(self, learner: Any, rows: Rows, index: Tensor, targets: Tensor, given: int) -> Predictor:
        """A new fit on the rows at `index`, of whose `targets` the first `given` are labels and the rest guesses."""
        return fit_learner(clone(learner), rows, index, targets, self.weights(targets, given))

    def weights(self, targets: Tensor, given: int) -> Tensor | None:
        if self.guess_weight is None or given == len(targets):
            return None
        labels, guesses = targets[:given].bincount(), targets[given:]
        each = self.guess_weight * labels / guesses.bincount(minlength=len(labels))
        return torch.cat([torch.ones(given), each.clamp(max=1)[guesses]])
