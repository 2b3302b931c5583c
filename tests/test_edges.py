"""Graphs as users give them, in Python."""

import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from toys import links, offline, toy

import semisup
from semisup import Classifier
from semisup.data.edges import read_edges
from semisup.estimators.catalogue import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
X, Y, TRUTH = toy("graphs")
EDGES = links("graphs")["edges"]
ON_GRAPHS = [name for name, method in METHODS.items() if "graphs" in method.inputs]
NETWORKS = ["gnn", "gcn", "gat", "graphsage", "ggnn", "appnp", "gcnii", "grand", "correct-and-smooth"]


def fitted(method="gcn", X=X, y=Y, edges=EDGES, steps=40, **given):
    return Classifier(method, steps=steps, random_state=0).fit(X, y, edges=edges, **given)


def partition(within, signal, seed=0, classes=3, nodes=600):
    rng, truth = np.random.default_rng(seed), np.arange(nodes) % classes
    sources = np.arange(nodes).repeat(4)
    apart = rng.integers(1, classes, len(sources)) * (rng.random(len(sources)) > within)
    targets = (sources + apart + classes * rng.integers(nodes // classes, size=len(sources))) % nodes
    features = rng.normal(size=(nodes, 8)) + signal * np.eye(classes, 8)[truth]
    return features, np.where(np.arange(nodes) < 15 * classes, truth, -1), truth, np.stack([sources, targets], 1)


def test_every_way_to_list_the_edges_gives_one_graph():
    matrix = scipy.sparse.coo_array((np.ones(len(EDGES), bool), tuple(EDGES.T)), (90, 90))
    expected = np.maximum(matrix.toarray(), matrix.toarray().T)
    for edges in [
        EDGES[::-1, ::-1],
        np.vstack([EDGES, EDGES[:, ::-1], EDGES[:9], [[5, 5]]]),
        EDGES.astype(float),
        EDGES.astype(np.uint8),
        torch.tensor(EDGES),
        pd.DataFrame(EDGES, dtype="Int64"),
        set(map(tuple, EDGES.tolist())),
        networkx.Graph(EDGES.tolist()).edges,
        matrix,
        scipy.sparse.csr_matrix(expected),
    ]:
        np.testing.assert_array_equal(read_edges(edges, 90).toarray(), expected)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(0, 1), (0, 90)], "Entry 1 of edges names the row 90.* 0 to 89"),
        ([(-1, 2)], "row -1.* 0 to 89"),
        ([(0.5, 2)], "row 0.5"),
        ([(np.nan, 2)], "row nan"),
        ([("a", "b")], "row positions.*'a'"),
        ([(0, 1), (2,)], r"shape \(E, 2\)"),
        (EDGES.T, "transpose"),
        (np.eye(90), "SciPy sparse"),
        ("edges.csv", "not a str"),
        (scipy.sparse.eye_array(5), r"shape \(5, 5\).* 90 rows"),
        (-scipy.sparse.eye_array(90, k=1), r"edge \(0, 1\) has the weight -1"),
    ],
)
def test_bad_edges_are_named(edges, message):
    with pytest.raises(ValueError, match=message):
        fitted(edges=edges)


@pytest.mark.parametrize("method", ON_GRAPHS)
def test_isolated_nodes_parts_without_labels_and_no_features_work(method):
    edges = np.vstack([EDGES[(EDGES < 80).all(1)], [(82, 83), (83, 84), (85, 85)]])
    model = fitted(method, None, edges=edges, steps=4)
    assert np.isfinite(model.label_distributions_).all()
    np.testing.assert_allclose(model.predict_proba(None, edges=edges), model.label_distributions_, atol=1e-6)
    with pytest.raises(ValueError, match="transduction_"):
        model.predict(None, edges=EDGES)


@pytest.mark.parametrize("method", ["auto", "poisson", "gat", "graphsage", "correct-and-smooth"])
def test_a_graph_with_no_edge_works(method):
    assert np.isfinite(fitted(method, edges=[], steps=4).label_distributions_).all()


