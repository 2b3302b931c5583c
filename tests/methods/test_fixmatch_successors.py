import math

import pytest
import torch
import torch.nn.functional as F
from toys import SwappingViews, close, identity, make_batch, make_run, scores_run

from semisup import methods
from semisup.methods.consistency.uda import UDAStage
from semisup.methods.hybrid.adamatch import AdaMatchStage
from semisup.methods.hybrid.comatch import CoMatchStage
from semisup.methods.hybrid.dash import DashStage
from semisup.methods.hybrid.defixmatch import DeFixMatchStage
from semisup.methods.hybrid.flexmatch import FlexMatchStage
from semisup.methods.hybrid.freematch import FreeMatchStage
from semisup.methods.hybrid.simmatch import SimMatchStage
from semisup.methods.hybrid.softmatch import SoftMatchStage

FOREVER = 1e12


def two(*first):
    return torch.tensor([[p, 1 - p] for p in first])


def test_uda_sharpens_only_what_passes_the_gate_unsharpened():
    stage = UDAStage(scores_run(), methods.UDA(threshold=0.8, temperature=0.5, weight=1, augment="none"))
    batch = make_batch([[30, 0]], [0], two(0.9, 0.7).log())
    batch.unlabeled.requires_grad_()
    (update,) = stage.step(batch, 0.5)
    update.loss.backward()
    # 0.7 would pass after sharpening. The gradient is that of the strong view alone: (p - sharpened p) / 2.
    close(batch.unlabeled.grad[:, 0], [(0.9 - 81 / 82) / 2, 0])


@pytest.mark.parametrize(("annealing", "bar"), [("linear", 0.75), ("exp", 0.5410), ("log", 0.9590)])
def test_annealing_leaves_out_the_labelled_rows_above_its_bar(annealing, bar):
    stage, targets = UDAStage(scores_run(), methods.UDA(annealing=annealing)), torch.tensor([0, 0])
    close(stage.supervised(two(bar - 0.001, bar + 0.001).log(), targets, 0.5), -math.log(bar - 0.001))
    assert stage.supervised(two(0.999, 0.999).log(), targets, 0.5) == 0


def test_flexmatch_counts_rows_not_visits_and_lowers_the_weaker_class():
    stage = FlexMatchStage(scores_run(rows=152), methods.FlexMatch(threshold=0.95))
    close(stage.thresholds(), [0, 0])
    batch = make_batch([[1, 0], [0, 1]], [0, 1], torch.zeros(150, 2))
    for _ in range(2):
        stage.pseudo_labels(two(*[0.99] * 100, *[0.01] * 50), batch, 0.5)
        close(stage.thresholds(), [0.95, 0.3167])
    _, mask = stage.pseudo_labels(two(*[0.4] * 100, *[0.9] * 50), batch, 0.5)
    close(mask, [1] * 100 + [0] * 50)
    assert stage.counts.tolist() == [100, 50, 0], "only the fixed threshold records a row"


def test_freematch_thresholds_and_fairness():
    stage = FreeMatchStage(scores_run(3), methods.FreeMatch(memory=FOREVER))
    stage.confidence.fill_(0.8)
    stage.shares.copy_(torch.tensor([0.6, 0.3, 0.1]))
    close(stage.thresholds(), [0.8, 0.4, 0.1333])
    close(stage.pseudo_labels(torch.tensor([[0.7, 0.2, 0.1], [0.3, 0.45, 0.25]]), None, 0.5)[1], [0, 1])

    stage, strong = FreeMatchStage(scores_run(), methods.FreeMatch(fairness=1)), two(0.9, 0.1, 0.99).log()
    close(stage.penalty(strong, torch.tensor([1.0, 1, 0])), -math.log(2))
    assert stage.penalty(strong, torch.zeros(3)) == 0
    assert stage.penalty(strong, torch.tensor([1.0, 0, 0])).isfinite()


def test_softmatch_weighs_by_the_aligned_confidence_and_labels_by_the_raw_one():
    stage = SoftMatchStage(scores_run(), methods.SoftMatch(memory=FOREVER))
    stage.mean.fill_(0.8)
    stage.variance.fill_(0.01)
    close(stage.pseudo_labels(two(0.8, 0.95, 0.7), None, 0.5)[1], [1, 1, math.exp(-2)])
    stage.align.recent.copy_(torch.tensor([0.9, 0.1]))
    guess, weight = stage.pseudo_labels(two(0.6), None, 0.5)
    assert (guess.item(), weight.item()) == (0, 1), "aligned, the other class has 0.86"


