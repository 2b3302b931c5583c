"""Hundreds of classes with few rows each."""

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier

import semisup
from semisup.learners.aggregation import wrap_matrix
from semisup.learners.forest import ForestPredictor
from semisup.learners.scikit import fit_learner


def make_classes(class_count, rows_per_class):
    rng, labels = np.random.default_rng(0), np.arange(class_count * rows_per_class) % class_count
    X = rng.normal(size=(class_count, 16))[labels] + 0.2 * rng.normal(size=(len(labels), 16))
    return X.astype(np.float32), labels


def test_trees_grown_in_batches_equal_those_of_one_fit(monkeypatch):
    X, labels = make_classes(20, 3)
    rows, forest = wrap_matrix(X), ExtraTreesClassifier(10, random_state=0)
    monkeypatch.setattr("semisup.learners.scikit._MAX_TREE_VALUES", 3 * 2 * 60 * 20)
    batched = fit_learner(forest, rows, torch.arange(60), torch.from_numpy(labels))
    assert torch.equal(batched.thresholds, ForestPredictor.of(forest.fit(X, labels).estimators_).thresholds)


def test_a_large_score_matrix_leaves_only_the_linear_model_with_a_fair_estimate(monkeypatch):
    X, labels = make_classes(300, 4)
    monkeypatch.setattr("semisup.auto.pool._MAX_SCORE_COUNT", 1000)
    model = semisup.Classifier(random_state=0).fit(X[:900], np.where(np.arange(900) < 600, labels[:900], -1))
    findings, accuracy = model.training_["findings"], model.score(X[900:], labels[900:])
    assert [entry["name"] for entry in findings["models"]] == ["logistic regression"]
    assert accuracy > 0.95
    assert abs(findings["estimate"]["accuracy"] - accuracy) < 0.1
