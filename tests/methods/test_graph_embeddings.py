import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from toys import close, links, make_run, toy

import semisup
from semisup import Classifier, methods
from semisup.base.processes import Processes
from semisup.data.edges import read_edges, undirected
from semisup.engine.row_optimizer import RowAdagrad, Table
from semisup.graphs.walks import Walker
from semisup.methods.graph.dngr import ppmi
from semisup.methods.graph.gae import GAEStage
from semisup.methods.graph.sdne import SDNEStage, weighted_error
from semisup.methods.graph.skip_gram import WalkStage, pair_loss
from semisup.methods.graph.vgae import VGAEStage

CLIQUES = [*itertools.combinations(range(8), 2), *itertools.combinations(range(8, 16), 2), (0, 8)]


def graph_run():
    run = make_run()
    run.data.rows = run.data.rows.linked(read_edges(links("graphs")["edges"], 90))
    return run


def cosines(method, edges, nodes, part=slice(None)):
    y = ["a", *[None] * (nodes - 2), "b"]
    embedding = torch.tensor(Classifier(method, steps=100, random_state=0).fit(None, y, edges=edges).embedding_)
    unit = F.normalize(embedding[:, part] - embedding[:, part].mean(0))
    return unit @ unit.T


def test_every_step_of_a_walk_is_an_edge():
    adjacency = read_edges(CLIQUES, 17)
    walker = Walker(adjacency)
    for p, q in [(1, 1), (4, 0.25), (0.01, 100)]:
        walks = walker.walks(walker.linked.repeat(5), 20, np.random.default_rng(0), p, q)
        assert walks.shape == (80, 20)
        assert adjacency.toarray()[walks[:, :-1], walks[:, 1:]].all()


def test_steps_follow_the_weights():
    walker = Walker(undirected(np.array([1, 1, 1]), np.array([0, 2, 4]), np.array([1.0, 2, 5]), 5))
    drawn = walker.step(np.ones(20_000, int), np.random.default_rng(0))
    close(np.bincount(drawn) / len(drawn), [1 / 8, 0, 2 / 8, 0, 5 / 8], 0.015)