def test_adamatch_threshold_follows_the_labelled_confidence():
    stage = AdaMatchStage(scores_run(), methods.AdaMatch(threshold=0.95, memory=FOREVER))
    assert stage.pseudo_labels(two(0.58), two(0.6, 0.4))[1] == 1
    assert stage.pseudo_labels(two(0.58), two(1.0, 0.0))[1] == 0


def test_adamatch_trains_on_both_labelled_views_and_ramps_along_a_cosine():
    stage = AdaMatchStage(scores_run(), methods.AdaMatch(weight=2, ramp=0.5, memory=FOREVER))
    stage.augment = SwappingViews()
    (update,) = stage.step(make_batch([[1, 0]], [0], [[3, 0]]), 1 / 6)
    close(update.loss, F.softplus(torch.tensor([-1.0, 1, 3])) @ torch.tensor([1, 1, 2 * 0.25]))


def test_dash_lowers_its_bar_to_the_floor_and_then_is_fixmatch():
    stage = DashStage(scores_run(), methods.Dash(drops=20, temperature=0.5), labeled_loss=0.5)
    bars = [stage.bar(step / 100) for step in range(100)]
    assert bars == sorted(bars, reverse=True)
    close([bars[0], bars[5], bars[-1]], [0.50005, 0.50005 / 1.27, 0.05])
    targets, mask = stage.pseudo_labels(two(0.8, 0.6), None, 0)
    close(targets, two(16 / 17, 9 / 13))
    close(mask, [1, 0])
    targets, mask = stage.pseudo_labels(two(0.952, 0.95), None, 0.99)
    assert (targets.tolist(), mask.tolist()) == ([0, 0], [1, 0])


def test_defixmatch_cancels_on_equal_batches_and_may_go_below_zero():
    def loss_and_gradient(weight, unlabeled):
        stage = DeFixMatchStage(scores_run(), methods.DeFixMatch(weight=weight, threshold=0.7))
        stage.augment = SwappingViews()
        (update,) = stage.step(make_batch([[3, 0], [0, 0.5]], [0, 1], unlabeled), 0.5)
        return update.loss, torch.autograd.grad(update.loss, stage.net.body.weight)

    same = [[3, 0], [0, 0.5]]
    torch.testing.assert_close(loss_and_gradient(5, same), loss_and_gradient(0, same))
    assert loss_and_gradient(5, [[0, 0]])[0] < 0


def test_comatch_links_rows_that_agree_and_smooths_only_from_a_full_queue():
    method = methods.CoMatch(queue_batches=2, unlabeled_ratio=1, embedding_size=2)
    stage = CoMatchStage(scores_run(batch_size=1), method)
    close(stage.graph(two(0.6, 0.4, 0.5)), torch.eye(3))
    close(stage.graph(two(1.0, 1.0, 0.0)), [[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]])
    for expected in (0.5, 0.5 + 0.1 * (1 / (1 + math.exp(-5)) - 0.5)):
        stage.enqueue(torch.eye(2), torch.eye(2))
        close(stage.smoothed(two(0.5), torch.tensor([[3.0, 0]])), two(expected))
    next(stage.step(make_batch([[1, 0]], [1], [[0, 0]]), 0.5))
    close(stage.guesses[:2], two(0.5, 0.0))  # the guess before smoothing, then the label


def test_simmatch_targets_and_bank():
    run = make_run(torch.eye(2)[[0, 1, 0, 1]], [0, 1, 0, -1], identity(2), classes=2)
    stage = SimMatchStage(run, methods.SimMatch(embedding_size=2, temperature=1))
    stage.bank.copy_(torch.tensor([[1.0, 0], [0, 1], [-1, 0]]))
    by_class, by_row = stage.targets(two(1.0), torch.tensor([[2.0, 0]]))
    e = math.e
    close(by_row, torch.tensor([[e, 0, 1 / e]]) / (e + 1 / e))
    close(by_class, torch.tensor([[e + 1 / e, 1]]) / (e + 1 + 1 / e))
    stage.remember(torch.tensor([2, 2]), torch.tensor([[0, 5.0], [0, 2.0]]))
    close(stage.bank, [[1, 0], [0, 1], [-0.7 / 0.58**0.5, 0.3 / 0.58**0.5]])
