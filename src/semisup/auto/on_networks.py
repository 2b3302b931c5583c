"""`auto` with a network to train: FixMatch beside the labels alone."""

import torch
from torch import Tensor

from semisup.auto.contest import Contest, Entrant
from semisup.data.rows import evenly
from semisup.engine.run import Run
from semisup.engine.stage import Stage
from semisup.methods.hybrid.fixmatch import FixMatch, FixMatchStage
from semisup.methods.supervised import Supervised, SupervisedStage
from semisup.networks.predictor import Predictor

_FOLDS = 3
_ENOUGH_HELD_OUT = 100
_POOL_SAMPLE = 512
# Shares of the steps. Short runs on fewer labels make the estimate err on the low side.
_FOLD_ALONE, _FOLD_SEMI, _FINAL_ALONE = 0.04, 0.1, 0.12


def contest_on_networks(run: Run, cross_validate: bool, flip: bool) -> Contest:
    data, targets = run.data, run.data.targets[run.data.labeled]
    folds = data.folds(_FOLDS, run.seed, _ENOUGH_HELD_OUT) if cross_validate and data.validation is None else []
    sample = evenly(data.unlabeled, _POOL_SAMPLE)

    def train(name: str, labeled: Tensor, alone_share: float, semi_share: float) -> list[Predictor]:
        def fit(key: str, stage: Stage, share: float) -> Predictor:
            stage.labeled = labeled
            return run.fit(f"{key}{name}", stage, share)

        alone = fit("labels alone", SupervisedStage(run, Supervised(flip=flip)), alone_share)
        return [alone, fit("fixmatch", FixMatchStage(run, FixMatch(flip=flip)), semi_share)]

    held_scores = []
    for number, held in enumerate(folds, 1):
        kept = data.labeled[~torch.isin(torch.arange(len(targets)), held)]
        pair = train(f", fold {number}", kept, _FOLD_ALONE, _FOLD_SEMI)
        held_scores.append([predictor.scores(data.rows, data.labeled[held]) for predictor in pair])
    pair = train("", data.labeled, _FINAL_ALONE, 1 - _FINAL_ALONE - len(folds) * (_FOLD_ALONE + _FOLD_SEMI))
    names = "the same network on the labels alone", "FixMatch"
    alone, semi = (
        Entrant(name, model, model.scores(data.rows, sample)) for name, model in zip(names, pair, strict=True)
    )
    # With augmentation that suits the data, FixMatch seldom loses; on other rows it is an even bet.
    semi.leaning = 3.0 if data.rows.form == "pixels" else 0.0
    contest = Contest([alone], [semi], pool_was_seen=not len(data.without_label()))
    for held, scores in zip(folds, held_scores, strict=True):
        contest.record(data.labeled[held], targets[held], scores)
    return contest
