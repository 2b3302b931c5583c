"""Graph networks against their formulas, and against PyTorch Geometric's layers with the same weights."""

import math
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import close, links, toy

from semisup import Classifier, methods
from semisup.data.edges import read_edges, undirected
from semisup.graphs.neighborhood import neighborhood, sample_rows
from semisup.graphs.networks.attention import GAT, Attention
from semisup.graphs.networks.convolutions import GCN, GCNII, GGNN, BasicGNN
from semisup.graphs.networks.decoupled import APPNP, GRAND, Perceptron
from semisup.graphs.networks.sage import GraphSAGE, Mean, Pool, Sequence
from semisup.graphs.operators import convolution
from semisup.graphs.propagation import correct_and_smooth
from semisup.graphs.sparse import Sparse, dropped
from semisup.methods.graph.deep_label_propagation import similarity_graph, weighted_guesses
from semisup.methods.graph.grand import disagreement

# PyTorch Geometric decorates two pooling classes with torch.jit.script, which PyTorch 2.16 has removed.
with mock.patch.object(torch.jit, "script", lambda definition: definition, create=True):
    import torch_geometric.nn as geometric

# PyTorch Geometric's own use of typing._eval_type.
pytestmark = pytest.mark.filterwarnings("ignore:Failing to pass a value to the 'type_params':DeprecationWarning")

NODES = 40
PAIRS = np.random.default_rng(0).integers(NODES - 1, size=(45, 2))  # the last node is isolated
PLAIN = read_edges(PAIRS, NODES)
WEIGHTED = undirected(*PAIRS.T, np.linspace(0.5, 3, len(PAIRS)), NODES)
X = torch.randn(NODES, 5, generator=torch.Generator().manual_seed(0))
NETWORKS = {
    "gcn": lambda: GCN(5, 3, 8, 2),
    "gnn": lambda: BasicGNN(5, 3, 8, 2),
    "gat": lambda: GAT(5, 3, 4, 2, 3),
    "ggnn": lambda: GGNN(5, 3, 8, 3),
    "appnp": lambda: APPNP(5, 3, 8, 10, 0.1),
    "gcnii": lambda: GCNII(5, 3, 8, 12, 0.1, 0.5),
    "grand": lambda: GRAND(5, 3, 8, 3),
    **{kind: lambda kind=kind: GraphSAGE(5, 3, 8, 2, kind) for kind in ("mean", "pool", "lstm")},
}


def built(name):
    torch.manual_seed(0)
    network = NETWORKS[name]().eval()
    for parameter in network.parameters():  # so that no bias is 0
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network


def on_graph(network, adjacency, features=X):
    return network(features, [Sparse.of(network.operator(adjacency))] * network.hops)


def edge_list(adjacency):
    entries = adjacency.tocoo()
    return torch.tensor(np.stack([entries.col, entries.row])).long(), torch.tensor(entries.data)


def given(layer, values):
    layer.load_state_dict({name: value.detach() for name, value in values.items()})
    return layer


def test_the_convolution_counts_the_self_loop_in_the_degree():
    matrix = convolution(read_edges([(0, 1), (1, 2), (1, 1)], 4)).toarray()
    close(matrix[[0, 0, 1, 3], [0, 1, 1, 3]], [1 / 2, 6**-0.5, 1 / 3, 1])


def test_gcn_equals_pytorch_geometric():
    network = built("gcn")
    first, last = (
        given(geometric.GCNConv(*own.weight.shape, bias=False), {"lin.weight": own.weight.T}) for own in network.layers
    )
    close(on_graph(network, WEIGHTED), last(first(X, *edge_list(WEIGHTED)).relu(), *edge_list(WEIGHTED)))


def test_the_basic_gnn_equals_pytorch_geometric():
    network, layers = built("gnn"), []
    for own, others in zip(network.own, network.others, strict=True):
        values = {"lin_rel.weight": others.weight.T, "lin_rel.bias": own.bias, "lin_root.weight": own.weight.T}
        layers.append(given(geometric.GraphConv(*own.weight.shape), values))
    close(on_graph(network, WEIGHTED), layers[1](layers[0](X, *edge_list(WEIGHTED)).relu(), *edge_list(WEIGHTED)))


