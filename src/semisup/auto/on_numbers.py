"""`auto` for regression: a blend of models, weighed by their errors on held-out labels."""

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from semisup.auto.distillation import distill_predictor
from semisup.auto.estimate import NumberEstimate
from semisup.auto.holding_out import HeldOutNumbers, cross_validate
from semisup.auto.number_models import NumberModels
from semisup.engine.run import Run
from semisup.learners.numbers import Sum
from semisup.networks.predictor import Predictor

_PRIOR_IN_ROWS = 40
_NEGLIGIBLE = 0.04
_WEIGHING_FOLDS = 10


def regress(run: Run, most_rows: int, folds: int, networks: bool) -> Predictor:
    models = NumberModels(run, most_rows, networks)
    held = cross_validate(run, models.fit, folds, networks)
    limits, prior = limits_of(run.data.targets[run.data.labeled]), np.array([kind.prior for kind in models.kinds])
    semi = np.array([kind.uses_unlabeled for kind in models.kinds])
    weights, guessed = _blend(held, prior, np.ones_like(semi), limits)
    alone_weights, guessed_alone = _blend(held, prior, ~semi, limits)

    estimate = NumberEstimate.of(held.truth.numpy(), guessed, guessed_alone, held.groups)
    run.held_out = held.truth, torch.from_numpy(guessed)
    run.labels_alone = _sum(held.predictors, alone_weights, limits)
    run.findings |= {
        "estimate": estimate and vars(estimate),
        "models": [
            {"name": k.name, "weight": round(w, 3)} for k, w in zip(models.kinds, weights.tolist(), strict=True)
        ],
        "unlabeled_weight": round(float(weights[semi].sum()), 3),
    }
    return distill_predictor(_sum(held.predictors, weights, limits), run.data, most_rows)


def limits_of(targets: Tensor) -> list[float]:
    """An extreme that many labels share is a floor or a cap. Beyond any other there is room to extrapolate."""
    low, high = float(targets.min()), float(targets.max())
    shared = [int((targets == end).sum()) >= max(3, 0.01 * len(targets)) for end in (low, high)]
    return [low - (high - low) * (not shared[0]), high + (high - low) * (not shared[1])]


def weigh(guesses: np.ndarray, truth: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Weights from 0 that add up to 1, by least squares, drawn towards `prior` as far as the best model errs."""
    prior, errors = prior / prior.sum(), (guesses - truth).astype(np.float64)
    errors /= np.sqrt(np.square(errors).mean(1).min()) + 1e-9 if len(truth) else 1
    pull, firm = np.sqrt(_PRIOR_IN_ROWS), 100 * np.sqrt(len(truth) + _PRIOR_IN_ROWS)
    system = np.vstack([errors.T, pull * np.eye(len(prior)), np.full(len(prior), firm)])
    weights = nnls(system, np.concatenate([np.zeros(len(truth)), pull * prior, [firm]]))[0]
    weights[weights < _NEGLIGIBLE * weights.sum()] = 0  # so that its model need not be kept or run
    return weights / weights.sum()


def _blend(
    held: HeldOutNumbers, prior: np.ndarray, used: np.ndarray, limits: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and each held-out row blended by weights that other rows chose, so that it stays held out."""
    guesses, truth = held.guesses.numpy()[used].clip(*limits), held.truth.numpy()
    weights, blended = np.zeros(len(prior)), np.zeros_like(truth)
    weights[used] = weigh(guesses, truth, prior[used])
    for fold in range(min(_WEIGHING_FOLDS, len(truth))):
        own = np.arange(len(truth)) % _WEIGHING_FOLDS == fold
        blended[own] = weigh(guesses[:, ~own], truth[~own], prior[used]) @ guesses[:, own]
    return weights, blended


def _sum(predictors: list[Predictor], weights: np.ndarray, limits: list[float]) -> Sum:
    return Sum([predictors[number] for number in weights.nonzero()[0]], weights[weights > 0].tolist(), limits)
