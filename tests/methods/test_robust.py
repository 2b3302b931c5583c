"""Each robust method against its own formula."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import SwappingViews, close, identity, make_batch, make_run, scores_run, toy, weights

from semisup import Classifier
from semisup.methods import ABC, DARP, DS3L, Bootstrapping, CReST, ExampleWeights, FixMatch, OpenMatch, SemanticLoss
from semisup.methods.robust import darp
from semisup.methods.robust.abc import ABCStage
from semisup.methods.robust.bootstrapping import BootstrappingStage
from semisup.methods.robust.ds3l import DS3LStage
from semisup.methods.robust.example_weights import ExampleWeightsStage, against_hessian
from semisup.methods.robust.openmatch import OpenMatchStage, one_against_rest
from semisup.methods.robust.semantic_loss import SemanticLossStage, semantic_loss
from semisup.methods.supervised import Supervised, SupervisedStage

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")


def uneven_run(counts=(9, 1), unlabeled=4):
    targets = torch.tensor([label for label, count in enumerate(counts) for _ in range(count)] + [-1] * unlabeled)
    return make_run(torch.zeros(len(targets), len(counts)), targets, identity(len(counts)), classes=len(counts))


def test_logit_adjustment_makes_the_rare_class_cost_more_in_training_only():
    stage = SupervisedStage(uneven_run(), Supervised())
    stage.adjust_logits(1.0)
    close(stage.loss_on_labels(torch.zeros(1, 2), torch.tensor([1])), math.log(10))
    close(stage.predictor().scores(stage.data.rows)[0], [0, 0])


@pytest.mark.parametrize("method", ["auto", "supervised", "fixmatch"])
def test_logit_adjustment_finds_more_of_a_rare_class(method):
    rng, truth = np.random.default_rng(0), (np.arange(1200) % 12 == 0).astype(int)
    X, y = truth[:, None] * 1.5 + rng.normal(size=(1200, 1)), np.where(np.arange(1200) < 600, truth, -1)
    model = Classifier(method, steps=150, random_state=0)
    plain = model.fit(X, y).evaluate(X, truth)["balanced_accuracy"]
    adjusted = model.set_params(method__logit_adjustment=1.0).fit(X, y).evaluate(X, truth)["balanced_accuracy"]
    assert adjusted > max(0.7, plain + 0.05)


def test_darp_reaches_the_expected_counts_and_moves_unsure_rows_first():
    torch.manual_seed(0)
    probabilities, counts = (torch.randn(300, 3) + torch.tensor([2.0, 0, 0])).softmax(1), torch.tensor([150.0, 100, 50])
    refined = darp.refined(probabilities, *darp.solve(probabilities, counts, slack=2, steps=50))
    close(refined.sum(1), torch.ones(300))
    close(refined.sum(0), counts, 0.5)
    assert (refined[:, 2] > 1e-3).sum() <= 100

    pair = torch.tensor([[0.6, 0.4], [0.99, 0.01]])
    odds = (darp.refined(pair, torch.zeros(2), torch.tensor([0.0, 1.0])) / pair).log().diff()[:, 0]
    close(odds, -(pair * pair.log()).sum(1))


def test_darp_trains_on_the_refined_guess():
    stage = darp.DARPStage(scores_run(), DARP(threshold=0.5))
    batch, leaning = make_batch([[1, 0]], [0], torch.zeros(4, 2)), torch.tensor([[0.9], [0.8], [0.7], [0.6]])
    leaning = torch.cat([leaning, 1 - leaning], 1)
    assert stage.pseudo_labels(leaning, batch, 0.5)[0].tolist() == [0, 0, 0, 0]
    stage.start_round(stage.rounds - 1)
    assert stage.pseudo_labels(leaning, batch, 0.5)[0].tolist() == [0, 0, 1, 1]


def test_crest_adds_most_of_the_rare_classes_whatever_their_numbers():
    close(CReST().added_shares(torch.tensor([1000, 125, 1])), [0.1, 0.5, 1])
    close(CReST().added_shares(torch.tensor([1, 1000, 125])), [1, 0.1, 0.5])
    data = uneven_run((8, 1), unlabeled=6).data
    first = torch.tensor([0.6, 0.9, 0.7, 0.8, 0.4, 0.2])
    grown = CReST().with_guesses(data, torch.stack([first, 1 - first], 1))
    assert grown.labeled[9:].tolist() == [10, 12, 13, 14]
    assert grown.targets[9:].tolist() == [-1, 0, -1, 0, 1, 1]
    assert (data.targets[9:] == -1).all()
    close(CReST(generations=2, last_temperature=1 / 3).wanted_shares(data, 1), [2 / 3, 1 / 3])


def test_abc_weighs_both_classes_alike_on_its_own_head_and_predicts_with_it():
    stage = ABCStage(uneven_run((100, 10)), ABC(augment="none", threshold=2))
    close(stage.keep, [0.1, 1])
    stage.balanced.load_state_dict(identity(2).state_dict())
    (update,) = stage.step(make_batch(torch.zeros(11, 2), [0] * 10 + [1], torch.zeros(2, 2)), 0.5)
    close(update.figures["balanced"], math.log(2))
    close(torch.autograd.grad(update.figures["balanced"], stage.balanced.bias)[0], [0, 0])
    with torch.no_grad():
        stage.balanced_average.module.weight.zero_()
        stage.balanced_average.module.bias.copy_(torch.tensor([0.0, 5.0]))
    assert (stage.predictor().scores(stage.data.rows).argmax(1) == 1).all()


@pytest.mark.parametrize(("trust", "hard"), [(1.0, False), (0.0, False), (0.8, True)])
def test_bootstrapping_blends_the_label_with_the_networks_own_term(trust, hard):
    stage = BootstrappingStage(scores_run(), Bootstrapping(augment="none", trust=trust, hard=hard, ramp=0, weight=0))
    (update,) = stage.step(make_batch([[math.log(3), 0]], [1], [[0, 0]]), 0.5)
    own = -math.log(0.75) if hard else -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    close(update.loss, trust * math.log(4) + (1 - trust) * own)
    slope = torch.autograd.grad(update.loss, stage.net.body.bias)[0]
    assert (slope[0] < 0) == (trust == 0)


@pytest.mark.parametrize("whole", [False, True])
def test_ds3l_differentiates_through_a_trial_step_that_changes_nothing(whole):
    torch.manual_seed(0)
    stage = DS3LStage(make_run(network="normed-mlp"), DS3L(augment="none", whole_trial=whole, trial_rate=0.5))
    assert (len(stage.moved) > 2) == whole
    batch, before = make_batch(torch.randn(4, 6), [0, 1, 2, 0], torch.randn(4, 6)), weights(stage.net)
    own, bias = stage.net(batch.unlabeled).square().mean(1), stage.weigher[0][-1].bias

    def outer():
        return stage.after_trial((stage.weigher(torch.eye(4, 3))[:, 0] * own).mean(), batch)

    statistics = [buffer.clone() for buffer in stage.net.buffers()]
    slope, values = torch.autograd.grad(outer(), bias)[0], []
    for step in (0.02, -0.04):
        bias.data += step
        values.append(outer().item())
    assert 0.5 * slope.item() == pytest.approx((values[0] - values[1]) / 0.04, rel=0.05)
    assert torch.equal(before, weights(stage.net))
    assert all(map(torch.equal, statistics, stage.net.buffers()))


def test_ds3l_takes_weight_from_a_row_whose_gradient_opposes_the_labels():
    stage = DS3LStage(scores_run(), DS3L(ramp=0, student_view="strong"))
    stage.augment, stage.weigher = SwappingViews(), torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Sigmoid())
    update = next(stage.step(make_batch([[1, 1]], [0], [[2, 0], [0, 2]]), 0.5))
    slope = torch.autograd.grad(update.loss, stage.weigher[0].weight)[0][0]
    assert update.optimizer == "weighing"
    assert slope[0] < 0 < slope[1]


def test_openmatch_trains_the_true_head_and_the_hardest_other():
    logits = torch.tensor([[0.0, -1.0, 2.0]], requires_grad=True)
    (loss := one_against_rest(logits, torch.tensor([0]))).backward()
    close(loss, math.log(2) + math.log(1 + math.e**2))
    assert logits.grad[0].sign().tolist() == [-1, 0, 1]


def test_openmatch_gives_a_rejected_row_no_guess_and_a_high_novelty():
    stage = OpenMatchStage(scores_run(), OpenMatch(augment="none", threshold=0))
    for head in (stage.detector, stage.detector_average.module):
        head.load_state_dict({"weight": torch.zeros(2, 2), "bias": torch.tensor([2.0, -2.0])})
    (update,) = stage.step(make_batch([[1, 0]], [0], [[1, 0], [0, 3]]), 0.5)
    close(update.figures["mask_rate"], 0.5)
    close(update.loss - update.figures["heads"], 1.5 * math.log(1 + 1 / math.e))
    close(stage.predictor().scores_and_novelty(stage.data.rows)[1][:2], torch.tensor([-2.0, 2.0]).sigmoid())


def test_example_weights_solve_against_the_last_layers_hessian():
    torch.manual_seed(0)
    features, layer, gradient = torch.randn(20, 4), torch.randn(4, 3), torch.randn(4, 3)
    hessian = torch.autograd.functional.hessian(lambda own: (features @ own).logsumexp(1).mean(), layer).view(12, 12)
    expected = torch.linalg.solve(hessian + 0.1 * torch.eye(12), gradient.flatten())
    close(against_hessian(gradient, features, (features @ layer).softmax(1), 0.1).flatten(), expected, 1e-2)


def test_a_row_gains_weight_if_its_gradient_is_that_of_the_held_out_labels():
    stage = ExampleWeightsStage(make_run(), ExampleWeights())
    assert len(stage.held) == 3
    assert not torch.isin(stage.held, stage.kept).any()
    stage.held = stage.held[:1]
    stage.start_round(0)
    scores, features = stage.read(stage.held)
    errors = scores.softmax(1) - F.one_hot(stage.data.targets[stage.held], 3)
    stage.reweigh(torch.tensor([20, 21, 22]), features[:, :-1].repeat(3, 1), errors * torch.tensor([[1], [-1], [0]]))
    close(stage.table[20:24, 0], [1.2, 0.8, 1, 1])


def test_semantic_loss_equals_the_sum_over_assignments():
    close(semantic_loss(torch.tensor([[50.0, -50, -50]])), 0)
    close(semantic_loss(torch.zeros(1, 3)), math.log(8 / 3))
    scores, allowed = torch.tensor([[0.3, -1.2, 2.0]]), torch.tensor([[True, True, False]])
    worlds = [torch.tensor(world) for world in itertools.product([False, True], repeat=3)]
    chances = [scores.sigmoid().where(w, 1 - scores.sigmoid()).prod() for w in worlds if w.sum() == 1 and not w[2]]
    close(semantic_loss(scores, allowed), -sum(chances).log())


def test_semantic_loss_holds_the_mean_prediction_to_known_shares():
    run = scores_run()
    run.data.class_prior = torch.tensor([0.9, 0.1])
    stage = SemanticLossStage(run, SemanticLoss(augment="none", ramp=0, weight=0, share_weight=1))
    (update,) = stage.step(make_batch([[50, -50]], [0], [[3, 0], [0, 3]]), 0.5)
    close(update.loss, 0.9 * math.log(1.8) + 0.1 * math.log(0.2))


def test_semantic_loss_learns_from_excluded_classes_what_the_labels_cannot_show():
    rng, cluster = np.random.default_rng(0), np.arange(300) % 3
    X, y = np.array([[0], [4], [8]])[cluster] + rng.normal(0, 0.3, (300, 1)), ["a", "b", *[None] * 298]
    excluded = [{"b"} if own == 2 else None for own in cluster]
    assert Classifier("semantic-loss", steps=150, random_state=0).fit(X, y).predict([[8]]) == ["b"]
    assert Classifier("semantic-loss", steps=150, random_state=0).fit(X, y, excluded=excluded).predict([[8]]) == ["a"]


def test_any_methods_labels_obey_what_is_allowed_and_impossible_rules_are_refused():
    X, y, _ = toy("tables")
    allowed = [None] * 87 + ["1|2", {0}, 1]
    model = Classifier(FixMatch(), steps=40).fit(X, y, allowed=allowed, excluded=[None] * 87 + [[2], None, None])
    assert model.transduction_[87:].tolist() == [1, 0, 1]
    for rules, message in [
        ({"allowed": allowed, "excluded": allowed}, "leave row 87 no class"),
        ({"excluded": [0] * 90}, "Row 0 has the label 0"),
        ({"allowed": [7] * 90}, "names '7' for row 0"),
        ({"allowed": [0]}, "90 rows but allowed has 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            Classifier().fit(X, y, **rules)
