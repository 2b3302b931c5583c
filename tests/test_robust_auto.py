"""`auto` on wrong labels, and on rows of classes that have no label."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import semisup
from semisup.auto.wrong_labels import likely_wrong


def embeddings(rows=800, classes=4):
    rng, truth = np.random.default_rng(0), np.arange(rows) % classes
    return 0.3 * rng.normal(size=(classes, 120))[truth] + rng.normal(size=(rows, 120)), truth


def test_hard_rows_are_not_taken_for_wrong_labels():
    torch.manual_seed(0)
    scores = 3 * torch.randn(400, 4)
    targets = scores.softmax(1).multinomial(1)[:, 0]
    assert not likely_wrong(scores, targets, least_evidence=1).any()
    easy, wrong = 5 * torch.eye(4)[targets] + torch.randn(400, 4), torch.arange(400) < 80
    assert (likely_wrong(easy, (targets + wrong) % 4, least_evidence=1) == wrong).float().mean() > 0.98


@pytest.mark.parametrize("data", [embeddings, lambda: load_digits(n_class=4, return_X_y=True)])
def test_wrong_labels_cost_little_and_are_listed(data, tmp_path):
    X, truth = data()
    y, wrong = np.where(np.arange(len(truth)) < 160, truth, -1), np.arange(0, 160, 5)
    clean = semisup.Classifier(random_state=0).fit(X, y)
    y[wrong] = (y[wrong] + 1 + wrong % 3) % 4
    model = semisup.Classifier(random_state=0).fit(X, y)
    assert model.score(X[160:], truth[160:]) > clean.score(X[160:], truth[160:]) - 0.02
    assert "labels_left_out" not in clean.training_["findings"]
    listed = [entry["row"] for entry in model.training_["findings"]["doubtful_labels"]]
    assert np.isin(wrong, listed).mean() >= 0.8
    assert np.isin(listed, wrong).mean() >= 0.8
    assert model.transduction_[wrong].tolist() == y[wrong].tolist()
    semisup.write_report(model, X, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8").partition("labels that look wrong")[2]
    assert all(f">row {row}<" in page for row in listed)


@pytest.mark.parametrize("data", [embeddings, lambda: load_digits(n_class=4, return_X_y=True)])
def test_novelty_finds_the_class_that_has_no_label_also_in_new_rows(data, tmp_path):
    X, truth = data()
    y = np.where((np.arange(len(truth)) < 32) & (truth < 3), truth, -1)
    model = semisup.Classifier(random_state=0).fit(X[:500], y[:500])
    model.save(tmp_path)
    assert roc_auc_score(truth[:500] == 3, model.novelty_) > 0.9
    assert roc_auc_score(truth[500:] == 3, semisup.load(tmp_path).novelty(X[500:])) > 0.9
    assert ((model.novelty_ >= 0) & (model.novelty_ <= 1)).all()


def test_a_far_row_is_novel_even_if_every_training_row_had_a_label():
    X, truth = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100) % 2
    near, far = semisup.Classifier().fit(X + 5 * truth[:, None], truth).novelty([[0, 0, 0], [40, -40, 0]])
    assert near < 0.1 < 0.9 < far
