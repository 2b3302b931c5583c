import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import arrows, close, make_batch, make_run, scores_run, toy, weights

from semisup import Classifier, methods
from semisup.augment.geometry import quarter_turns
from semisup.augment.transformations import SIZES, Transformations
from semisup.engine.loop import Loop
from semisup.losses.targets import entropy, jensen_shannon
from semisup.methods.pseudo_labeling.deep_co_training import DeepCoTrainingStage
from semisup.methods.pseudo_labeling.enaet import EnAETStage
from semisup.methods.pseudo_labeling.entmin import EntMinStage
from semisup.methods.pseudo_labeling.pseudo_label import PseudoLabelStage
from semisup.methods.pseudo_labeling.s4l_exemplar import hardest_triplet
from semisup.methods.pseudo_labeling.s4l_rotation import RotationStage
from semisup.methods.pseudo_labeling.simclrv2 import ContrastStage, DistillingStage, TeacherStage, nt_xent
from semisup.methods.pseudo_labeling.tri_net import TriNetStage


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def gradient_on_unlabeled(stage, unlabeled, progress):
    batch = make_batch([[1, 0]], [0], unlabeled)
    batch.unlabeled.requires_grad_()
    return torch.autograd.grad(next(stage.step(batch, progress)).loss, batch.unlabeled)[0]


def arrow_run(**details):
    images, truth = arrows(1)
    images[:, :3] = 1  # a bar at the top tells a half turn from a mirror
    return make_run(images.transpose(0, 3, 1, 2), np.where(np.arange(200) < 10, truth, -1), classes=2, **details)


def test_entmin_widens_the_gap_between_scores():
    close(entropy(torch.zeros(3, 5)), math.log(5))
    stage = EntMinStage(scores_run(), methods.EntMin(weight=2, ramp=0, augment="none"))
    p = torch.tensor(1.0).sigmoid()
    close(gradient_on_unlabeled(stage, [[1, 0]], 0.5), 2 * p * (1 - p) * torch.tensor([[-1, 1]]))


def test_pseudo_label_pulls_sure_rows_to_their_own_class_after_the_wait():
    stage = PseudoLabelStage(
        scores_run(), methods.PseudoLabel(weight=3, wait=0.2, ramp=0.4, threshold=0.7, augment="none")
    )
    unlabeled = torch.tensor([[0.2, 0.8], [0.6, 0.4]]).log()
    close(gradient_on_unlabeled(stage, unlabeled, 0.4), [[1.5 * 0.2 / 2, -1.5 * 0.2 / 2], [0, 0]])
    assert not gradient_on_unlabeled(stage, unlabeled, 0.1).any()


def test_jensen_shannon():
    close(jensen_shannon(torch.tensor([[1.0, 3]]), torch.tensor([[5.0, 7]])), 0)
    close(jensen_shannon(torch.tensor([[99.0, 0]]), torch.tensor([[0.0, 99]])), math.log(2))


def test_each_co_trained_network_gets_the_others_adversarial_examples():
    stage, seen = DeepCoTrainingStage(scores_run(), methods.DeepCoTraining(augment="none")), []
    stage.attack = 0.25
    with torch.no_grad():
        stage.peer.body.weight.neg_()
    for name in ("net", "peer"):
        getattr(stage, name).register_forward_pre_hook(lambda _, given, name=name: seen.append((name, given[0])))
    next(stage.step(make_batch([[1, 0], [2, 0]], [0, 0], [[0, 3]]), 0.5))
    assert [name for name, _ in seen] == ["net", "peer", "peer", "net"]
    close(seen[1][1], [[0.75, 0.25], [0.25, 2.75]])
    close(seen[3][1], [[2.25, -0.25], [0.25, 2.75]])
    assert all(parameter.grad is None for parameter in stage.parameters())


class StubHead(torch.nn.Module):
    def __init__(self, clean, noisy):
        super().__init__()
        self.answers = [torch.tensor([[p, 1 - p] for p in first]).log() for first in (clean, noisy)]

    def forward(self, features):
        return self.answers[self.training]


def test_a_tri_net_head_gets_what_the_other_two_agree_on_surely_and_stably():
    stage = TriNetStage(scores_run(), methods.TriNet())
    # Agreed; disputed; unsure; flipping under dropout.
    stage.heads["0"] = StubHead([0.01] * 4, [0.01] * 4)
    stage.heads["1"] = StubHead([0.99, 0.99, 0.8, 0.99], [0.9, 0.9, 0.9, 0.2])
    stage.heads["2"] = StubHead([0.95, 0.01, 0.8, 0.99], [0.9, 0.1, 0.9, 0.2])
    assert stage.label(torch.zeros(4, 2), 0.9).tolist() == [[0, -1, -1, -1], [-1, 1, -1, -1], [-1] * 4]


def test_tri_net_doubles_its_pool_and_smears_again_every_fourth_round():
    stage = TriNetStage(scores_run(), methods.TriNet(rounds=10, threshold=0.95, easing=0.25))
    sizes, thresholds = zip(*(stage.schedule(index, 7000) for index in range(11)), strict=True)
    assert sizes[1:5] == (2000, 4000, 7000, 7000)
    assert [t and round(t, 2) for t in thresholds] == [None, 0.7, 0.95, 0.95, None, 0.65, 0.9, 0.9, None, 0.6, 0.85]
    smeared = TriNetStage(make_run(), methods.TriNet()).smeared
    close(smeared.sum(-1), torch.ones(3, 12))
    assert len(smeared.unique(dim=0)) == 3


