import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1, make_swiss_roll
from sklearn.utils.estimator_checks import parametrize_with_checks

import semisup
from semisup import Regressor
from semisup.auto.on_numbers import weigh
from semisup.learners.intervals import Errors
from semisup.methods import Supervised

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")


def hidden(truth, labels):
    return np.where(np.arange(len(truth)) < labels, truth, np.nan)


@parametrize_with_checks([Regressor(semisup.estimators.catalogue.Auto(folds=0))])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["auto", "supervised", "coreg"])
def test_intervals_hold_about_their_share_in_the_labels_own_unit(method, tmp_path):
    X, truth = make_friedman1(1500, 6, noise=1, random_state=0)
    truth = 1e9 + 1000 * truth
    model = Regressor(method, steps=500, random_state=0).fit(X[:500], hidden(truth[:500], 150))
    model.save(tmp_path)
    for coverage, least, most in ((None, 0.82, 0.97), (0.5, 0.4, 0.66)):
        lower, upper = semisup.load(tmp_path).predict_interval(X[500:], coverage).T
        assert least < ((lower <= truth[500:]) & (truth[500:] <= upper)).mean() < most
    assert model.transduction_[:150].tolist() == truth[:150].tolist()
    low, high = model.training_["findings"]["estimate"]["interval"]
    assert low - 0.05 < model.score(X[500:], truth[500:]) < high + 0.1


def test_intervals_grow_with_the_errors_and_stay_wide_on_few_of_them():
    rng, guessed = np.random.default_rng(0), np.linspace(-2, 2, 500)
    small, large = Errors.of(guessed + rng.normal(size=500) * np.exp(guessed / 2), guessed).half_widths(
        guessed[[50, -50]], 0.9
    )
    assert large > 2.5 * small
    assert Errors.of(np.zeros(3), np.zeros(3)).half_widths(np.zeros(1), 0.9) > 1


def test_auto_follows_a_manifold_that_the_labels_cannot_show():
    X, truth = make_swiss_roll(1500, random_state=0)
    model = Regressor(random_state=0).fit(X, hidden(truth, 25))
    assert model.score(X, truth) > Regressor(random_state=0).fit(X[:25], truth[:25]).score(X, truth) + 0.02
    assert model.training_["findings"]["estimate"]["verdict"] == "helped"


def test_auto_learns_from_what_lies_around_a_place():
    rng = np.random.default_rng(0)
    places, town = rng.uniform(0, 10, (3000, 2)), rng.integers(40, size=3000)
    places, wealth = places[town] + rng.normal(0, 0.03, (3000, 2)), rng.normal(size=40)[town]
    X = np.c_[places, wealth + rng.normal(0, 1.5, 3000), rng.normal(size=3000)]
    alone = Regressor(random_state=0).fit(X[:80], wealth[:80]).score(X, wealth)
    assert Regressor(random_state=0).fit(X, hidden(wealth, 80)).score(X, wealth) > alone + 0.05


def test_auto_extrapolates_but_keeps_to_a_cap():
    X = np.linspace(0, 10, 60)[:, None]
    assert Regressor().fit(X, 2 * X[:, 0] - 5).predict([[12]]) == pytest.approx(19, abs=0.5)
    assert Regressor().fit(X, X[:, 0].clip(max=8)).predict([[30]]) <= 8 + 1e-5


def test_weights_go_to_the_model_that_is_right():
    truth, noise = np.random.default_rng(0).normal(size=(2, 100))
    assert weigh(np.stack([truth + noise, truth + 0.01 * noise[::-1]]), truth, np.ones(2)).tolist() == [0, 1]
    assert weigh(np.zeros((2, 0)), np.zeros(0), np.array([1.0, 3.0])) == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    "y", [[-1, 3, None, 5], pd.Series([-1, 3, None, 5], dtype="Int64"), ["-1", "3.0", "", "5"], [-1, 3, -999, 5]]
)
def test_minus_one_is_a_number(y):
    model = Regressor(unlabeled_value=-999).fit([[0], [1], [2], [3]], y)
    assert (model.transduction_[0], model.training_["n_labeled"]) == (-1, 3)


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, "tall", 2], "some are 'tall'"), ([1, None, None], "at least two"), ([1, np.inf, 2], "infinity")],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        Regressor().fit([[0], [1], [2]], y)


@pytest.mark.parametrize("method", ["auto", "supervised", "label-propagation"])
def test_equal_labels_give_that_number(method):
    model = Regressor(method, steps=20).fit(np.arange(40)[:, None], [7.5] * 12 + [None] * 28)
    np.testing.assert_allclose(model.predict_interval([[3]]), [[7.5, 7.5]], atol=1e-6)


def test_held_out_nodes_do_not_even_set_the_scale():
    X, edges = np.arange(30.0)[:, None], [(node, node + 1) for node in range(29)]
    fits = [
        Regressor("gcn", steps=20, random_state=0).fit(X, [*range(29), last], edges=edges, test=([29], [last]))
        for last in (29, 1e6)
    ]
    np.testing.assert_array_equal(fits[0].predictions_, fits[1].predictions_)


def test_without_intervals_a_named_method_trains_once():
    model = Regressor(Supervised(), steps=10, coverage=None).fit(np.eye(8), np.arange(8))
    assert model.curves_["stage"].unique().tolist() == ["supervised"]
    with pytest.raises(ValueError, match="coverage=None"):
        model.predict_interval(np.eye(8))


def test_the_usual_views_keep_an_images_brightness():
    truth = np.random.default_rng(0).uniform(0.2, 0.8, 200)
    images = truth[:, None, None, None] + np.random.default_rng(1).uniform(-0.1, 0.1, (200, 8, 8, 3))
    model = Regressor("mean-teacher", network="mlp", steps=200, coverage=None, random_state=0)
    assert model.fit(images, hidden(truth, 30)).score(images, truth) > 0.95
