"""`auto` with an untrained network for photos: CacheMatch, after a warm-up on the labels alone."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.auto.contest import Contest, Entrant
from semisup.data.dataset import Dataset
from semisup.data.rows import evenly
from semisup.data.tasks import CLASSIFY
from semisup.engine.run import Run
from semisup.losses.targets import bias_for_shares
from semisup.methods.hybrid.cachematch import CacheMatch, CacheStage, LabelsStage
from semisup.networks.blueprint import Blueprint, is_convolutional
from semisup.networks.photo_cnn import are_photos
from semisup.networks.predictor import NetworkPredictor

FEWEST_LABELS = 1000
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.05, 100, 1000
_PROBE, _LEAST_ALONE, _MOST_ALONE = 0.03, 0.09, 0.75
_PASSES_ALONE = 50
"""Guesses hold a network near the accuracy of what made them, so the labels are learnt first."""
_POOL_SAMPLE, _PROBE_SAMPLE = 3000, 3000
_LEAST_EVIDENCE = 1.0
_TOO_SHORT = "The run had just enough steps for the labelled images. With more, the unlabelled ones may help."


def suits_cachematch(data: Dataset, blueprint: Blueprint) -> bool:
    """It needs a warm-up that is mostly right, and labels enough to do without those that it is judged on."""
    photos = data.rows.form == "pixels" and are_photos(data.rows.shape) and is_convolutional(blueprint.name)
    return photos and data.task.name == CLASSIFY and FEWEST_LABELS <= len(data.labeled) <= len(data.rows) / 2


def contest_on_photos(run: Run, cross_validate: bool, flip: bool | None) -> Contest:
    data, method = run.data, CacheMatch()
    held = _held_out(run) if cross_validate and data.validation is None else data.labeled[:0]
    needed = _PASSES_ALONE * len(data.labeled) / ((1 + method.unlabeled_ratio) * run.batch_size * run.total_steps())
    net, left = None, 1.0
    with run.part(replace(data, labeled=data.labeled[~torch.isin(data.labeled, held)])):
        if flip is None:
            flip, probe = _probe_mirror(run, method)
            net, left = probe.trained_network(), left - _PROBE
        run.findings["flips"] = method.flip = flip
        share = max(needed, _LEAST_ALONE) if needed < _MOST_ALONE else left
        alone = run.fit("labels alone", warm := LabelsStage(run, method, net), share)
        models = {"the same network on the labels alone": alone}
        if share < left:
            stage = CacheStage(run, method, warm.trained_network())
            models["CacheMatch, which goes on from there"] = run.fit(method.name, stage, left - share)
        else:
            run.warnings.append(_TOO_SHORT)
    sample = evenly(data.unlabeled, min(_POOL_SAMPLE, 512 + len(data.unlabeled) // 16))
    first, *rest = (Entrant(name, model, model.scores(data.rows, sample)) for name, model in models.items())
    contest = Contest([first], [replace(entrant, leaning=3.0 * (1 - share)) for entrant in rest])
    contest.has_fair_baseline = not rest  # the warm-up is shorter than a labels-only run would be
    if len(held):
        contest.record(held, data.targets[held], [model.scores(data.rows, held) for model in models.values()])
    return contest


def _held_out(run: Run) -> Tensor:
    """They join no training, even as unlabelled rows, so they judge the very model that is kept."""
    labeled = run.data.labeled
    wanted = min(max(round(_HELD_OUT_SHARE * len(labeled)), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    return _one_fold(run, len(labeled) // wanted)


def _one_fold(run: Run, folds: int) -> Tensor:
    """Positions in the data. There are none if no class can spare a label."""
    dealt = run.data.folds(folds, run.seed, 0)
    return run.data.labeled[dealt[0]] if dealt else run.data.labeled[:0]


def _probe_mirror(run: Run, method: CacheMatch) -> tuple[bool, LabelsStage]:
    """Train without flips on half of the labels, and see whether the other half keep their classes in a mirror."""
    data, stage, unseen = run.data, LabelsStage(run, method), _one_fold(run, 2)
    stage.labeled = data.labeled[~torch.isin(data.labeled, unseen)]
    predictor = run.fit("mirror probe", stage, _PROBE)
    if not len(unseen):
        return False, stage
    if run.is_rehearsal:
        return True, stage
    assert isinstance(predictor, NetworkPredictor)
    unseen = evenly(unseen, _PROBE_SAMPLE)
    scores = predictor.in_batches(lambda some: predictor.network(data.rows[some].flip(3)), data.rows, unseen, None)
    return run.processes.from_first(keep_their_classes(scores, data.targets[unseen])), stage


def keep_their_classes(scores: Tensor, targets: Tensor) -> bool:
    """Whether the rows of every class are taken for it clearly more often than for any one other class.

    Of two classes that mirror each other, one must fail, however little the network has learnt.
    """
    truth = F.one_hot(targets, scores.shape[1]).float()
    guess = (scores + bias_for_shares(scores, truth.mean(0) + 1e-6)).argmax(1)
    confusion = truth.T @ F.one_hot(guess, scores.shape[1]).float()
    own, rival = confusion.diagonal().clone(), confusion.fill_diagonal_(0).amax(1)
    return bool((own - rival > _LEAST_EVIDENCE * (own + rival).sqrt()).all())
