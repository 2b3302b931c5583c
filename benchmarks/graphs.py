"""Graph methods: accuracy on the citation graphs, links, neighbours that differ, and a million nodes.

    python benchmarks/graphs.py DATA accuracy|links|differing|large [METHOD ...]

`accuracy` uses the standard splits, in which 500 validation labels choose the state. Settings that are not defaults
are a paper's for that graph, and are printed.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from data_sets import hide_labels, planetoid, planted_partition
from processes import run_python
from sklearn.metrics import roc_auc_score

from semisup import Classifier
from semisup.data.edges import read_edges

GRAPHS = ["cora", "citeseer", "pubmed"]
# Seeds, and how many of the graphs.
RUNS = {
    **dict.fromkeys(["gcn", "appnp", "label-propagation"], (10, 3)),
    **dict.fromkeys(["auto", "auto, no validation", "supervised", "gat", "graphsage", "deepwalk"], (3, 3)),
    **dict.fromkeys(["label-spreading", "poisson"], (1, 3)),
    **dict.fromkeys(["gnn", "ggnn", "correct-and-smooth", "grand", "gcnii"], (3, 1)),
    **dict.fromkeys(["node2vec", "line", "sdne", "dngr", "gae", "vgae"], (3, 1)),
}
SETTINGS = {
    ("gat", "pubmed"): {"method__output_heads": 8, "method__weight_decay": 1e-3, "method__learning_rate": 0.01},
    ("gcnii", "cora"): {"method__layers": 64, "steps": 1500},
}
LARGE = """
import sys, time, numpy as np, semisup
sys.path.insert(0, {folder!r})
from data_sets import planted_partition
X, truth, edges = planted_partition(1_000_000, 10_000_000)
y, began = np.where(np.arange(len(X)) < 1000, truth, -1), time.perf_counter()
model = semisup.Classifier({method!r}, random_state=0).fit(X, y, edges=edges)
print(f"{{100 * (model.transduction_ == truth)[1000:].mean():.1f}} | {{time.perf_counter() - began:.0f}} s", end="")
"""


def accuracy(data, chosen):
    for name in chosen or RUNS:
        (seeds, count), method, cells = RUNS[name], name.partition(",")[0], []
        for graph in GRAPHS[:count]:
            X, truth, edges, (train, held, test) = planetoid(data, graph)
            y, settings = np.where(np.isin(np.arange(len(truth)), train), truth, -1), SETTINGS.get((method, graph), {})
            validation, scores = (held, truth[held]) if name == method else None, []
            for seed in range(seeds):
                model = Classifier(method, random_state=seed).set_params(**settings).fit(X, y, validation, edges=edges)
                scores.append(100 * (model.transduction_ == truth)[test].mean())
            cells.append(f"{np.mean(scores):.1f} ± {np.std(scores):.1f} {settings or ''}".strip())
        print(f"| `{name}` | {seeds} |", " | ".join(cells), "|", flush=True)


def links(data, chosen):
    """A tenth of Cora's edges is scored against as many pairs that are none. Another twentieth is left out too."""
    X, truth, edges, _ = planetoid(data, "cora")
    adjacency = read_edges(edges, len(truth))
    pairs = np.stack(scipy.sparse.triu(adjacency).nonzero(), 1)
    for method in chosen or ["gae", "vgae"]:
        scores = []
        for seed in range(10):
            rng = np.random.default_rng(seed)
            test, _, train = np.split(rng.permutation(pairs), [len(pairs) // 10, len(pairs) * 3 // 20])
            others = rng.integers(len(truth), size=(2 * len(test), 2))
            others = others[(adjacency[others[:, 0], others[:, 1]] == 0) & (others[:, 0] != others[:, 1])][: len(test)]
            model = Classifier(method, random_state=seed).fit(X, hide_labels(truth, 1, 0), edges=train)
            found = model.score_links(np.vstack([test, others]))
            scores.append(100 * roc_auc_score(np.arange(len(found)) < len(test), found))
        print(f"| `{method}` | {np.mean(scores):.1f} ± {np.std(scores):.1f} |", flush=True)


def differing(data, chosen):
    """20 labels a class. On Cora, the edges are replaced by random ones between different classes."""
    X, truth, _, _ = planetoid(data, "cora")
    pairs = np.random.default_rng(0).integers(len(truth), size=(6000, 2))
    graphs = {f"{within:.0%} within": planted_partition(3000, 12_000, 5, within) for within in (0.8, 0.5, 0.2, 0.05, 0)}
    graphs["Cora, rewired"] = X, truth, pairs[truth[pairs[:, 0]] != truth[pairs[:, 1]]]
    print("| Graph | auto | auto without the edges | gcn |")
    for name, (X, truth, edges) in graphs.items():
        scores = np.zeros(3)
        for seed in range(3):
            y = hide_labels(truth, 20, seed)
            for column, (method, own) in enumerate([("auto", edges), ("auto", None), ("gcn", edges)]):
                guesses = Classifier(method, random_state=seed).fit(X, y, edges=own).transduction_
                scores[column] += 100 * (guesses == truth)[pd.isna(y)].mean() / 3
        print(f"| {name} |", " | ".join(f"{score:.1f}" for score in scores), "|", flush=True)


def large(data, chosen):
    for method in chosen or ["supervised", "graphsage", "poisson", "gcn", "auto"]:
        result = run_python("-c", LARGE.format(folder=str(Path(__file__).parent), method=method))
        print(f"| `{method}` | {result.output} | {result.gigabytes:.1f} GB |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {part.__name__: part for part in (accuracy, links, differing, large)}[sys.argv[2]](sys.argv[1], sys.argv[3:])
