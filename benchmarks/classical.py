"""The classical methods: accuracy on the rows whose labels are hidden, time and memory.

    pip install --no-deps --target LAMDA LAMDA-SSL==1.0.2
    PYTHONPATH=LAMDA python benchmarks/classical.py DATA accuracy|lamda|large

Every library has its default settings, and gets standardised columns or the same encoder's features.
"""

import signal
import sys
import time
import warnings
from importlib import import_module

import numpy as np
import pandas as pd
import scipy.sparse
from data_sets import hide_labels, named
from processes import run_python
from sklearn.base import ClassifierMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

from semisup import Classifier
from semisup.auto.representation import Representation
from semisup.base.clock import Clock
from semisup.base.placement import choose_placement
from semisup.data.schema import read_inputs
from semisup.methods import SelfTraining

METHODS = ["self-training", "co-training", "tri-training", "em-mixture", "tsvm"]
# Labels per class, and the two classes for methods that LAMDA-SSL has for two only.
SETS = {"digits": (5, (3, 8)), "letter": (5, (1, 17)), "AG News": (10, (2, 3))}
LAMDA = {"co-training": "Co_Training", "tri-training": "Tri_Training", "em-mixture": "SSGMM", "tsvm": "TSVM"}
PAIR_ROWS, PEER_SECONDS = 350, 10
LARGE = """
import numpy as np, semisup, sklearn.datasets
X, y = sklearn.datasets.make_blobs(200_000, 50, centers=10, cluster_std=12, random_state=0)
semisup.Classifier("{}").fit(X, np.where(np.arange(len(y)) < 200, y, -1))
"""


def load(data, name):
    """Our inputs, the peers' features and the class numbers."""
    X, truth = named(data, name)
    if name == "AG News":
        inputs, encoder = read_inputs(X)[1], Representation("intfloat/e5-small-v2")
        features = encoder.fit(inputs, np.arange(len(X)), choose_placement(), Clock())[1].values.numpy()
    else:
        features = X = np.asarray(X, dtype=float)
    return X, StandardScaler().fit_transform(features).astype(float), np.unique(truth, return_inverse=True)[1]


def measure(label_the_rest, truth, per_class):
    scores, began = [], time.perf_counter()
    for seed in range(3):
        y = hide_labels(truth, per_class, seed)
        y = np.where(pd.isna(y), -1, y).astype(int)
        scores.append((label_the_rest(y) == truth[y < 0]).mean())
    return f"{100 * np.mean(scores):.1f}, {(time.perf_counter() - began) / 3:.2f} s"


def ours(method, X):
    return lambda y: Classifier(method, random_state=0).fit(X, y).transduction_[y < 0]


def accuracy(data):
    table = {}
    for name, (per_class, _) in SETS.items():
        X, features, truth = load(data, name)
        peer = SelfTrainingClassifier(LogisticRegression(max_iter=300))
        runs = {"Logistic regression, labels alone": ours(SelfTraining(threshold=2), X)}
        runs["scikit-learn's self-training"] = lambda y, F=features, peer=peer: peer.fit(F, y).predict(F[y < 0])
        runs |= {f"`{method}`": ours(method, X) for method in METHODS}
        table[name] = {label: measure(run, truth, per_class) for label, run in runs.items()}
    counts = scipy.sparse.csr_array(CountVectorizer(max_features=10_000).fit_transform(X["text"]))
    runs = {
        "Naive Bayes, labels alone": lambda y: MultinomialNB().fit(counts[y >= 0], y[y >= 0]).predict(counts[y < 0])
    }
    runs["scikit-learn's self-training"] = lambda y: peer.fit(counts, y).predict(counts[y < 0])
    runs |= {f"`{method}`": ours(method, counts) for method in METHODS}
    table["AG News, word counts"] = {label: measure(run, truth, per_class) for label, run in runs.items()}
    print("| Method |", " | ".join(table), "|")
    for label, row in pd.DataFrame(table).fillna("").iterrows():
        print(f"| {label} |", " | ".join(row), "|")


def lamda(data):
    def give_up(*_):
        raise TimeoutError

    def theirs(y):
        model = getattr(import_module(f"LAMDA_SSL.Algorithm.Classification.{peer}"), peer)()
        np.random.seed(0)
        signal.alarm(PEER_SECONDS)
        guesses = model.fit(features[y >= 0], y[y >= 0], features[y < 0]).predict(features[y < 0])
        signal.alarm(0)
        return guesses

    # It was written for older versions of these.
    np.float, ClassifierMixin._estimator_type = float, "classifier"
    signal.signal(signal.SIGALRM, give_up)
    print("| Data | Method | semisup | LAMDA-SSL |")
    for name, (per_class, pair) in SETS.items():
        X, features, truth = load(data, name)
        rows = np.flatnonzero(np.isin(truth, pair))[:PAIR_ROWS]
        X, features, truth = X.take(rows, axis=0), features[rows], (truth[rows] == pair[1]).astype(int)
        for method, peer in LAMDA.items():
            import_module(f"LAMDA_SSL.Algorithm.Classification.{peer}")
            try:
                cell = measure(theirs, truth, per_class)
            except TimeoutError:
                cell = f"over {PEER_SECONDS} s"
            print(f"| {name} | `{method}` | {measure(ours(method, X), truth, per_class)} | {cell} |", flush=True)


def large(data):
    for method in METHODS:
        result = run_python("-c", LARGE.format(method))
        print(f"| `{method}` | {result.seconds:.0f} s | {result.gigabytes:.1f} GB |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Classifier("tsvm").fit(np.eye(4), [0, 1, -1, -1])  # imports and first calls are nobody's time
    {"accuracy": accuracy, "lamda": lamda, "large": large}[sys.argv[2]](sys.argv[1])
