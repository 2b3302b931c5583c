"""Which labels each run may see, and which rows score it."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from semisup.base.errors import InputError
from semisup.data.folds import deal_folds
from semisup.data.tasks import is_labeled

_USUAL_PER_CLASS, _USUAL_NUMBERS = 10, 100


@dataclass
class Trial:
    """Every method gets the same trials."""

    n_labels: int
    seed: int
    fold: int | None
    labeled: np.ndarray
    scored: np.ndarray | None
    """Rows whose labels are hidden. None if a test set is scored."""


def plan_trials(
    codes: np.ndarray,
    n_labels: Sequence[int] | None,
    seeds: Sequence[int],
    folds: int,
    has_test: bool,
    whole: bool,
    needs_labels: bool = True,
    groups: np.ndarray | None = None,
    suggested_mask: np.ndarray | None = None,
) -> list[Trial]:
    """`whole`, or fully labelled, data has labels hidden. Other data is cross-validated, unless there is a test set."""
    given, are_numbers = np.flatnonzero(is_labeled(codes)), codes.dtype.kind == "f"
    if are_numbers:  # they are drawn at random, as if all were of one class
        codes = np.where(np.isnan(codes), -1, 0)
    classes = int(codes.max()) + 1
    least, usual = (2, _USUAL_NUMBERS) if are_numbers else (classes * needs_labels, _USUAL_PER_CLASS * classes)
    if n_labels is None and whole:
        n_labels = [max(least, min(usual, len(given) // 2))]
    splits: list[tuple[int, int | None, np.ndarray]] = [(seed, None, given) for seed in seeds]
    if not whole and not has_test:
        together = None if groups is None else torch.from_numpy(groups[given])
        targets = torch.from_numpy(codes[given])
        train_only = None if suggested_mask is None else torch.from_numpy(suggested_mask[given])
        if (
            train_only is not None
            and len(deal_folds(targets, folds, seeds[0], len(given), together, train_only)) < folds
        ):
            train_only = None  # a pessimistic score is the same handicap for every method, and better than none
        splits = [
            (seed, fold, np.delete(given, held.numpy()))
            for seed in seeds
            for fold, held in enumerate(deal_folds(targets, folds, seed, len(given), together, train_only))
        ]
        if not splits:
            raise InputError("No class has two labels, so none can be held out. Label more rows, or give a test set.")
    most = min(len(usable) for _, _, usable in splits) - (whole and not has_test)
    for total in n_labels or ():
        if not isinstance(total, numbers.Integral) or not least <= total <= most:
            raise InputError(
                f"n_labels is a total{f' over the {classes} classes' * (classes > 1)}. "
                f"Here it can be {least} to {most:,}, not {total!r}."
            )
    trials = []
    for size in sorted(set(n_labels)) if n_labels else [None]:
        for seed, fold, usable in splits:
            labeled = usable if size is None else usable[draw_labels(codes[usable], size, seed)]
            scored = None if has_test else np.setdiff1d(given, labeled if whole else usable)
            if scored is not None and groups is not None:
                scored = scored[~np.isin(groups[scored], groups[labeled])]
                if not len(scored):
                    raise InputError("Every row is in the group of a kept label, or a copy of one. Keep fewer labels.")
            trials.append(Trial(len(given) if size is None else int(size), seed, fold, labeled, scored))
    return trials


def draw_labels(codes: np.ndarray, total: int, seed: int) -> np.ndarray:
    """`total` positions, spread as evenly over the classes as their sizes allow."""
    rng, counts = np.random.default_rng(seed), np.bincount(codes)
    # Classes take turns, each until it has no row left.
    turns = np.concatenate([np.arange(count) for count in counts])
    owners = np.repeat(np.arange(len(counts)), counts)[turns.argsort(kind="stable")[:total]]
    quotas = np.bincount(owners, minlength=len(counts))
    drawn = [rng.choice(np.flatnonzero(codes == code), quota, replace=False) for code, quota in enumerate(quotas)]
    return np.sort(np.concatenate(drawn))