@pytest.mark.parametrize("method", ["auto", *NETWORKS])
def test_networks_predict_on_a_new_graph_by_its_edges(method):
    features, y, _, edges = partition(0.95, 1.5)
    model = fitted(method, features, y, edges, steps=80)
    features, _, truth, edges = partition(0.95, 1.5, seed=1, nodes=300)
    assert model.score(features, truth, edges=edges) > max(0.85, model.score(features, truth) + 0.1)
    np.testing.assert_allclose(model.predict_proba(features), model.predict_proba(features, edges=[]), atol=1e-5)


@pytest.mark.parametrize("method", ["poisson", "deepwalk"])
def test_a_node_that_joins_the_graph_takes_its_neighbours_class(method):
    model = fitted(method, steps=100)
    grown = model.predict(np.vstack([X, X[:2]]), edges=np.vstack([EDGES, [(90, 2), (90, 5), (91, 90)]]))
    assert grown.tolist() == [*model.predict(X, edges=EDGES), 2, 2]
    for edges in (None, EDGES[5:]):
        with pytest.raises(ValueError, match="transduction_"):
            model.predict(X, edges=edges)


def test_weights_count_but_not_their_unit():
    wrong = np.stack([np.arange(90).repeat(8), (np.arange(90).repeat(8) + np.tile(np.arange(1, 24, 3), 90)) % 90], 1)
    weighted = read_edges(EDGES, 90) + 0.01 * read_edges(wrong, 90)
    assert (fitted("poisson", edges=weighted).transduction_ == TRUTH).mean() > 0.95
    small, large = (fitted(edges=factor * weighted).label_distributions_ for factor in (2.0**-20, 2.0**20))
    np.testing.assert_allclose(small, large, atol=1e-5)


def test_held_out_nodes_stay_in_the_graph_but_their_labels_never_train():
    held = np.arange(30, 90)
    plain = fitted(y=np.where(np.arange(90) < 30, TRUTH, -1))
    for labels in (TRUTH[held], (TRUTH[held] + 1) % 3):
        model = fitted(y=np.concatenate([TRUTH[:30], labels]), test=(held, labels))
        np.testing.assert_array_equal(model.label_distributions_, plain.label_distributions_)
        assert model.test_scores_["accuracy"] == (plain.transduction_[held] == labels).mean()
    chosen = fitted(validation=(held[::-1], (TRUTH[held][::-1] + 1) % 3))
    assert (chosen.transduction_[held] == (TRUTH[held] + 1) % 3).mean() == chosen.curves_["validation"].max() > 0
    with pytest.raises(ValueError, match="row positions"):
        fitted(validation=(X[held], TRUTH[held]))
    with pytest.raises(ValueError, match="class 0 is held out"):
        fitted(validation=([0, 3, 6, 9], [0] * 4))


@pytest.mark.parametrize("method", ["auto", "gcn", "gae"])
@pytest.mark.parametrize("kind", ["text", "images"])
def test_nodes_may_be_texts_or_images(method, kind):
    rows, y, truth = toy(kind)
    model = Classifier(method, random_state=0, **offline(kind)).fit(rows, y, edges=EDGES)
    assert model.score(rows, truth, edges=EDGES) > 0.95


def test_a_method_that_uses_only_edges_encodes_no_text():
    assert fitted("poisson", toy("text")[0]).settings_["network"] == "tfidf"


def test_dense_word_counts_are_read_as_sparse_ones_but_a_mixed_table_is_not():
    rng = np.random.default_rng(0)
    counts = (rng.random((90, 120)) < 0.03 + 0.1 * (np.arange(120) % 3 == TRUTH[:, None])).astype(int)
    expected = fitted(X=scipy.sparse.csr_array(counts)).label_distributions_
    for table in (torch.tensor(counts), pd.DataFrame(counts).astype(str).add_prefix("word")):
        np.testing.assert_allclose(fitted(X=table).predict_proba(table, edges=EDGES), expected, atol=1e-5)
    mixed = fitted(X=np.hstack([counts, rng.integers(18, 90, (90, 1))]))
    assert len(mixed.model_.preparation.columns) == 121


