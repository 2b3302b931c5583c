"""The graph methods beside scikit-learn's, and on 100,000 rows.

python benchmarks/propagation.py DATA [METHOD ...]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from data_sets import hide_labels, named
from processes import run_python
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelPropagation, LabelSpreading

from semisup import Classifier

# The same ten neighbours and alpha as ours, and enough iterations to converge.
PEERS = {
    "label-propagation": LabelPropagation("knn", n_neighbors=10, max_iter=10_000),
    "label-spreading": LabelSpreading("knn", n_neighbors=10, alpha=0.95, max_iter=1000),
    "poisson": None,
}
LARGE = """
import numpy as np, semisup, sklearn.datasets
X, y = sklearn.datasets.make_blobs(100_000, 15, centers=10, cluster_std=6, random_state=0)
semisup.Classifier("{}").fit(X, np.where(np.arange(len(y)) < 100, y, -1))
"""


def measure(model, X, truth):
    scores, began = [], time.perf_counter()
    for seed in range(3):
        y = hide_labels(truth, 5, seed)
        model.fit(X, np.where(pd.isna(y), -1, y).astype(int))
        scores.append((model.transduction_ == truth)[pd.isna(y)].mean())
    return f"{100 * np.mean(scores):.1f}, {(time.perf_counter() - began) / 3:.1f} s"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X, truth = named(sys.argv[1], "letter")
    X, truth = StandardScaler().fit_transform(X), np.unique(truth, return_inverse=True)[1]
    print("| Method | letter | scikit-learn on letter | 100,000 rows |")
    for name in sys.argv[2:] or PEERS:
        peer, large = PEERS[name], run_python("-c", LARGE.format(name))
        cells = measure(Classifier(name), X, truth), measure(peer, X, truth) if peer else ""
        print(f"| `{name}` | {' | '.join(cells)} | {large.seconds:.0f} s, {large.gigabytes:.1f} GB |", flush=True)