def test_gat_equals_pytorch_geometric():
    network, edges = built("gat"), edge_list(PLAIN)[0]

    def theirs(own, joined):
        values = {"att_src": own.other[None], "att_dst": own.own[None], "lin.weight": own.linear.weight.T}
        layer = geometric.GATConv(len(own.linear.weight), own.bias.shape[1], len(own.bias), concat=joined)
        return given(layer, values | {"bias": own.bias.flatten() if joined else own.bias.mean(0)})

    close(on_graph(network, PLAIN), theirs(network.last, False)(F.elu(theirs(network.first, True)(X, edges)), edges))


@pytest.mark.parametrize(("own", "ratio"), [(0.0, math.exp(1.2)), (5.0, math.exp(2))])
def test_attention_depends_on_the_node_that_listens(own, ratio):
    layer = Attention(1, 1, 1)
    layer.own.data.fill_(1), layer.other.data.fill_(1)
    weights = layer.weights(torch.tensor([own, 1, -1]).view(3, 1, 1), Sparse.of(read_edges([(0, 1), (0, 2)], 3)))
    close(weights[0] / weights[1], [ratio])


def test_graphsage_equals_pytorch_geometric():
    network = built("mean")
    own, others = network.own[0], network.others[0].linear
    values = {"lin_l.weight": others.weight.T, "lin_l.bias": own.bias, "lin_r.weight": own.weight.T}
    expected = F.normalize(given(geometric.SAGEConv(5, 8), values)(X, edge_list(PLAIN)[0]).relu())
    close(network.layer(0, X, Sparse.of(PLAIN)), expected)


def test_the_aggregators_read_each_nodes_own_neighbours():
    mean, pool, sequence = (kind(5, 4).eval() for kind in (Mean, Pool, Sequence))
    for node in (0, 1, 2, 3):
        others, weights = X[WEIGHTED[[node]].indices], torch.tensor(WEIGHTED[[node]].data)
        close(mean(X, Sparse.of(WEIGHTED))[node], mean.linear(weights @ others / weights.sum()))
        close(pool(X, Sparse.of(WEIGHTED))[node], pool.linear(pool.before(others).relu().amax(0)))
        close(sequence(X, Sparse.of(WEIGHTED))[node], sequence.linear(sequence.lstm(sequence.before(others))[0][-1]))
    for aggregator in (mean, pool, sequence, sequence.train()):
        close(aggregator(X, Sparse.of(WEIGHTED))[-1], torch.zeros(4))
        close(aggregator(X, Sparse.of(read_edges([], NODES))), torch.zeros(NODES, 4))


def test_ggnn_equals_pytorch_geometric_with_one_weight_for_all_hops():
    network, state = built("ggnn"), torch.randn(NODES, 8)
    values = {f"rnn.{name}": value for name, value in network.gate.state_dict().items()}
    theirs = given(geometric.GatedGraphConv(8, 3), values | {"weight": network.message.weight.expand(3, 8, 8)})
    close(network.states(state, [Sparse.of(WEIGHTED)] * 3), theirs(state, *edge_list(WEIGHTED)))


def test_appnp_equals_pytorch_geometric():
    network = built("appnp")
    close(
        on_graph(network, WEIGHTED), geometric.APPNP(10, 0.1)(Perceptron.forward(network, X, []), *edge_list(WEIGHTED))
    )


def test_gcnii_equals_pytorch_geometric():
    network = built("gcnii")
    state = start = network.first(X).relu()
    for number, weight in enumerate(network.layers, 1):
        layer = given(geometric.GCN2Conv(8, 0.1, 0.5, number), {"weight1": weight})
        state = layer(state, start, *edge_list(WEIGHTED)).relu()
    close(on_graph(network, WEIGHTED), network.head(state))


def test_grand_is_a_perceptron_on_the_mean_of_the_powers():
    network, matrix = built("grand"), torch.tensor(convolution(WEIGHTED).toarray())
    spread = sum(matrix.matrix_power(power) for power in range(4)) @ X / 4
    close(on_graph(network, WEIGHTED), Perceptron.forward(network, spread, []))


