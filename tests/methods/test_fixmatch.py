import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import SwappingViews, identity, make_batch, make_run, toy

from semisup import Classifier
from semisup.base.errors import SemisupWarning
from semisup.methods import FixMatch
from semisup.methods.hybrid.alignment import DistributionAlignment
from semisup.methods.hybrid.fixmatch import FixMatchStage


def test_the_confident_weak_guess_is_the_strong_views_target_and_the_mean_is_over_all_rows():
    stage = FixMatchStage(make_run(torch.eye(2), [0, -1], identity(2), classes=2), FixMatch(threshold=0.95, weight=3))
    stage.augment = SwappingViews()
    batch = make_batch([[1, 0]], [0], [[4, 0], [2, 0], [0, 1], [0, 0]])
    (update,) = stage.step(batch, 0.5)

    supervised, confident = F.softplus(torch.tensor(-1.0)), F.softplus(torch.tensor(4.0))
    torch.testing.assert_close(update.loss, supervised + 3 * confident / 4)
    assert update.figures["mask_rate"] == 0.25
    update.loss.backward()
    assert stage.augment.seen.grad.any(1).tolist() == [True, False, False, False]


def test_alignment_multiplies_by_the_prior_over_recent_guesses():
    align = DistributionAlignment(make_run(), torch.tensor([0.5, 0.5]), batches=10**9)
    align.recent.copy_(torch.tensor([0.8, 0.2]))
    torch.testing.assert_close(align(torch.tensor([[0.6, 0.4]])), torch.tensor([[3 / 11, 8 / 11]]))


def test_class_prior_reaches_the_guesses():
    X, y, _ = toy("tables")
    X = X + 3 * torch.randn(X.shape, generator=torch.Generator().manual_seed(0)).numpy()

    def share_of_first(prior):
        return (
            Classifier("fixmatch", steps=300, class_prior=prior, random_state=0).fit(X, y).transduction_ == 0
        ).mean()

    assert share_of_first({0: 8, 1: 1, 2: 1}) > share_of_first({0: 1, 1: 8, 2: 8}) + 0.15


def test_word_counts_do_not_collapse_into_one_class():
    rng, truth = np.random.default_rng(0), np.arange(1500) % 3
    common = rng.zipf(1.3, (1500, 25)) % 3000
    texts = [
        " ".join([*(f"w{word}" for word in words), f"t{label}x{rng.integers(40)}"])
        for words, label in zip(common, truth, strict=True)
    ]
    model = Classifier("fixmatch", network="tfidf", steps=500, random_state=0).fit(
        texts, np.where(np.arange(1500) < 30, truth, -1)
    )
    assert np.bincount(model.transduction_).max() < 0.6 * 1500


def test_says_so_when_no_guess_is_accepted():
    X, y, _ = toy("tables")
    with pytest.warns(SemisupWarning, match="No unlabelled row was used"):
        model = Classifier(FixMatch(threshold=1.1), steps=20).fit(X, y)
    assert model.curves_["loss"].notna().all()
    assert "No unlabelled row was used" in model.training_["warnings"][0]


def test_batch_norm_sees_labelled_and_unlabelled_rows_together():
    rows = torch.cat([torch.zeros(20, 2), torch.full((20, 2), 10.0)])
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 2))
    run = make_run(rows, [0, 1] * 10 + [-1] * 20, network, steps=100, classes=2)
    stage = FixMatchStage(run, FixMatch(unlabeled_ratio=1))
    predictor = run.fit("stage", stage)
    for net in (stage.net, predictor.network):
        torch.testing.assert_close(net.body[0].running_mean, torch.full((2,), 5.0), atol=0.1, rtol=0)
