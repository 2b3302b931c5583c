import math

import pytest
import torch
import torch.nn.functional as F
from torch.func import functional_call
from toys import SwappingViews, close, make_batch, make_run, scores_run, weights

from semisup import methods
from semisup.engine.loop import Loop
from semisup.engine.randomness import SameNoise
from semisup.losses.targets import divergence
from semisup.methods.consistency.dual_student import DualStudentStage
from semisup.methods.consistency.ladder import LadderStage, Rung
from semisup.methods.consistency.pi_model import PiModelStage
from semisup.methods.consistency.swa import AveragingStage
from semisup.methods.consistency.temporal_ensembling import TemporalEnsemblingStage
from semisup.methods.consistency.vadd import VAdDStage, adversarial_mask
from semisup.methods.consistency.vat import VATStage
from semisup.methods.consistency.wcp import WCPStage, without_largest
from semisup.networks.ladder import Combinator

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_ladder_denoises_gaussian_inputs_to_half_their_variance():
    run = make_run(torch.randn(2000, 4), [0, 1] + [-1] * 1998, "normed-mlp", steps=200, batch_size=64, classes=2)
    only_input = {"input_weight": 1, "first_weight": 0, "hidden_weight": 0, "top_weight": 0}
    stage = LadderStage(run, methods.Ladder(noise=1, ramp=0, augment="none", learning_rate=0.01, **only_input))
    held_out = torch.randn(4000, 4)
    close(stage.denoising_cost(held_out), 1, 0.05)
    run.fit("ladder", stage)
    close(stage.denoising_cost(held_out), 0.5, 0.04)


def test_the_ladders_combinator_and_cost():
    combinator, noisy, above = Combinator((1,)), torch.tensor([[2.0]]), torch.tensor([[0.5]])
    with torch.no_grad():
        combinator.a.copy_(torch.tensor([1.0, 2, -1, 4, 5, 2, 0, 0, 2, 1]))
    close(combinator(noisy, above), [[(2 - 7.5) * 3 + 7.5]])
    raw = torch.tensor([[1.0], [5.0]])
    close(Rung(torch.tensor([[-1.0], [1.0]]), raw).cost(raw + 2), 1)


@pytest.mark.parametrize(("network", "rungs"), [("small-cnn", 7), ("ladder-mlp", 7), ("wrn-10-1", 1)])
def test_the_ladder_has_a_rung_for_each_layer_and_its_clean_pass_is_the_network(network, rungs):
    images = torch.rand(6, 1, 18, 17)
    stage = LadderStage(
        make_run(images, [0, 1, 2, -1, -1, -1], network), methods.Ladder(input_weight=1, first_weight=1)
    )
    assert len(stage.heads["decoder"].combinators) == rungs
    close(stage.encode(images, 0)[0], stage.net(images), 1e-3)
    assert stage.denoising_cost(images) > 0


def test_pi_model_pulls_both_views_together_and_is_silent_without_noise():
    stage, batch = (
        PiModelStage(scores_run(), methods.PiModel(augment="none", student_view="strong")),
        make_batch([[0, 0]], [0], [[1, 0]]),
    )
    assert next(stage.step(batch, 1)).figures["consistency"] == 0
    stage.augment = SwappingViews()
    stage.augment.weak = lambda rows: weak
    weak = torch.tensor([[0.0, 0], [1, 0]], requires_grad=True)
    consistency = next(stage.step(batch, 1)).figures["consistency"]
    close(consistency, math.tanh(0.5) ** 2 / 2)
    on_strong, on_weak = torch.autograd.grad(consistency, [stage.augment.seen, weak])
    assert on_strong[1, 0] < 0 < on_weak[1, 0]


def test_temporal_targets_are_corrected_averages_kept_by_row():
    stage = TemporalEnsemblingStage(scores_run(), methods.TemporalEnsembling(decay=0.6, augment="none"))

    def visit(order, *first):
        batch = make_batch([[0, 0]], [0], torch.tensor([[p, 1 - p] for p in first]).log())
        batch.unlabeled_index = torch.tensor(order)
        (update,) = stage.step(batch, 1)
        return update.figures["consistency"]

    assert visit([5, 3], 0.9, 0.2) == 0
    close(stage.targets(torch.tensor([5]))[:, 0], [0.9])
    close(visit([4, 5], 0.3, 0.5), 0.4**2 / 3)
    close(stage.targets(torch.tensor([5, 3]))[:, 0], [(0.6 * 0.9 + 0.5) / 1.6, 0.2])


def test_vat_finds_a_linear_models_steepest_direction_at_its_radius():
    layer, rows = torch.nn.Linear(6, 2), torch.randn(16, 6)
    stage = VATStage(make_run(rows, [0, 1] + [-1] * 14, layer, classes=2), methods.VAT(radius=0.5))
    close(stage.radius, 0.5 * (rows - rows.mean(0)).square().sum(1).mean().sqrt())
    targets = stage.guess(rows)
    change = stage.search(rows, targets, SameNoise(CPU))
    close(change.norm(dim=1), [stage.radius] * 16)
    close(F.cosine_similarity(change, layer.weight[:1] - layer.weight[1:]).abs(), [1] * 16, 1e-3)
    by_chance = stage.radius * F.normalize(torch.randn(16, 6))
    assert (
        divergence(targets, stage.net(rows + change)).mean()
        > 2 * divergence(targets, stage.net(rows + by_chance)).mean()
    )
    assert all(parameter.grad is None for parameter in stage.parameters())