def test_grands_views_are_drawn_to_their_sharpened_mean():
    views = torch.tensor([0.6, 0.4]).expand(4, 7, 2)
    close(disagreement(views, 0.5), 0.01704)
    close(disagreement(views, 1.0), 0)


def test_correct_and_smooth_equals_pytorch_geometric():
    guesses, targets = (0.1 * X[:, :3]).softmax(-1), torch.arange(NODES) % 3
    labeled, edges = torch.arange(NODES) < 9, edge_list(PLAIN)[0]
    theirs = geometric.CorrectAndSmooth(50, 0.9, 50, 0.5)
    corrected = theirs.correct(guesses, targets[labeled], labeled, edges)
    theirs.prop2.forward = lambda y, *a, **k: geometric.LabelPropagation.forward(
        theirs.prop2, y, *a, **k, post_step=lambda y: y
    )
    expected = theirs.smooth(corrected, targets[labeled], labeled, edges)
    close(correct_and_smooth(PLAIN, guesses, F.one_hot(targets) * labeled[:, None].float(), 0.9, 0.5, 50), expected)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_neighbourhood_gives_the_whole_graphs_scores_and_gradients(name):
    network, targets = built(name), np.array([7, NODES - 1, 2])
    nodes, blocks = neighborhood(network.operator(WEIGHTED), targets, [None] * network.hops)
    near, whole = network(X[nodes], blocks), on_graph(network, WEIGHTED)[targets]
    assert len(nodes) < NODES
    close(near, whole)
    for mine, theirs in zip(
        *(torch.autograd.grad(s.square().sum(), network.parameters()) for s in (near, whole)), strict=True
    ):
        close(mine, theirs, 1e-3)


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "lstm"])
def test_renumbering_the_nodes_renumbers_the_scores(name):
    network, order = built(name), np.random.default_rng(1).permutation(NODES)
    close(on_graph(network, WEIGHTED[order][:, order], X[order]), on_graph(network, WEIGHTED)[order])


def test_a_sparse_product_has_the_dense_ones_gradient():
    matrix, dense = WEIGHTED[:30], X.clone().requires_grad_()
    (ours,) = torch.autograd.grad((Sparse.of(matrix) @ dense).square().sum(), dense)
    (expected,) = torch.autograd.grad((torch.tensor(matrix.toarray()) @ dense).square().sum(), dense)
    close(ours, expected, 1e-3)


def test_dropout_has_its_rate_and_keeps_the_mean():
    values = dropped(torch.ones(100_000, 8), 0.6)
    close((values == 0).float().mean(0), [0.6] * 8, 0.01)
    close(values.mean(), 1, 0.01)


def test_sampling_is_without_replacement_and_fair():
    star = read_edges([(0, leaf) for leaf in range(1, 8)], 9)
    sampled = sample_rows(star, np.array([0] * 3000 + [1, 8]), 3).toarray()
    assert sampled.max() == 1
    assert sampled.sum(1).tolist() == [3] * 3000 + [1, 0]
    close(sampled[:3000, 1:8].mean(0), [3 / 7] * 7, 0.04)


@pytest.mark.parametrize("aggregator", ["pool", "lstm"])
def test_graphsage_learns_with_each_aggregator(aggregator):
    X, y, truth = toy("graphs")
    model = Classifier(methods.GraphSAGE(aggregator=aggregator), steps=40, random_state=0).fit(X, y, **links("graphs"))
    assert model.score(X, truth, **links("graphs")) > 0.9


def test_deep_label_propagation_weighs_by_certainty_and_class_size():
    spread = torch.tensor([[0.3, 0.3], [0.2, -0.01], [0.9, 0.1], [0.1, 0.9]])
    guesses, weights = weighted_guesses(spread, torch.tensor([-1, -1, 1, 0]))
    assert guesses.tolist() == [0, 0, 1, 0]
    close(weights, [0, 2 / 3, 2, 2 / 3])


def test_deep_label_propagation_links_by_the_cubed_cosine():
    graph = similarity_graph(torch.tensor([[1, 0], [0.6, 0.8], [-1, 0]]), 2)
    close(graph.adjacency.toarray(), [[0, 0.216, 0], [0.216, 0, 0], [0, 0, 0]])
