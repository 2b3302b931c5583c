import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits
from toys import arrows, make_run, toy

import semisup
from semisup import Classifier
from semisup.auto import choosing
from semisup.auto.auto import Auto
from semisup.auto.estimate import Holdout, compute_wilson_interval
from semisup.auto.text_columns import TableWithText
from semisup.auto.weighting import Weighting
from semisup.base.placement import Placement
from semisup.data.folds import deal_folds
from semisup.data.rows import Rows
from semisup.data.schema import read_inputs

DIGITS, DIGIT = load_digits(return_X_y=True)


def keep(truth, per_class, seed=0):
    rng, y = np.random.default_rng(seed), np.full(len(truth), -1)
    for label in np.unique(truth):
        y[rng.choice(np.flatnonzero(truth == label), per_class, replace=False)] = label
    return y


def clouds(sizes, seed=0):
    """Embedding-like rows, whose class shows in a few of many noisy directions."""
    truth = np.arange(len(sizes)).repeat(sizes)
    centers = np.random.default_rng(0).normal(size=(len(sizes), 120))
    return 0.3 * centers[truth] + np.random.default_rng(seed + 1).normal(size=(len(truth), 120)), truth


def findings(model):
    return model.training_["findings"]


def test_unlabelled_rows_help_on_a_table_and_new_rows_do_as_well():
    y = keep(DIGIT[:1400], 5)
    model, alone = (
        Classifier(random_state=0).fit(DIGITS[:1400], y),
        Classifier(random_state=0).fit(DIGITS[:1400][y >= 0], y[y >= 0]),
    )
    accuracy = (model.transduction_ == DIGIT[:1400])[y < 0].mean()
    assert accuracy > alone.score(DIGITS[:1400][y < 0], DIGIT[:1400][y < 0]) + 0.04
    assert model.score(DIGITS[1400:], DIGIT[1400:]) > alone.score(DIGITS[1400:], DIGIT[1400:]) + 0.02
    assert abs(model.label_distributions_.max(1)[y < 0].mean() - accuracy) < 0.08
    assert findings(model)["estimate"]["labels"] == 50


@pytest.mark.parametrize("sizes", [[300, 300, 300], [800, 250, 80]])
def test_class_shares_are_estimated_not_taken_from_the_labels(sizes):
    X, truth = clouds(sizes)
    model = Classifier(random_state=0).fit(X, keep(truth, 6))
    assert (model.transduction_ == truth).mean() > 0.9
    np.testing.assert_allclose(findings(model)["class_shares"], np.divide(sizes, sum(sizes)), atol=0.07)


def test_a_known_prior_sets_the_shares():
    truth = np.arange(2).repeat([900, 100])
    X = np.random.default_rng(0).normal(size=(1000, 3)) + truth[:, None]
    model = Classifier(class_prior={0: 9, 1: 1}, random_state=0).fit(X, keep(truth, 10))
    assert (model.transduction_ == truth).mean() > 0.87


@pytest.mark.parametrize("scale", [0.01, 16, 1e4])
def test_noise_for_unlabelled_rows_does_no_harm_and_is_not_said_to_help(scale):
    y = keep(DIGIT, 5)
    X = np.where(y[:, None] >= 0, DIGITS, scale * np.random.default_rng(0).random(DIGITS.shape))
    model, alone = Classifier(random_state=0).fit(X, y), Classifier(random_state=0).fit(X[y >= 0], y[y >= 0])
    assert model.score(DIGITS, DIGIT) > alone.score(DIGITS, DIGIT) - 0.02
    assert findings(model)["estimate"]["verdict"] != "helped"
    assert findings(model)["unlabeled_rows_look_foreign"]


def test_one_label_a_class_works_and_gives_no_estimate():
    model = Classifier(random_state=0).fit(DIGITS, keep(DIGIT, 1))
    assert (model.transduction_ == DIGIT).mean() > 0.7
    assert findings(model)["estimate"] is None


def test_held_out_labels_never_reach_the_model_that_predicts_them():
    X = np.random.default_rng(0).normal(size=(600, 8))
    estimate = findings(Classifier(random_state=0).fit(X, keep(np.arange(600) % 4, 30)))["estimate"]
    assert max(estimate["accuracy"], estimate["labels_alone"]) < 0.4


def test_cross_validation_is_fair_to_the_labels_alone():
    X, truth = clouds([60] * 5)
    rows, gaps = Rows(torch.tensor(X).float(), "embeddings"), []
    for seed in range(8):
        run = make_run(X, keep(truth, 4, seed), "raw", classes=5)
        run.data.rows = rows
        run.execute(Auto().run)
        really = (
            run.labels_alone.scores(rows, run.data.unlabeled).argmax(1).numpy() == truth[run.data.unlabeled]
        ).mean()
        gaps.append(run.findings["estimate"]["labels_alone"] - really)
    assert abs(np.mean(gaps)) < 0.12