@pytest.mark.parametrize(("p", "q", "weights"), [(2, 0.5, [1, 2, 4]), (0.5, 4, [8, 4, 1])])
@pytest.mark.parametrize("at_once", [20_000, 50])
def test_node2vec_steps_back_sideways_and_onwards(p, q, weights, at_once):
    walker, rng = Walker(read_edges([(0, 3), (3, 1), (1, 0), (3, 2)], 4)), np.random.default_rng(0)
    steps = [
        walker.biased_step(np.zeros(at_once, int), np.full(at_once, 3), p, q, rng) for _ in range(20_000 // at_once)
    ]
    close(np.bincount(np.concatenate(steps)) / 20_000, np.array(weights) / sum(weights), 0.015)


def test_the_pair_loss_is_word2vecs():
    vectors, contexts, pairs = torch.randn(1, 3, 4), torch.randn(1, 5, 4), torch.rand(3, 3)
    scores, expected = vectors[0] @ contexts[0].T, 0
    for u, v in itertools.product(range(3), repeat=2):
        expected -= pairs[u, v] * (F.logsigmoid(scores[u, v]) + 5 * F.logsigmoid(-scores[u, 3:]).mean())
    close(pair_loss(vectors, contexts, pairs, 5), expected / pairs.sum())


def test_only_nodes_within_the_window_pair_up():
    stage = WalkStage(graph_run(), methods.DeepWalk(length=5, window=2))
    close(stage.pairs[1], [1, 0, 1, 0.5, 0])


def test_a_row_that_is_looked_up_twice_gets_one_step_on_the_sum():
    table = Table(4, 2)
    before = table.weight.detach().clone()
    loss = (table(torch.tensor([[2, 0, 2]]))[0] * torch.tensor([[1.0, 0], [-3, -3], [0, 7]])).sum()
    RowAdagrad([table], 0.1).minimize(loss, 0.0, Processes())
    close(table.weight - before, [[0.1, 0.1], [0, 0], [-0.02, -0.14], [0, 0]])


@pytest.mark.parametrize("method", ["deepwalk", "node2vec", "line", "sdne", "dngr", "gae", "vgae"])
def test_cliques_end_apart(method):
    alike = cosines(method, CLIQUES, 16)
    assert min(alike[:8, :8].mean(), alike[8:, 8:].mean()) > alike[:8, 8:].mean() + 0.5


def test_lines_second_order_joins_nodes_with_the_same_neighbours():
    edges = [(start + u, start + 4 + v) for start in (0, 8) for u in range(4) for v in range(4)]
    second = cosines(methods.LINE(few_neighbors=0), edges, 16, slice(64, None))
    first = cosines(methods.LINE(few_neighbors=0), edges, 16, slice(64))
    assert second[0, 1:4].min() > second[0, 4:8].max() + 0.5
    assert first[0, 4:8].min() > first[0, 8:].max() + 0.5


def test_sdne_weighs_edges_and_draws_neighbours_together():
    rows = torch.tensor([[1.0, 1, 0, 1]])
    close(weighted_error(torch.zeros(1, 4), rows, 10), 300)
    close(weighted_error(torch.ones(1, 4), rows, 10), 1)
    updates = []
    for closeness in (0, 2):
        torch.manual_seed(0)
        stage = SDNEStage(graph_run(), methods.SDNE(closeness=closeness))
        updates += stage.step(None, 0.5)
    close(updates[1].loss - updates[0].loss, 2 * stage.adjacency.nnz / 90 * updates[0].figures["distance"], 1e-3)


def test_ppmi_of_two_triangles():
    triangles = read_edges([(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5)], 6)
    close(ppmi(triangles, 0.98, 3), math.log(3) * torch.block_diag(*[1 - torch.eye(3)] * 2))
    assert ppmi(read_edges([(0, 1)], 3), 0.98, 3).isfinite().all()


def test_dngr_refuses_a_large_graph_before_any_work():
    with pytest.raises(ValueError, match=r"every pair of nodes.* 30,000 nodes is 3.6 GB.*deepwalk"):
        Classifier("dngr").fit(None, np.arange(30_000) % 2, edges=[(0, 1)])


def test_gae_gives_edges_and_other_pairs_the_same_say():
    stage = GAEStage(graph_run(), methods.GAE(), 16)
    close(
        stage.reconstruction(torch.ones(90, 2)),
        -(F.logsigmoid(torch.tensor(2.0)) + F.logsigmoid(torch.tensor(-2.0))) / 2,
    )


@pytest.mark.parametrize(
    ("mean", "log_deviation", "each"), [(0.0, 0.0, 0), (1.0, 0.0, 0.5), (0.0, 1.0, (math.e**2 - 3) / 2)]
)
def test_vgae_divides_its_divergence_by_the_nodes(mean, log_deviation, each):
    stage = VGAEStage(graph_run(), methods.VGAE(), 32)
    stage.encoded = lambda: torch.tensor([mean] * 16 + [log_deviation] * 16).expand(90, -1)
    close(next(stage.step(None, 0.5)).figures["divergence"], 16 * each / 90)


@pytest.mark.parametrize("method", ["gae", "vgae"])
def test_unseen_links_within_a_class_score_higher_also_after_loading(method, tmp_path):
    X, y, truth = toy("graphs")
    Classifier(method, steps=60, random_state=0).fit(X, y, **links("graphs")).save(tmp_path)
    model, pairs = semisup.load(tmp_path), np.random.default_rng(0).integers(90, size=(300, 2))
    assert model.embedding_.shape == (90, 16)
    assert roc_auc_score(truth[pairs[:, 0]] == truth[pairs[:, 1]], model.score_links(pairs)) > 0.95
    with pytest.raises(ValueError, match=r"row 90.* 0 to 89"):
        model.score_links([(0, 90)])


def test_embeddings_see_no_label_and_only_autoencoders_of_links_score_them():
    X, y, _ = toy("graphs")
    first, second = (
        Classifier("deepwalk", steps=5, random_state=0).fit(X, own, **links("graphs")) for own in (y, y[::-1])
    )
    np.testing.assert_array_equal(first.embedding_, second.embedding_)
    with pytest.raises(ValueError, match="'gae' and 'vgae'"):
        first.score_links([(0, 1)])
    assert not hasattr(first.set_params(method="gcn").fit(X, y), "embedding_")