def test_vat_replays_dropout_and_keeps_the_unlabelled_rows_out_of_the_statistics():
    stage = VATStage(make_run(network="normed-mlp"), methods.VAT(radius=1e-6, dropout=0.5, augment="none"))
    (update,) = stage.step(make_batch(torch.zeros(2, 6), [0, 1], torch.randn(8, 6) + 5), 1)
    close(update.figures["consistency"], 0, 1e-6)
    assert not stage.net.body[2].running_mean.any()


def test_wcp_shifts_and_drops_more_harmfully_than_chance_and_leaves_the_weights():
    stage = WCPStage(make_run(), methods.WCP(weight_radius=0.05, dropped=0.05))
    rows, before = torch.randn(16, 6), weights(stage.net)
    targets = stage.guess(rows)

    def moved(changed, change=0.0):
        return divergence(targets, functional_call(stage.net, changed, rows + change)).sum()

    def shifted(shifts):
        return moved({name: matrix + shifts[name] for name, matrix in stage.matrices.items()})

    _, shifts = stage.shifts(rows, moved)
    by_chance = {
        name: shift.flatten()[torch.randperm(shift.numel())].view(shift.shape) for name, shift in shifts.items()
    }
    assert shifted(shifts) > 10 * shifted(by_chance)
    ((name, keep),) = stage.connections(moved).items()
    close(keep.mean(), 0.95, 1e-3)
    by_chance = without_largest(torch.rand_like(keep), 0.05)
    assert moved({name: stage.matrices[name] * keep}) > 10 * moved({name: stage.matrices[name] * by_chance})
    stage.worst_case(rows, targets, SameNoise(CPU))
    assert torch.equal(weights(stage.net), before)
    close(without_largest(torch.tensor([[1.0, 9], [5, -20]]), 0.5), [[1, 0], [0, 1]])


def test_vadd_drops_the_features_of_the_most_negative_slope():
    slopes = torch.tensor([[-3.0, 9, -1, -2], [4, -0.1, 2, 3]])
    close(adversarial_mask(slopes, 0.5), [[0, 2, 2, 0], [4 / 3, 0, 4 / 3, 4 / 3]])
    close(adversarial_mask(slopes, 0.01)[0], [0, 4 / 3, 4 / 3, 4 / 3])


@pytest.mark.parametrize("network", ["mlp", torch.nn.Sequential(torch.nn.Linear(6, 64), torch.nn.Linear(64, 3))])
def test_vadds_mask_is_worse_than_a_random_one(network):
    stage, rows = VAdDStage(make_run(network=network), methods.VAdD()), torch.randn(32, 6)
    targets, features = stage.guess(rows + 0.3 * torch.randn_like(rows)), stage.net.features(rows).detach()
    mask = stage.search(targets, features)
    by_chance = mask[:, torch.randperm(mask.shape[1])]
    assert stage.distance(targets, features * mask) > 2 * stage.distance(targets, features * by_chance)


def test_a_dual_student_learns_only_from_a_stabler_peer():
    stage = DualStudentStage(make_run(), methods.DualStudent(threshold=0.8))
    assert not torch.equal(weights(stage.net), weights(stage.peer))
    # Only the second is stable; neither is; both are, and the first less so; the second changes class.
    first = torch.tensor([[0.6, 0.6, 0.9, 0.9], [0.9, 0.7, 0.9, 0.9]])
    second = torch.tensor([[0.6, 0.6, 0.6, 0.9], [0.7, 0.7, 0.85, 0.4]])
    learns = stage.who_learns(*(torch.stack([p, 1 - p], -1) for p in (first, second)))
    assert learns.tolist() == [[1, 0, 1, 0], [0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("method", "after"), [(methods.SWA, [8, 12, 16]), (lambda **s: methods.FastSWA(snapshots=2, **s), range(4, 17, 2))]
)
@pytest.mark.parametrize("base", ["mean-teacher", "pi-model"])
def test_swa_averages_the_expected_snapshots_and_leaves_the_student_alone(method, after, base):
    def students(rounds=None):
        torch.manual_seed(0)
        stage = AveragingStage(make_run(), method(descent=2, cycles=2, base=base))
        stage.rounds = rounds or stage.rounds
        loop = Loop("key", stage, 16)
        return stage, torch.stack([(loop.advance(), weights(stage.base.net))[1] for _ in range(16)])

    stage, seen = students()
    close(weights(stage.predictor().network), seen[[step - 1 for step in after]].mean(0), 1e-6)
    assert torch.equal(students(rounds=1)[1], seen)


def test_swa_replays_the_last_stretch_of_its_cosine():
    method = methods.SWA(descent=6, cycles=4, schedule="cosine")
    close([method.rate(progress) for progress in (0.55, 0.65, 0.95)], [(1 + math.cos(math.pi * 5.5 / 7)) / 2] * 3)
