import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import SwappingViews, arrows, close, identity, make_batch, make_run, scores_run, toy

from semisup import Classifier, methods
from semisup.augment.mixing import Mix
from semisup.engine.loop import Loop
from semisup.methods.hybrid.dividemix import DivideMixStage, WarmUpStage, chance_of_clean
from semisup.methods.hybrid.ict import ICTStage
from semisup.methods.hybrid.mixmatch import MixMatchStage
from semisup.methods.hybrid.remixmatch import ReMixMatchStage


class FixedMix(SwappingViews):
    """Each row keeps `kept` of itself, and its partner is the next."""

    def __init__(self, kept):
        self.kept = kept

    def mix(self, batch, alpha, keep_larger=False):
        return Mix(torch.arange(len(batch)).roll(-1), torch.full((len(batch),), self.kept))


@pytest.mark.parametrize("kept", [1.0, 0.5])
def test_ict_compares_the_prediction_for_a_blend_with_the_blend_of_predictions(kept):
    stage = ICTStage(scores_run(), methods.ICT(weight=7, ramp=0, labeled_view="weak", unlabeled_view="weak"))
    stage.augment = FixedMix(kept)
    (update,) = stage.step(make_batch([[2, 0], [0, 0]], [0, 1], [[6, 0], [0, 0]]), 0.5)
    gap = 0 if kept == 1 else torch.tensor(3.0).sigmoid() - (torch.tensor(6.0).sigmoid() + 0.5) / 2
    close(update.figures["consistency"], gap**2)
    supervised = F.softplus(torch.tensor([-2.0, 0] if kept == 1 else [-1.0, 1])).mean()
    close(update.loss, supervised + 7 * gap**2)


def test_mixmatch_rows_keep_the_larger_share_and_their_targets_the_same_shares():
    stage = MixMatchStage(scores_run(12, rows=13), methods.MixMatch())
    scores, targets = stage.mixed(list(torch.eye(12).chunk(3)), list(torch.eye(12).chunk(3)), alpha=0.75)
    close(scores, targets)
    assert 0.5 <= targets.diagonal().min() < 1


def test_mixmatch_guess_is_the_sharpened_mean_over_views():
    class Alternating(FixedMix):
        def weak(self, batch):
            return batch if len(batch) == 1 else torch.tensor([[0.7, 0.3], [0.2, 0.8], [0.5, 0.5], [0.2, 0.8]]).log()

    method = methods.MixMatch(weight=10, ramp=1, temperature=0.5, labeled_view="weak", unlabeled_view="weak")
    stage = MixMatchStage(scores_run(), method)
    stage.augment = Alternating(1.0)
    loss, consistency, guesses = stage.mixmatch(make_batch([[0, 0]], [0], torch.zeros(2, 2)), 0.5)
    close(guesses[:, 0], [9 / 13, 1 / 17])
    assert not guesses.requires_grad
    close(consistency, (torch.tensor([0.7, 0.2, 0.5, 0.2]) - guesses[:, 0].repeat(2)).square().mean())
    close(loss, math.log(2) + 5 * consistency)


def test_remixmatch_anchors_the_strong_views_on_the_aligned_weak_guess():
    method = methods.ReMixMatch(weight=1.5, unmixed_weight=0.5, ramp=0, strong_views=2, temperature=0.5)
    stage = ReMixMatchStage(scores_run(), method)
    stage.augment, stage.align.rate = FixedMix(1.0), 0
    stage.align.recent.copy_(torch.tensor([0.8, 0.2]))
    weak = torch.tensor([[0.6, 0.4]]).log()
    (update,) = stage.step(make_batch([[1, 0]], [0], weak), 0.5)
    target = torch.tensor([[9 / 73, 64 / 73]])  # (3/11, 8/11), sharpened
    on_strong, on_weak = F.cross_entropy(weak.flip(1), target), F.cross_entropy(weak, target)
    close(update.loss, F.softplus(torch.tensor(1.0)) + 1.5 * (2 * on_strong + on_weak) / 3 + 0.5 * on_strong)


def test_remixmatch_learns_rotations_of_images():
    images, truth = arrows(1)
    images[:, :3] = 1  # a bar at the top tells a half turn from a mirror
    model = Classifier(methods.ReMixMatch(), network="mlp", steps=80, batch_size=8, random_state=0)
    rotation = model.fit(images, np.where(np.arange(200) < 10, truth, -1)).curves_["rotation"]
    assert rotation.iloc[0] > 1.2
    assert rotation.iloc[-10:].mean() < 0.7


def test_low_losses_count_as_clean_and_no_class_loses_all_its_labels():
    losses, targets = torch.tensor([3.0, 0.1, 0.2, 3.1, 0.15, 2.9, 3.2]), torch.tensor([0, 0, 0, 0, 0, 1, 1])
    assert (chance_of_clean(losses, targets) > 0.5).tolist() == [False, True, True, False, True, True, False]
    assert chance_of_clean(torch.ones(7), targets).all()


def divided(**settings):
    rows, labels = 4 * torch.eye(2)[[0, 0, 0, 1, 1, 1, 0, 1]], [0, 0, 1, 1, 1, 0, -1, -1]
    run, method = make_run(rows, labels, identity(2), classes=2), methods.DivideMix(**settings)
    return DivideMixStage(run, method, WarmUpStage(run, method))


def test_each_network_divides_the_labels_for_the_other():
    stage = divided()
    with torch.no_grad():
        stage.net.body.weight.neg_()  # the first network now believes the two wrong labels
    stage.start_round(0)
    assert (stage.clean > 0.5).int().tolist() == [[1, 1, 0, 1, 1, 0], [0, 0, 1, 0, 0, 1]]
    batch = stage.draw(Loop("key", stage, 1).sampler)
    (first, second), (first_unlabeled, _) = batch.labeled_index.chunk(2), batch.unlabeled_index.chunk(2)
    assert (set(first.tolist()), set(second.tolist())) == ({0, 1, 3, 4}, {2, 5})
    assert set(first_unlabeled.tolist()) == {2, 5, 6, 7}


def test_dividemix_refines_labels_by_itself_and_guesses_with_both_networks():
    stage = divided(temperature=1)
    with torch.no_grad():
        stage.peer.body.weight.zero_()
    views = torch.tensor([[0.9, 0.1], [0.7, 0.3]]).log()
    refined, guessed = stage.targets(0, views, torch.tensor([1]), torch.tensor([0.75]), views)
    close(refined, [[0.2, 0.8]])
    close(guessed, [[0.65, 0.35]])


def test_dividemix_withstands_wrong_labels():
    X, _, truth = toy("tables", rows=300)
    y = np.where(np.random.default_rng(0).random(300) < 0.35, (truth + np.arange(300) // 3 % 2 + 1) % 3, truth)
    model = Classifier("dividemix", steps=200, random_state=0).fit(X, y)
    assert model.score(X, truth) > 0.97
    close(model.curves_["kept_labels"].iloc[-1], (y == truth).mean(), 0.03)