def test_edges_are_never_ignored_in_silence():
    with pytest.raises(ValueError, match="Leave out the edges"):
        fitted("fixmatch")
    with pytest.raises(ValueError, match="fitted without edges"):
        fitted(edges=None).predict(X, edges=EDGES)
    with pytest.raises(ValueError, match="Leave network unset"):
        Classifier(network="mlp").fit(X, Y, edges=EDGES)
    with pytest.raises(ValueError, match="none joins two different nodes"):
        fitted("deepwalk", edges=[(1, 1)])
    assert "No label reaches 77 nodes" in fitted("poisson", edges=[(0, 20)]).training_["warnings"][0]


def test_a_checkpoint_is_not_resumed_on_other_edges(tmp_path):
    model = Classifier("gcn", steps=2, checkpoint_dir=tmp_path).fit(X, Y, edges=EDGES)
    with pytest.raises(ValueError, match="other edges"):
        model.fit(X, Y, edges=EDGES[5:])


@pytest.mark.parametrize(("method", "edges", "steps"), [("gcn", EDGES, 200), ("gcn", None, 200), ("dngr", EDGES, 600)])
def test_a_long_budget_does_not_lengthen_the_usual_run(method, edges, steps):
    validation = (X[80:] if edges is None else np.arange(80, 90)), TRUTH[80:]
    model = Classifier(METHODS[method](width=8), time_budget=60, random_state=0).fit(X, Y, validation, edges=edges)
    assert model.training_["steps"] == steps


@pytest.mark.parametrize(
    ("within", "signal", "least_gain"), [(0.9, 1.2, 0.2), (0.9, 0.0, 0.4), (1 / 3, 2.0, -0.02), (0.0, 2.0, 0.0)]
)
def test_auto_gains_from_edges_and_is_not_misled_by_them(within, signal, least_gain):
    features, y, truth, edges = partition(within, signal)
    linked, alone = ((fitted("auto", features, y, own).transduction_ == truth).mean() for own in (edges, None))
    assert linked >= alone + least_gain


def test_auto_says_when_the_labels_that_it_spread_are_out_of_reach():
    features, y, _, edges = partition(0.9, 0.0, nodes=150)
    model = fitted("auto", features, y, edges)
    np.testing.assert_allclose(model.predict_proba(features, edges=edges), model.label_distributions_, atol=1e-6)
    with pytest.warns(UserWarning, match="not that graph"):
        model.predict(features, edges=edges[9:])


def test_compare_gives_graph_methods_the_edges():
    features, _, truth, edges = partition(0.9, 1.0)
    held = np.arange(300, 600), truth[300:]
    result = semisup.compare(features, truth, ["gcn", "poisson"], edges=edges, test=held, seeds=1, steps=60)
    assert set(result.runs["n_labels"]) == {30}
    assert result.runs.set_index("method")["difference"][["gcn", "poisson"]].min() > 0.2
    assert result.draws["row"].max() < 300


@pytest.mark.parametrize("method", ["auto", "gcn"])
def test_a_network_to_make_features_is_refused_beside_edges(method):
    with pytest.raises(ValueError, match="trains no network"):
        Classifier(method, network="mlp").fit(X, Y, edges=EDGES)


def test_auto_spreads_the_pixels_of_images_that_it_would_otherwise_train_on():
    drawings = np.kron(toy("images")[0][..., 0], np.ones((2, 2), np.uint8))
    assert Classifier(steps=8, random_state=0).fit(drawings, Y).settings_["network"] == "small-cnn"
    assert Classifier(random_state=0).fit(drawings, Y, edges=EDGES).settings_["network"] == "raw"
