"""Faults that users have met in other semi-supervised libraries."""

import json
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn
from toys import arrows, links, toy

from semisup import Classifier
from semisup.comparison.trials import draw_labels

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")

LARGE_PROPAGATION = """
import resource, numpy, semisup
rng, truth = numpy.random.default_rng(0), numpy.arange(100_000) % 3
X = rng.normal(size=(100_000, 15)) + 5 * numpy.eye(3, 15)[truth]
model = semisup.Classifier("label-propagation", verbose=True).fit(X, numpy.where(numpy.arange(100_000) < 90, truth, -1))
print((model.transduction_ == truth).mean(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def first_labels(truth, count):
    return np.where(np.arange(len(truth)) < count, truth, -1)


@pytest.mark.parametrize("own_network", [False, True])
def test_a_wide_array_fits_by_default_and_with_a_plain_module(own_network):
    truth = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 256)) + truth[:, None]
    options = {"network": nn.Sequential(nn.Linear(256, 16), nn.ReLU(), nn.Linear(16, 2)), "steps": 100}
    model = Classifier(random_state=0, **options if own_network else {}).fit(X, first_labels(truth, 20))
    assert model.score(X, truth) > 0.95


def test_scores_on_far_blobs_with_most_labels_missing_are_perfect(semisup):
    truth = np.arange(200) % 2
    X, y = 20 * truth[:, None] + np.random.default_rng(0).normal(size=(200, 2)), first_labels(truth, 40)
    model = Classifier(random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    model.save("model")
    np.savez("data.npz", X=X, y=y)
    assert json.loads(semisup("evaluate", "model", "data.npz", "--json")).items() >= {"n": 40, "accuracy": 1}.items()


def test_auto_gives_probabilities_to_a_blob_with_no_label_and_to_a_far_row():
    X = np.repeat([[0, 0], [50, 0], [0, 50]], 40, axis=0) + np.random.default_rng(0).normal(size=(120, 2))
    model = Classifier(random_state=0).fit(X, [0, *[None] * 39, 1, *[None] * 79])
    np.testing.assert_allclose(model.label_distributions_.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba([[1e6, 1e6]]).sum(), 1, atol=1e-5)


@pytest.mark.full
def test_with_noise_for_unlabelled_rows_auto_stays_within_a_point_of_the_labels_alone():
    (digits, truth), gains = load_digits(return_X_y=True), []
    for seed in range(3):
        known = draw_labels(truth, 50, seed)
        X, y = digits[known], truth[known]
        noise = 16 * np.random.default_rng(seed).random((600, 64))
        noisy = Classifier(random_state=seed).fit(np.vstack([X, noise]), np.pad(y, (0, 600), constant_values=-1))
        gains.append(noisy.score(digits, truth) - Classifier(random_state=seed).fit(X, y).score(digits, truth))
    assert np.mean(gains) > -0.01


@pytest.mark.parametrize("flip", [True, False])
def test_one_setting_turns_flips_off_and_the_report_says_which(flip, semisup, tmp_path):
    images, truth = arrows(channels=1)
    np.savez("arrows.npz", X=images, y=first_labels(truth, 20))
    options = "--method", "supervised", "--set", f"flip={flip}", "--steps", 100, "--batch-size", 16, "--seed", 0
    semisup("fit", "arrows.npz", "-o", "out", *options)
    assert ((pd.read_csv("out/predictions.csv")["prediction"] == truth).mean() >= 0.9) != flip
    assert ("not used" in (tmp_path / "out/report.html").read_text(encoding="utf-8")) != flip


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="other systems count the peak memory in other units")
def test_propagation_on_a_hundred_thousand_rows_stays_under_two_gigabytes_and_shows_progress():
    done = subprocess.run([sys.executable, "-c", LARGE_PROPAGATION], capture_output=True, text=True, check=True)
    accuracy, kilobytes = map(float, done.stdout.split())
    assert accuracy > 0.95
    assert kilobytes < 2e6
    assert "left" in done.stderr


@pytest.mark.parametrize(("method", "kind"), [("auto", "tables"), ("fixmatch", "images"), ("gcn", "graphs")])
def test_one_seed_gives_one_model_whatever_was_drawn_in_between(method, kind):
    def fitted():
        model = Classifier(method, steps=5, batch_size=8, device="cpu", random_state=7)
        return model.fit(*toy(kind)[:2], **links(kind)).label_distributions_

    first = fitted()
    random.random(), np.random.random(), torch.rand(3)
    np.testing.assert_array_equal(fitted(), first)


def test_compare_drops_no_row_of_unequal_classes_and_gives_all_methods_the_same_parts(semisup, monkeypatch):
    truth = np.repeat([0, 1], [1000, 1200])
    X = np.random.default_rng(0).normal(size=(2200, 2)) + 5 * truth[:, None]
    np.savez("data.npz", X=X, y=truth)
    seen, fit = [], Classifier.fit

    def recording_fit(self, rows, y, *more, **held_out):
        if self.steps != 1:  # the warm-up
            seen.append((len(rows), np.flatnonzero(pd.notna(y)).tolist()))
        return fit(self, rows, y, *more, **held_out)

    monkeypatch.setattr(Classifier, "fit", recording_fit)
    semisup("compare", "data.npz", "--methods", "fixmatch,vat", "--n-labels", 40, "--seeds", 1, "--steps", 2)
    rows, labeled = seen[0]
    assert (rows, np.bincount(truth[labeled]).tolist()) == (2200, [20, 20])
    assert seen == [seen[0]] * 3
