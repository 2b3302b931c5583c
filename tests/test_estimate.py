"""The estimate on rare classes, suggested rows, duplicates, counters and overlapping test rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

from semisup import Classifier, Regressor
from semisup.auto.auto import Auto
from semisup.auto.estimate import Holdout, NumberEstimate
from semisup.auto.weighting import Weighting, is_random_sample
from semisup.data.duplicates import find_groups, find_overlap
from semisup.data.folds import deal_folds
from semisup.data.inputs import Table, Texts
from semisup.data.mistakes import mask_leaking_columns
from semisup.report.verdict import describe_baseline_failure, verdict_of


def get_estimate(model):
    return model.training_["findings"]["estimate"]


def make_noise(row_count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(row_count, 3))).add_prefix("x")


def make_categories(row_count, seed, width=3):
    return pd.DataFrame(np.random.default_rng(seed).choice(list("abc"), (row_count, width))).add_prefix("x")


def make_rare_class(row_count=1000):
    labels = (np.arange(row_count) % 20 == 0).astype(int)
    return make_noise(row_count).add(0.6 * labels, axis=0), labels


def test_random_labels_of_a_rare_class_give_an_interval_that_holds_and_a_baseline():
    X, labels = make_rare_class()
    y = np.where(np.random.default_rng(1).random(1000) < 0.2, labels, -1)
    model = Classifier(random_state=0).fit(X, y)
    estimate, accuracy = get_estimate(model), (model.transduction_ == labels)[y < 0].mean()
    assert estimate["interval"][0] < accuracy < estimate["interval"][1] < 0.99
    assert accuracy > 1 - labels[y < 0].mean() - 0.01
    assert estimate["majority_baseline"] == pytest.approx((y == 0).sum() / (y >= 0).sum(), abs=1e-4)
    assert estimate["classes"][1]["recall"] < 0.3
    assert estimate["balanced_accuracy"] < 0.65
    summary = verdict_of(model).format_summary()
    assert "no better than always predicting" in summary
    assert "Recall: 0 " in summary


def test_the_estimate_describes_the_model_after_logit_adjustment():
    X, labels = make_rare_class()
    y = np.where(np.random.default_rng(1).random(1000) < 0.3, labels, -1)
    model = Classifier(Auto(logit_adjustment=1), random_state=0).fit(X, y)
    accuracy, (low, high) = (model.transduction_ == labels)[y < 0].mean(), get_estimate(model)["interval"]
    assert low - 0.05 < accuracy < high + 0.05
    assert get_estimate(model)["classes"][1]["recall"] > 0.3


def test_a_true_prior_gives_one_consistent_estimate(recwarn):
    X, labels = make_rare_class(2000)
    y = np.full(2000, -1)
    for label in (0, 1):
        y[np.flatnonzero(labels == label)[:20]] = label
    model = Classifier(class_prior={0: 0.95, 1: 0.05}, random_state=0).fit(X, y)
    estimate = get_estimate(model)
    assert not recwarn
    assert estimate["interval"][0] < (model.transduction_ == labels)[y < 0].mean() < estimate["interval"][1]
    assert estimate["majority_baseline"] == 0.95
    assert estimate["labels_alone"] == pytest.approx(estimate["accuracy"], abs=0.03)


def test_a_model_that_predicts_one_class_does_not_score_itself_perfect():
    labels, predictions = np.arange(40) % 2, np.zeros(40, dtype=int)
    weighting = Weighting.from_predictions(labels, predictions, np.array([0.999, 0.001]))
    estimate = Holdout(labels, 2, weighting).compute_estimate(predictions, None)
    assert estimate.accuracy == pytest.approx(0.5, abs=0.01)
    assert estimate.interval[0] < 0.1 < 0.9 < estimate.interval[1]
    assert (estimate.verdict, estimate.labels_alone, estimate.beats_majority_baseline) == (None, None, False)


def test_class_shares_are_inferred_from_an_accurate_models_predictions():
    labels = np.arange(400) % 2
    predictions = np.where(np.arange(400) < 40, 1 - labels, labels)  # both recalls are 0.9
    weighting = Weighting.from_predictions(labels, predictions, np.array([0.82, 0.18]))
    assert weighting.weights[labels == 1].sum() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("counts", "predicted_share", "expected"),
    [([20, 20], 0.5, False), ([22, 18], 0.45, False), ([190, 10], 0.02, True), ([70, 30], 0.05, False)],
)
def test_labels_are_a_random_sample_if_uneven_and_like_the_pool(counts, predicted_share, expected):
    shares = np.array([1 - predicted_share, predicted_share])
    assert is_random_sample(np.array(counts), np.arange(2).repeat(counts), shares) == expected


def test_copies_do_not_narrow_an_interval():
    labels, copies = np.arange(30) % 2, np.arange(30).repeat(10)
    predictions = np.where(np.arange(30) < 6, 1 - labels, labels)
    single = Holdout(labels, 2, Weighting.from_labels(30)).compute_estimate(predictions, None)
    copied = Holdout(labels[copies], 2, Weighting.from_labels(300), copies).compute_estimate(predictions[copies], None)
    assert copied.interval == pytest.approx(single.interval, abs=1e-3)
    targets, outputs = np.arange(30.0), np.arange(30.0) + 5 * make_noise(30)["x0"].to_numpy()
    copied = NumberEstimate.of(targets[copies], outputs[copies], groups=copies)
    assert copied.interval == pytest.approx(NumberEstimate.of(targets, outputs).interval, abs=0.02)


def test_a_classs_only_label_counts_as_an_error():
    y = np.concatenate([np.arange(40) % 2, [2, 3]])
    with pytest.warns(UserWarning, match="Only one row"):
        model = Classifier(random_state=0).fit(make_noise(42).add(20 * y, axis=0), y)
    assert get_estimate(model)["accuracy"] == pytest.approx(40 / 42, abs=1e-4)


def test_suggested_rows_are_held_out_only_with_their_group():
    targets, suggested = torch.arange(20) % 2, torch.arange(20) >= 12
    assert sorted(torch.cat(deal_folds(targets, 3, 0, 100, train_only=suggested)).tolist()) == list(range(12))
    groups = torch.arange(20).index_fill(0, torch.tensor([18]), 0)
    assert sorted(torch.cat(deal_folds(targets, 3, 0, 100, groups, suggested)).tolist()) == [*range(12), 18]


@pytest.mark.parametrize(("estimator", "metric"), [(Classifier, "accuracy"), (Regressor, "r2")])
def test_suggested_rows_are_not_scored(estimator, metric):
    labels = np.arange(60) % 2
    X = make_noise(60).add(np.where(np.arange(60) < 30, 20 * labels, 10), axis=0)  # the later rows are on the boundary
    model = estimator(random_state=0).fit(X, labels, suggested_indices=np.arange(30, 60))
    assert get_estimate(model)["labels"] == 30
    assert get_estimate(model)[metric] > 0.85
    assert "30 suggested rows train" in verdict_of(model).details[1]


@pytest.mark.parametrize(
    "identifiers",
    [[f"r{row:x}" for row in range(160)], np.arange(160), np.arange(160) * 7919 % 100_003],
    ids=["text", "counter", "number"],
)
def test_duplicates_share_a_fold_whatever_their_identifiers(identifiers):
    copies = np.arange(160) % 40
    X = make_noise(40).iloc[copies].assign(reference=identifiers)
    assert find_groups(Table(X), copies % 2, None).tolist() == copies.tolist()


def test_duplicates_with_text_identifiers_flatter_neither_task():
    copies = np.arange(160) % 40
    X = make_noise(40).iloc[copies].assign(reference=[f"r{row:x}" for row in range(160)]).reset_index(drop=True)
    assert get_estimate(Classifier(random_state=0).fit(X, copies % 2))["accuracy"] < 0.7
    assert get_estimate(Regressor(random_state=0).fit(X, copies % 2))["r2"] < 0.3


def test_categorical_rows_are_grouped_only_if_chance_does_not_explain_them():
    assert find_groups(Table(make_categories(200, 0)), np.arange(200) % 2, None) is None
    copies = np.arange(200) % 50
    assert len(set(find_groups(Table(make_categories(50, 0, width=10).iloc[copies]), copies % 2, None))) == 50


def test_identical_images_with_conflicting_labels_lower_the_estimate():
    labels, rng = np.arange(100) % 2, np.random.default_rng(0)
    images = (rng.integers(50, size=(100, 6, 6)) + 200 * labels[:, None, None]).astype(np.uint8)
    y = np.concatenate([labels, 1 - labels[:10]])
    estimate = get_estimate(Classifier(random_state=0).fit(np.concatenate([images, images[:10]]), y))
    assert estimate["accuracy"] == pytest.approx(100 / 110, abs=0.01)


RNG = np.random.default_rng(0)
COLUMNS = {
    "counter": (np.arange(200), True),
    "descending by tens": (5000 - 10 * np.arange(200), True),
    "shuffled": (RNG.permutation(200), True),
    "with deleted rows": (np.sort(RNG.choice(700, 200, replace=False)), True),
    "restarted": (np.arange(200) % 120, True),
    "as text": (np.arange(200).astype(str), True),
    "unique prices": (RNG.choice(5000, 200, replace=False), False),
    "sorted prices": (np.sort(RNG.choice(20_000, 200, replace=False)), False),
    "sorted ages": (np.sort(RNG.integers(18, 80, 200)), False),
    "hour": (np.arange(200) % 24, False),
    "fractions": (np.linspace(0, 1, 200), False),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("has_names", [True, False])
def test_a_counter_is_recognised_by_its_values(name, has_names, recwarn):
    values, is_counter = COLUMNS[name]
    X = make_noise(200).assign(sample=values)
    X = X if has_names else X.set_axis(range(4), axis=1)
    masked = mask_leaking_columns(Table(X), list(X) if has_names else None, np.arange(200) // 100).values
    assert (masked.iloc[:, 3].nunique() == 1) == is_counter
    assert len(recwarn) == is_counter


def test_a_counter_that_was_copied_with_its_rows_is_recognised():
    X = make_noise(50).assign(sample=np.arange(50)).iloc[np.arange(50).repeat(3)].reset_index(drop=True)
    with pytest.warns(UserWarning, match="row counter"):
        assert mask_leaking_columns(Table(X), list(X), np.arange(150) // 75).values["sample"].nunique() == 1


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_test_and_validation_rows_that_are_labelled_training_rows_are_left_out(estimator):
    X, labels = make_noise(100), np.arange(100) % 2
    y = np.where(np.arange(60) < 40, labels[:60], None)
    with pytest.warns(UserWarning, match="10 of the 10 validation rows"):
        model = estimator(random_state=0).fit(X[:60], y, (X[:10], labels[:10]), test=(X[20:], labels[20:]))
    assert (model.test_scores_["n"], model.test_scores_["n_overlapping"]) == (60, 20)
    assert get_estimate(model)["labels"] == 40
    assert "20 more are also labelled training rows" in verdict_of(model).details[1]


def test_a_test_set_of_only_training_rows_gives_no_score():
    X, labels = make_noise(30), np.arange(30) % 2
    with pytest.warns(UserWarning, match="30 of the 30 test rows"):
        model = Classifier("poisson").fit(X, labels, test=(X, labels))
    assert model.test_scores_ == {"n": 0, "n_overlapping": 30}
    assert "not estimated" in verdict_of(model).headline


def test_overlap_is_found_whatever_the_types_and_identifiers():
    X, expected = make_noise(60), (np.arange(40) < 20).tolist()
    pairs = [
        (Table(X[:40]), Table(X[20:].astype(str))),
        (Table(X[:40]), Table(X[20:].astype(np.float32))),
        (Table(X[:40].assign(id=range(40))), Table(X[20:].assign(id=range(100, 140)))),
        (Table(scipy.sparse.csr_array(X[:40])), Table(X[20:])),
        (Texts([f"text {row}" for row in range(40)]), Texts([f"Text  {row}" for row in range(20, 60)])),
    ]
    assert [find_overlap(*pair).tolist() for pair in pairs] == [expected] * len(pairs)


def test_rows_that_coincide_by_chance_stay_in_the_test_set():
    for width in (1, 3, 6, 8):
        assert not find_overlap(Table(make_categories(200, 0, width)), Table(make_categories(100, 1, width))).any()
    assert find_overlap(Table(make_categories(200, 0, 6)), Table(make_categories(200, 0, 6)[:100])).all()


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_suggestions_are_distinct_and_no_copies_of_labelled_rows(estimator):
    copies = np.arange(400) % 20
    X = make_noise(20).iloc[copies].assign(reference=[f"r{row:x}" for row in range(400)]).reset_index(drop=True)
    model = estimator(random_state=0).fit(X, np.where(np.arange(400) < 6, copies % 2, None))
    suggested = copies[model.suggest(10)]
    assert len(set(suggested)) == 10
    assert suggested.min() >= 6
    assert sorted(copies[model.suggest(100)]) == list(range(6, 20))


def test_a_categorical_table_still_gets_as_many_suggestions_as_requested():
    model = Classifier("poisson").fit(make_categories(100, 0, 2), np.where(np.arange(100) < 40, np.arange(100) % 2, -1))
    assert len(set(model.suggest(10))) == 10


@pytest.mark.parametrize(
    ("accuracy", "is_significant", "expected"),
    [(0.94, False, "no better"), (0.97, False, "cannot show"), (0.97, True, None), (0.97, None, None)],
)
def test_the_baseline_sentence_follows_the_evidence(accuracy, is_significant, expected):
    scores = {"accuracy": accuracy, "majority_baseline": 0.95, "beats_majority_baseline": is_significant}
    sentence = describe_baseline_failure(scores)
    assert sentence is None if expected is None else expected in sentence
