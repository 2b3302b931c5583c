from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.losses.targets import bias_for_shares, surest_per_class
from semisup.methods.classical.wrapper import Wrapper
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class SelfTraining(Wrapper):
    """Fit a classifier, add its surest guesses to the labels, and fit again.

    With a `threshold`, each round adds the rows whose confidence reaches it, and the run ends when none does.
    Given labels never change.

    Departures: by default each round instead takes a growing share of each class's surest rows, guessed afresh.
    That needs no calibrated confidence, and keeps the largest class from snowballing. And the guesses are weighed
    down, so that thousands of them cannot drown the labels.
    """

    name = "self-training"
    citation = "Yarowsky (1995), Unsupervised Word Sense Disambiguation Rivaling Supervised Methods"

    rounds: int = setting(10, "The most refits.", low=1)
    threshold: float | None = setting(None, "The confidence that a guess needs. None goes by shares.", low=0)
    final_share: float = setting(0.8, "The share of each class taken in the last round.", above=0, high=1)

    def run(self, run: Run) -> Predictor:
        data, unlabeled = run.data, run.data.without_label()
        labels, guesses = data.targets[data.labeled], torch.full_like(unlabeled, -1)
        learner = self.learner_for(data.rows, data.labeled, labels, run.seed)
        models = [self.refit(learner, data.rows, data.labeled, labels, len(labels))]
        run.reserve_time_for(models[0])
        for done in run.rounds(self.rounds if len(unlabeled) else 0, seconds=0):
            scores = models[-1].scores(data.rows, unlabeled)
            if data.class_prior is not None:
                scores = scores + bias_for_shares(scores, data.class_prior)
            before, guesses = guesses, self.select(scores.softmax(-1), guesses, (done + 1) / self.rounds)
            if torch.equal(before, guesses):
                break
            index = torch.cat([data.labeled, unlabeled[guesses >= 0]])
            targets = torch.cat([labels, guesses[guesses >= 0]])
            models.append(self.refit(learner, data.rows, index, targets, len(labels)))
        run.curves.append(
            {"stage": self.name, "step": len(models), "mask_rate": float((guesses >= 0).sum() / max(1, len(guesses)))}
        )
        return run.best(*models)

    def select(self, probabilities: Tensor, guesses: Tensor, progress: float) -> Tensor:
        """Each unlabelled row's class for the next fit, or -1."""
        confidence, guess = probabilities.max(-1)
        if self.threshold is None:
            return guess.where(surest_per_class(probabilities, progress * self.final_share), -1)
        return guess.where((guesses < 0) & (confidence >= self.threshold), guesses)

    @classmethod
    def paper(cls) -> Self:
        """The classic rule, with scikit-learn's threshold."""
        return cls(threshold=0.75, guess_weight=None)
