"""Graph networks and walks, against their peers in one run.

    pip install --no-deps --target PEERS gensim pecanpy smart_open wrapt numba llvmlite numba-progress
    PYTHONPATH=PEERS python benchmarks/graph_speed.py DATA networks|walks

`networks`: the models of PyTorch Geometric's examples, for 200 epochs. Both sides start from the same dense tensors,
look at the validation nodes 20 times and predict for all. Ours is the whole of `Classifier.fit`.

`walks`: the same walks, window, width and negatives. gensim and PyTorch Geometric are given their walks for free.
"""

import sys
import time
import warnings
from functools import partial
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from data_sets import planetoid
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from semisup import Classifier, methods
from semisup.data.edges import read_edges
from semisup.graphs.walks import Walker

EPOCHS = 200


class Peer(torch.nn.Module):
    def __init__(self, first, last, activation, dropout, input_dropout):
        super().__init__()
        self.first, self.last, self.activation, self.rates = first, last, activation, (input_dropout, dropout)

    def forward(self, x, edges):
        x = self.activation(self.first(F.dropout(x, self.rates[0], self.training), edges))
        return self.last(F.dropout(x, self.rates[1], self.training), edges)


def peer(method, inputs, classes, input_dropout):
    if method == "gat":
        layers = GATConv(inputs, 8, 8, dropout=0.6), GATConv(64, classes, concat=False, dropout=0.6)
        return Peer(*layers, F.elu, 0.6, 0.6 * input_dropout), 0.005
    layer, width = (partial(GCNConv, cached=True), 16) if method == "gcn" else (SAGEConv, 128)
    return Peer(layer(inputs, width), layer(width, classes), F.relu, 0.5, 0.5 * input_dropout), 0.01


def timed(function, repeats=1):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        began, result = time.perf_counter(), function()
        seconds.append(time.perf_counter() - began)
    return np.median(seconds), result


def networks(X, truth, adjacency, y, held, test):
    x, edges, labels = (
        torch.tensor(normalize(X, "l1").toarray()),
        torch.tensor(np.stack(adjacency.nonzero())).long(),
        torch.tensor(truth),
    )

    def theirs(method, input_dropout):
        model, rate = peer(method, x.shape[1], truth.max() + 1, input_dropout)
        optimizer, train = torch.optim.Adam(model.parameters(), rate, weight_decay=5e-4), torch.tensor(y >= 0)
        states = []
        for epoch in range(1, EPOCHS + 1):
            optimizer.zero_grad()
            F.cross_entropy(model.train()(x, edges)[train], labels[train]).backward()
            optimizer.step()
            if epoch % (EPOCHS // 20) == 0:
                with torch.no_grad():
                    states.append(model.eval()(x, edges).argmax(1).numpy())
        return max(reversed(states), key=lambda guesses: (guesses == truth)[held].mean())

    def ours(method):
        return (
            Classifier(method, steps=EPOCHS, random_state=0).fit(x, y, (held, truth[held]), edges=edges.T).transduction_
        )

    ours("gcn")  # imports and first calls are nobody's time
    for method in ("gcn", "gat", "graphsage"):
        runs = [
            timed(partial(ours, method), 3),
            timed(partial(theirs, method, True)),
            timed(partial(theirs, method, False), 3 if method == "gcn" else 1),
        ]
        yield method, [(seconds, (guesses == truth)[test].mean()) for seconds, guesses in runs]


def walks(X, truth, adjacency, y, held, test):
    from gensim.models import Word2Vec
    from torch_geometric.nn.models import node2vec

    sys.modules["nptyping"] = mock.MagicMock()  # PecanPy needs it only for annotations, and it fails with NumPy 2
    from pecanpy import pecanpy

    walker, nodes, threads = Walker(adjacency), len(truth), torch.get_num_threads()

    def by_gensim():
        model = Word2Vec(
            texts, vector_size=128, window=method.window, sg=1, min_count=0, workers=threads, epochs=1, sample=0
        )
        return model.wv[[str(node) for node in range(nodes)]]

    def by_pecanpy(walks=10):
        graph = (pecanpy.FirstOrderUnweighted if q == 1 else pecanpy.SparseOTF)(p=1, q=q, workers=threads)
        graph.set_node_ids([str(node) for node in range(nodes)])
        graph.indptr, graph.indices, graph.data = (
            adjacency.indptr.astype("u4"),
            adjacency.indices.astype("u4"),
            adjacency.data,
        )
        return graph.embed(128, walks, method.length - 1, method.window)

    def by_geometric():
        with mock.patch.object(node2vec, "WITH_PYG_LIB", True), mock.patch.object(torch.ops, "pyg", create=True):
            model = node2vec.Node2Vec(
                torch.tensor(np.stack(adjacency.nonzero())).long(), 128, method.length, method.window + 1, sparse=True
            )
        optimizer = torch.optim.SparseAdam(model.parameters(), 0.01)
        for batch in torch.tensor(paths).long().split(256):
            model.random_walk_fn = lambda *_, batch=batch: batch
            optimizer.zero_grad()
            model.loss(*model.sample(batch[:, 0])).backward()
            optimizer.step()
        return model().detach().numpy()

    def probed(function):
        seconds, embedding = timed(function)
        unit = normalize(embedding - embedding.mean(0))
        return seconds, LogisticRegression(alpha=1 / 8, max_iter=300).fit(unit[y >= 0], y[y >= 0]).score(
            unit[test], truth[test]
        )

    for method in (methods.DeepWalk(), methods.Node2Vec()):
        q, rng = getattr(method, "q", 1), np.random.default_rng(0)
        paths = walker.walks(rng.permutation(walker.linked.repeat(10)), method.length, rng, 1, q)
        texts = paths.astype(str).tolist()
        ours = partial(Classifier(method, random_state=0).fit, None, y, edges=adjacency)
        peers = [by_gensim, by_pecanpy, by_geometric] if nodes < 10_000 else [by_gensim]
        yield method.name, [probed(lambda ours=ours: ours().embedding_), *map(probed, peers)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Classifier("deepwalk", steps=1).fit(None, [0, 1], edges=[(0, 1)])
    for name in sys.argv[3:] or ["cora", "pubmed"]:
        X, truth, edges, (train, held, test) = planetoid(sys.argv[1], name)
        y = np.where(np.isin(np.arange(len(truth)), train), truth, -1)
        part = {"networks": networks, "walks": walks}[sys.argv[2]]
        for method, runs in part(X, truth, read_edges(edges, len(truth)), y, held, test):
            cells = [f"{seconds:.2f} s ({seconds / runs[0][0]:.1f}×), {100 * right:.1f}" for seconds, right in runs]
            print(f"| {name} | `{method}` |", " | ".join(cells), "|", flush=True)