def test_validation_rows_add_to_the_estimate():
    (X, y, _), (held, _, truth) = toy("tables"), toy("tables", seed=1)
    assert findings(Classifier().fit(X, y, validation=(held, truth)))["estimate"]["labels"] == 12 + 90


def test_a_wrong_label_is_pointed_out():
    X, y, _ = toy("tables", rows=300, labels=8)
    y[4] = 0
    assert [
        (entry["row"], entry["guess"]) for entry in findings(Classifier(random_state=0).fit(X, y))["doubtful_labels"]
    ] == [(4, 1)]


def test_folds_leave_every_class_a_label():
    targets = torch.tensor([0, 0, 1, 2, 2, 2, 2, 2, 2])
    folds = deal_folds(targets, 3, 0, enough=100)
    assert sorted(torch.cat(folds).tolist()) == [0, 1, 3, 4, 5, 6, 7, 8]
    assert all((targets[held].bincount(minlength=3) < targets.bincount()).all() for held in folds)


def test_the_interval_is_wilsons_and_the_verdict_a_sign_test():
    assert compute_wilson_interval(0.9, 40) == pytest.approx([0.795, 0.954], abs=1e-3)
    truth = np.zeros(40, dtype=int)
    holdout = Holdout(truth, 2, Weighting.from_labels(40))
    for wrong_alone, verdict in ((3, "unclear"), (4, "helped")):  # 1/8 and 1/16 by chance
        assert holdout.compute_estimate(truth, (np.arange(40) < wrong_alone).astype(int)).verdict == verdict
    estimate = holdout.compute_estimate((np.arange(40) < 4).astype(int), truth)
    assert (estimate.verdict, estimate.interval) == ("hurt", compute_wilson_interval(0.9, 40))


def test_arrows_get_a_network_and_no_flips():
    images, truth = arrows(channels=1)
    model = Classifier(steps=300, batch_size=16, random_state=0).fit(images, keep(truth, 10))
    assert model.settings_["network"] == "small-cnn"
    assert (model.transduction_ == truth).mean() >= 0.9
    assert findings(model)["estimate"]["labels"] == 20


def test_a_tables_free_text_goes_through_the_encoder(text_encoder, monkeypatch, tmp_path):
    monkeypatch.setattr(choosing, "TEXT_ENCODER", text_encoder)
    texts, y, truth = toy("text", rows=150, labels=8)
    frame = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=150), "note": texts})
    model = Classifier(random_state=0).fit(frame, y)
    assert isinstance(model.model_.preparation, TableWithText)
    model.save(tmp_path)
    assert semisup.load(tmp_path).score(frame, truth) > 0.85


def test_suggestions_are_unlabelled_uncertain_and_spread_out():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(-1, 1, 900), np.repeat([0, 10, 20], 300) + rng.normal(size=900) / 10]
    y = np.where(np.abs(X[:, 0]) > 0.9, X[:, 0] > 0, -1)
    model = Classifier(random_state=0).fit(X, y)
    rows = model.suggest(6)
    assert (y[rows] == -1).all()
    assert np.abs(X[rows, 0]).max() < 0.5
    assert len(set(X[rows, 1].round(-1))) == 3
    assert sorted(model.suggest(10**6)) == np.flatnonzero(y == -1).tolist()


class TestChoosing:
    def first(self, X, budget=None, device="cpu"):
        resources = choosing.Resources(Placement(torch.device(device), "bfloat16"), budget)
        return choosing.auto_choices(read_inputs(X)[1], resources)[0]

    def test_images(self):
        rng = np.random.default_rng(0)
        photos = [Image.fromarray(rng.integers(256, size=(80, 100, 3), dtype=np.uint8))] * 4000
        usual = self.first(photos)
        assert usual.network == choosing.SMALL_IMAGE_ENCODER
        assert self.first(photos, budget=100).image_size < usual.image_size < self.first(photos, budget=400).image_size
        assert self.first(photos, device="cuda").network == choosing.LARGE_IMAGE_ENCODER
        assert self.first(photos, budget=5).hurried
        assert self.first(rng.random((50, 28, 28))).network == "small-cnn"
        assert self.first(arrows(channels=1)[0].repeat(8, 1).repeat(8, 2)).network == "small-cnn"
        assert self.first(rng.random((50, 8, 8))).network == "raw"

    def test_texts(self):
        english = ["The café is closed for the rest of this week, and so is the shop next to it."] * 3000
        assert self.first(english).network == choosing.TEXT_ENCODER
        assert self.first(english, budget=600).network == choosing.LARGE_TEXT_ENCODER
        assert self.first(english, budget=5).network == "tfidf"
        for foreign in ("Das Wetter ist heute nicht gut", "el servicio es muy malo", "今日はとても良い天気ですね"):
            assert self.first(english[:30] + [foreign] * 10).network == choosing.MULTILINGUAL_ENCODER