@pytest.mark.parametrize("smearing", [True, False])
def test_outside_a_smearing_only_the_first_head_trains_the_trunk(smearing):
    stage = TriNetStage(make_run(), methods.TriNet())
    stage.smearing.fill_(smearing)
    stage.guesses[:, 12:] = 1
    with torch.no_grad():
        stage.heads["0"][1].weight.zero_()
    loss = next(stage.step(stage.draw(Loop("key", stage, 1).sampler), 0.5)).loss
    assert bool(torch.autograd.grad(loss, stage.net.body[1].weight)[0].any()) == smearing


@pytest.mark.parametrize("width", [6, 10])
def test_undoing_a_quarter_turn_restores_the_image(width):
    images = torch.rand(7, 3, 6, width)
    turned, turns = quarter_turns(images)
    middle = slice((width - 6) // 2, (width + 6) // 2)
    assert turns.tolist() == [0, 1, 2, 3, 0, 1, 2]
    for image, copy_, count in zip(images, turned, turns.tolist(), strict=True):
        assert torch.equal(copy_[..., middle].rot90(-count, (1, 2)), image[..., middle])


def test_s4l_learns_rotations_and_keeps_the_class_of_upright_images():
    run = arrow_run(steps=100, batch_size=8)
    predictor = run.fit("stage", RotationStage(run, methods.S4LRotation(augment="none")))
    assert run.curves[-1]["rotation"] < 0.1
    assert (predictor.scores(run.data.rows, run.data.labeled).argmax(1) == run.data.targets[:10]).all()


@pytest.mark.parametrize("name", ["s4l-rotation", "enaet"])
def test_methods_on_pixels_refuse_tables_and_frozen_features(name, timm_encoder):
    with pytest.raises(ValueError, match="takes images"):
        Classifier(name).fit(*toy("tables")[:2])
    with pytest.raises(ValueError, match="works on pixels"):
        Classifier(name, network=timm_encoder).fit(*toy("images")[:2])


def test_the_hardest_triplet():
    embeddings, owners = torch.eye(3).repeat_interleave(2, 0).requires_grad_(), torch.tensor([5, 5, 1, 1, 9, 9])
    loss = hardest_triplet(embeddings, owners)
    close(loss, 0.2176)
    assert torch.autograd.grad(loss, embeddings)[0].isfinite().all()
    close(hardest_triplet(torch.ones(6, 3), owners), math.log(2), 1e-3)


def test_enaets_parameters_say_what_happened_to_the_image():
    transformations, images = Transformations(180), torch.rand(1, 3, 10, 10)
    close(transformations.apply("euclidean", images, torch.tensor([[0.0, 1, 0, 0]])), images.rot90(1, (2, 3)))
    shifted = transformations.apply("affine", images, torch.tensor([[1.0, 0, 1, 0, 0, 0]]))
    close(shifted[..., :-2], images[..., 2:])
    close(transformations.apply("color", images, torch.tensor([[0, 0, -0.5, 0]])), 0.6 * images)
    half_turn = (torch.tensor([[-1.0, 0, 0, 0, -1, 0, 0, 0]]) - transformations.center) / transformations.spread
    close(transformations.apply("projective", images, half_turn), images.rot90(2, (2, 3)))
    for kind, size in SIZES.items():
        drawn = transformations.draw(kind, torch.empty(2000))
        assert drawn.shape[1] == size
        assert 0.5 < drawn.std(0).min() <= drawn.std(0).max() < 1.1


def test_a_drawn_projection_moves_the_corners_only_a_little():
    entries = Transformations(30)._homographies(torch.empty(200))
    x, y, scale = (F.pad(entries, (0, 1), value=1.0).view(-1, 3, 3) @ torch.tensor([1.0, -1, 1])).T
    assert 0.3 < (torch.stack([x / scale - 1, y / scale + 1])).abs().max() <= 0.451


def test_enaets_decoders_learn_the_parameters():
    run = arrow_run(network="small-cnn", steps=60, batch_size=8)
    run.fit("stage", EnAETStage(run, methods.EnAET(weight=0, agreement_weight=0, ramp=0, transformation_weight=3)))
    variance = 1 + 0.75 * 0.237 + 0.5 * 0.218 + 0.2 * 0.189 + 0.05 / 3
    assert np.mean([point["decoding"] for point in run.curves[-10:]]) < 0.9 * variance


def test_nt_xent():
    close(nt_xent(torch.ones(8, 3), 0.5), math.log(7))
    close(nt_xent(torch.eye(4).repeat(2, 1), 0.5), math.log(1 + 6 * math.exp(-2)))


def test_simclr_pretrains_without_labels_and_distils_a_frozen_teacher():
    def pretrained(shift):
        torch.manual_seed(0)
        run = make_run()
        run.data.targets[run.data.labeled] = (run.data.targets[run.data.labeled] + shift) % 3
        stage = ContrastStage(run, method)
        run.fit("pre-training", stage)
        return run, stage

    method = methods.SimCLRv2(distill_temperature=2, view="weak", augment="none")
    (run, contrast), (_, relabeled) = pretrained(0), pretrained(1)
    assert torch.equal(weights(contrast), weights(relabeled))
    teacher = TeacherStage(run, method, contrast)
    assert torch.equal(weights(teacher.heads["first"]), weights(contrast.heads["first"]))
    stage, rows = DistillingStage(run, method, teacher), torch.randn(5, 6)
    targets = teacher.heads["classes"](teacher.heads["first"](teacher.net.features(rows)).relu())
    expected = 4 * F.cross_entropy(stage.net(rows) / 2, (targets / 2).softmax(-1))
    close(next(stage.step(make_batch(rows[:1], [0], rows), 0.5)).loss, expected)
