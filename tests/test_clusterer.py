import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from semisup import Clusterer
from semisup.data.constraints import Constraints
from semisup.learners.constrained import assign_keeping
from semisup.methods import PCKMeans, SeededKMeans

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
RECTANGLE = np.array([[0, 0], [0, 1], [10, 0], [10, 1]])


def random_pairs(truth, count, seed=0):
    pairs = np.random.default_rng(seed).choice(len(truth), (count, 2))
    alike = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    return {"must_link": pairs[alike], "cannot_link": pairs[~alike]}


@parametrize_with_checks([Clusterer()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["auto", "cop-kmeans", PCKMeans(weight=10)])
def test_must_links_split_a_rectangle_along_its_long_sides(method):
    model = Clusterer(method, n_clusters=2, random_state=0)
    assert adjusted_rand_score(model.fit_predict(RECTANGLE, must_link=[(0, 2), (1, 3)]), [0, 1, 0, 1]) == 1


def test_pck_means_breaks_a_pair_only_where_that_is_cheaper():
    X, pair = np.repeat([[0.0], [10.0]], 10, 0), [(0, 19)]
    for weight, broken in ((0.5, 1), (50, 0)):
        model = Clusterer(PCKMeans(weight=weight), n_clusters=2, random_state=0).fit(X, must_link=pair)
        assert model.training_["findings"]["broken_pairs"] == broken


def test_a_wrong_seed_moves_only_if_it_is_not_pinned():
    X, y = np.repeat([[0.0], [10.0]], 5, 0), [0, 0, 1, None, None, 1, 1, None, None, None]
    assert Clusterer(SeededKMeans()).fit_predict(X, y).tolist() == [0, 0, 1, 0, 0, 1, 1, 1, 1, 1]
    assert Clusterer(SeededKMeans.paper()).fit_predict(X, y).tolist() == [0] * 5 + [1] * 5


def test_a_dead_end_of_the_greedy_rule_is_solved():
    constraints = Constraints.read(None, [(0, 2), (1, 2)], np.full(3, -1))
    assert assign_keeping(torch.tensor([[0.0, 9], [7, 0], [0, 1]]), constraints).tolist() == [0, 0, 1]


@pytest.mark.parametrize("method", ["auto", "cop-kmeans"])
@pytest.mark.parametrize("clusters", [2, 3])
def test_no_pair_is_broken_even_where_the_data_says_nothing(method, clusters):
    truth, X = np.arange(120) % clusters, np.random.default_rng(0).normal(size=(120, 3))
    y = np.where(np.arange(120) < 2, truth, -1)
    model = Clusterer(method, n_clusters=clusters, random_state=0).fit(X, y, **(pairs := random_pairs(truth, 150)))
    assert (np.diff(model.labels_[pairs["must_link"]]) == 0).all()
    assert (np.diff(model.labels_[pairs["cannot_link"]]) != 0).all()
    assert model.labels_[:2].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"must_link": [(0, 1), (1, 2)], "cannot_link": [(0, 2)]}, r"\(0, 2\) is a cannot-link pair.*0 – 1 – 2"),
        ({"cannot_link": [(3, 3)]}, r"\(3, 3\) parts a row from itself"),
        ({"y": ["a", None, "b", None], "must_link": [(0, 1), (2, 1)]}, r"\(0, 2\) have different labels.*0 – 1 – 2"),
        ({"y": ["a", "a", "b", None], "cannot_link": [(0, 1)]}, "0 – the same label – 1"),
        ({"cannot_link": [(0, 1), (1, 2), (0, 2)]}, r"with 2 clusters: \(0, 1\), \(1, 2\), \(0, 2\)"),
        ({"must_link": [(0, 4)]}, "names the row 4"),
        ({"y": ["a", "b", "c", None]}, "3 classes, which is more than the 2 clusters"),
    ],
)
def test_what_cannot_hold_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        Clusterer(n_clusters=2).fit(RECTANGLE, **given)


def test_auto_learns_from_pairs_which_columns_matter_also_for_new_rows():
    rng, truth = np.random.default_rng(0), np.arange(600) % 2
    decoy = rng.integers(2, size=(600, 1)) * np.ones(4) * 10
    X = np.c_[truth * 5, decoy, np.zeros((600, 3))] + rng.normal(size=(600, 8))
    model = Clusterer(n_clusters=2, random_state=0)
    assert model.fit(X[:400]).score(X[400:], truth[400:]) < 0.1
    assert model.fit(X[:400], **random_pairs(truth[:400], 80)).score(X[400:], truth[400:]) > 0.85


def test_auto_follows_arcs():
    X, truth = make_moons(400, noise=0.06, random_state=0)
    assert (
        adjusted_rand_score(truth, Clusterer(n_clusters=2, random_state=0).fit_predict(X, **random_pairs(truth, 20)))
        > 0.95
    )


def test_auto_beats_k_means_on_digits_and_labels_rows_beyond_its_sample():
    X, truth = load_digits(return_X_y=True)
    model = (
        Clusterer(n_clusters=10, random_state=0).set_params(method__most_rows=900).fit(X, **random_pairs(truth, 200))
    )
    assert adjusted_rand_score(truth, model.labels_) > 0.75
    assert model.training_["findings"]["broken_pairs"] == 0


@pytest.mark.parametrize("method", ["auto", "cop-kmeans", "pck-means", "seeded-kmeans"])
def test_odd_data_is_clustered(method):
    for X, clusters in [(np.zeros((30, 2)), 3), (np.eye(3), 3), (np.arange(5)[:, None], 1)]:
        model = Clusterer(method, n_clusters=clusters).fit(X)
        assert set(model.labels_) <= set(range(clusters))
        assert np.isfinite(model.label_distributions_).all()
