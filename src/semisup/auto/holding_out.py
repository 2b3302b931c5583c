"""Cross-validation of any models of a number."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from semisup.engine.run import Run
from semisup.networks.predictor import Predictor

FOLDS_WITH_STEPS = 3
_ENOUGH_HELD_OUT, _ENOUGH_WITH_STEPS = 1000, 150
_ENOUGH_FOR_VALIDATION = 20
_FEWEST_LABELS = 4


@dataclass
class HeldOutNumbers:
    predictors: list[Predictor]
    """Fitted on all labels."""
    truth: Tensor
    guesses: Tensor
    """(predictors, held-out rows), each from a fit that did not see the row's label."""
    groups: np.ndarray | None = None


def folds_for(run: Run, folds: int, has_steps: bool) -> list[Tensor]:
    """The rows of each fold. Validation rows stand in for folds that would take steps."""
    data = run.data
    validated = data.validation is not None and len(data.validation[1]) >= _ENOUGH_FOR_VALIDATION
    if folds < 2 or len(data.labeled) < _FEWEST_LABELS or (has_steps and validated):
        return []
    count, enough = (FOLDS_WITH_STEPS, _ENOUGH_WITH_STEPS) if has_steps else (folds, _ENOUGH_HELD_OUT)
    dealt = data.folds(count, run.seed, enough)
    return [data.labeled[held] for held in dealt if len(data.labeled) - len(held) >= 2]


def cross_validate(run: Run, fit: Callable[[Run], list[Predictor]], folds: int, has_steps: bool) -> HeldOutNumbers:
    """A fold gets half the steps of the fit on all labels. Its rows stay in the data, unlabelled."""
    data, dealt = run.data, folds_for(run, folds, has_steps)
    share = 1 / (2 + len(dealt))
    with run.part(data, share=2 * share):
        predictors, seconds = run.timed(lambda: fit(run))
    truths, guesses = [torch.zeros(0)], [torch.zeros(len(predictors), 0)]
    indices = [data.labeled[:0]]
    if data.validation is not None:
        indices.append(torch.full((len(data.validation[1]),), -1))
        truths.append(data.validation[1])
        guesses.append(torch.stack([each.scores(data.validation[0])[:, 0] for each in predictors]))
    if not has_steps:
        run.reserve_time_for(*predictors, extra_seconds=seconds)  # for distilling, about one more fit
    for fold in range(len(dealt)) if has_steps else run.rounds(len(dealt), seconds, "cross-validating"):
        scored = dealt[fold][~data.is_suggested(dealt[fold])]
        with run.part(data.hiding(dealt[fold]), f"fold {fold + 1}: ", share):
            guesses.append(torch.stack([each.scores(data.rows, scored)[:, 0] for each in fit(run)]))
        truths.append(data.targets[scored])
        indices.append(scored)
    return HeldOutNumbers(predictors, torch.cat(truths), torch.cat(guesses, 1), data.get_groups(torch.cat(indices)))
