import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.datasets import load_digits

from semisup import Classifier
from semisup.comparison.trials import draw_labels
from semisup.graphs.graph import Graph
from semisup.graphs.neighbors import nearest, nearest_others
from semisup.graphs.propagation import harmonic, poisson, seeds_of, spread
from semisup.methods import LabelPropagation, LabelSpreading, Poisson

NAMES = ["label-propagation", "label-spreading", "poisson"]


def graph_of(dense):
    return Graph(scipy.sparse.csr_array(np.asarray(dense, dtype=np.float32)))


def path(nodes):
    return graph_of(np.eye(nodes, k=1) + np.eye(nodes, k=-1))


def seeds(*targets):
    return seeds_of(torch.tensor(targets), 2).double()


def test_label_propagation_interpolates_between_fixed_labels():
    np.testing.assert_allclose(
        LabelPropagation().solve(path(5), seeds(0, -1, -1, -1, 1))[:, 0], [1, 0.75, 0.5, 0.25, 0], atol=1e-6
    )


@pytest.mark.parametrize(("nodes", "expected"), [(5, [1, 0.5, 0, -0.5, -1]), (4, [0.75, 0.25, -0.25, -0.75])])
def test_poisson_treats_labels_as_sources(nodes, expected):
    sources = seeds(0, *[-1] * (nodes - 2), 1)
    np.testing.assert_allclose(poisson(path(nodes), sources, 50)[:, 0], expected, atol=1e-6)
    assert Poisson().solve(path(nodes), sources).argmax(1)[[1, -2]].tolist() == [0, 1]


def test_spreading_equals_its_closed_form():
    weights = np.triu(np.random.default_rng(0).random((12, 12)), 1)
    adjacency, labels = weights + weights.T, seeds(0, 1, 1, *[-1] * 9)
    normalized = adjacency / np.sqrt(np.outer(adjacency.sum(1), adjacency.sum(1)))
    expected = 0.1 * np.linalg.solve(np.eye(12) - 0.9 * normalized, labels.numpy())
    np.testing.assert_allclose(LabelSpreading(alpha=0.9).solve(graph_of(adjacency), labels), expected, atol=1e-5)


def test_only_spreading_outvotes_a_wrong_label():
    clique, labels = graph_of(1 - np.eye(6)), seeds(1, 0, 0, 0, 0, 0)
    assert spread(clique, labels, 0.99, 50)[0].argmax() == 0
    assert harmonic(clique, labels, 50)[0].argmax() == 1


@pytest.mark.parametrize("name", NAMES)
def test_where_no_label_reaches_the_classes_are_even(name):
    rng = np.random.default_rng(0)
    X = np.repeat([[0, 0], [50, 0], [0, 50]], 40, axis=0) + rng.normal(size=(120, 2))
    model = Classifier(name).fit(X, [0, *[None] * 39, 1, *[None] * 79])
    assert model.transduction_[:80].tolist() == [0] * 40 + [1] * 40
    np.testing.assert_allclose(model.label_distributions_[80:], 0.5, atol=1e-3)
    np.testing.assert_allclose(model.predict_proba([[1e6, -1e6]]), 0.5, atol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_labels_follow_a_curve_to_new_rows(name):
    from sklearn.datasets import make_moons

    (X, truth), new = make_moons(600, noise=0.06, random_state=0), make_moons(200, noise=0.06, random_state=1)
    y = np.full(600, -1)
    y[[truth.argmin(), truth.argmax()]] = 0, 1
    assert Classifier(name).fit(np.vstack([X, X[:50]]), np.pad(y, (0, 50), constant_values=-1)).score(*new) > 0.98


@pytest.mark.parametrize(("points", "count"), [(3, 5), (50, 1), (1013, 10)])
def test_neighbours_are_exact(points, count):
    queries, cloud = torch.randn(70, 7), torch.randn(points, 7)
    distances, found = nearest(queries, cloud, count)
    expected = torch.cdist(queries.double(), cloud.double()).topk(min(count, points), largest=False)
    assert torch.equal(found, expected.indices)
    torch.testing.assert_close(distances.sqrt(), expected.values.float())


def test_a_duplicate_is_a_neighbour_but_a_row_itself_is_not():
    distances, found = nearest_others(torch.ones(30, 2), 4)
    assert not distances.any()
    assert (found != torch.arange(30)[:, None]).all()


@pytest.mark.parametrize("seed", [10, 11, 12])
def test_poisson_stays_true_where_clusters_are_barely_linked(seed):
    X, truth = load_digits(return_X_y=True)
    y = np.where(np.isin(np.arange(len(truth)), draw_labels(truth, 50, seed)), truth, -1)
    assert (Classifier("poisson").fit(X, y).transduction_ == truth).mean() > 0.9


@pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
def test_class_masses_are_normalised_only_where_the_solution_is_flat():
    rng, truth = np.random.default_rng(0), np.arange(600) % 2
    sources = np.concatenate([np.arange(600).repeat(5), np.zeros(60, int)])  # the first label is on a hub
    edges = np.stack([sources, (sources + 2 * rng.integers(300, size=3060) + (rng.random(3060) < 0.05)) % 600], 1)
    y = np.where(np.arange(600) < 6, truth, -1)
    plain, usual = (
        Classifier(m).fit(None, y, edges=edges) for m in (LabelPropagation(class_mass=False), "label-propagation")
    )
    assert (plain.transduction_ == truth).mean() < 0.6 < 0.95 < (usual.transduction_ == truth).mean()
    np.testing.assert_allclose(LabelPropagation().solve(path(6), seeds(0, -1, 1, -1, -1, -1))[1], [0.5, 0.5])
