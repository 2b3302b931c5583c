"""`auto` for classification: a contest, its judgement, and a second fit if labels are wrong."""

import torch

from semisup.auto.contest import Contest
from semisup.auto.distillation import distill_predictor
from semisup.auto.judging import Judgement
from semisup.auto.novelty import map_novelty
from semisup.auto.on_features import FeatureContest
from semisup.auto.on_networks import contest_on_networks
from semisup.auto.on_photos import contest_on_photos, suits_cachematch
from semisup.auto.wrong_labels import likely_wrong
from semisup.data.dataset import Dataset
from semisup.engine.run import Run
from semisup.learners.novelty import WithNovelty
from semisup.networks.predictor import Predictor

_EVIDENCE = 2.0


def classify(
    run: Run, most_rows: int, folds: int, networks: bool, logit_adjustment: float, flip: bool | None
) -> Predictor:
    data, features = run.data, None
    if "novelty" not in data.derived:  # a rehearsal leaves it for the run, whose plan then counts its time
        data.derived["novelty"] = map_novelty(data)
    if suits_cachematch(data, run.blueprint):
        contest = contest_on_photos(run, folds > 1, flip)
    elif networks:
        contest = contest_on_networks(run, folds > 1, bool(flip))
    else:
        features = FeatureContest(run, most_rows)
        features.cross_validate(folds if folds > 1 else 0)
        contest = features.contest
    _record_validation(contest, data)
    judgement = Judgement(contest, data, logit_adjustment)

    wrong = judgement.rows[likely_wrong(judgement.held, judgement.targets, _EVIDENCE) & (judgement.rows >= 0)]
    left_out = features is not None and len(wrong) > 0 and features.refit_without(wrong)
    if features is not None and left_out:
        judgement = Judgement(features.contest, data, logit_adjustment)
    predictor = distill_predictor(judgement.predictor(), data, most_rows)
    run.findings |= judgement.findings()
    run.labels_alone = judgement.labels_alone()
    if left_out:
        run.findings["labels_left_out"] = len(wrong)
    return predictor if data.derived["novelty"] is None else WithNovelty(predictor, data.derived["novelty"])


def _record_validation(contest: Contest, data: Dataset) -> None:
    if data.validation is not None:
        rows, targets = data.validation
        known = (targets < data.task.outputs).nonzero()[:, 0]
        scores = [entrant.predictor.scores(rows, known) for entrant in contest.entrants]
        contest.record(torch.full_like(known, -1), targets[known], scores)
