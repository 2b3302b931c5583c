"""The public data sets that the benchmarks read from a data folder, and the label draws."""

import gzip
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from PIL import Image
from sklearn.datasets import load_digits


def hide_labels(y, per_class, seed):
    """Keep `per_class` labels of each class, and return the labels with None for the rest."""
    y, rng = np.asarray(y), np.random.default_rng(seed)
    kept = np.concatenate([rng.choice(np.flatnonzero(y == c), per_class, replace=False) for c in np.unique(y)])
    partial = np.full(len(y), None, dtype=object)
    partial[kept] = y[kept].tolist()
    return partial


def idx_images(folder, split):
    """MNIST or Fashion-MNIST. `split` is "train" or "t10k"."""

    def read(name, offset):
        return np.frombuffer(
            gzip.decompress((Path(folder) / f"{split}-{name}.gz").read_bytes()), np.uint8, offset=offset
        )

    return read("images-idx3-ubyte", 16).reshape(-1, 28, 28), read("labels-idx1-ubyte", 8).astype(int)


def cifar10(data, sheet):
    """10,000 images. `sheet` is "test", or "train_1" to "train_5"."""
    pixels = np.asarray(Image.open(Path(data, "cifar10", f"{sheet}.webp")).convert("RGB"))
    split, _, number = sheet.partition("_")
    labels = np.loadtxt(Path(data, "cifar10", f"{split}_labels.txt"), dtype=int).reshape(-1, 10_000)
    return pixels.reshape(100, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3), labels[int(number or 1) - 1]


def flowers(data):
    paths = sorted(Path(data, "flowers").glob("*/*.jpg"))
    return paths, np.array([path.parent.name for path in paths])


def table(data, name, label="label"):
    frame = pd.read_csv(Path(data, name))
    return frame.drop(columns=label), frame[label].to_numpy()


def named(data, name):
    """The inputs and true labels of one of `auto`'s benchmark sets. `NAME 10:1` cuts it to that class ratio."""
    if name.endswith(" 10:1"):
        X, truth = named(data, name.removesuffix(" 10:1"))
        rng, (classes, counts) = np.random.default_rng(0), np.unique(truth, return_counts=True)
        sizes = (counts.min() * np.geomspace(1, 0.1, len(classes))).astype(int)
        kept = [
            rng.choice(np.flatnonzero(truth == c), n, replace=False)
            for c, n in zip(rng.permutation(classes), sizes, strict=True)
        ]
        return subset(X, kept := np.sort(np.concatenate(kept))), truth[kept]
    return {
        "CIFAR-10": lambda: cifar10(data, "test"),
        "flowers": lambda: flowers(data),
        "AG News": lambda: table(data, "ag_news/test.csv"),
        "letter": lambda: table(data, "letter/letter.csv", "letter"),
        "digits": lambda: load_digits(return_X_y=True),
        "MNIST": lambda: idx_images(Path(data, "mnist"), "train"),
        "adult": lambda: table(data, "adult/test.csv", "income"),
        "MR": lambda: table(data, "mr/mr.csv"),
        "IMDB": lambda: table(data, "imdb/test.csv"),
    }[name]()


def subset(X, rows):
    return [X[row] for row in rows] if isinstance(X, list) else X.take(rows, axis=0)


def planetoid(data, name):
    """Cora, Citeseer or Pubmed: sparse features, labels, edges, and the standard training, validation and test nodes.

    The files are pickles, so use only a copy that you trust.
    """

    def read(part):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return pickle.loads(Path(data, "planetoid", f"ind.{name}.{part}").read_bytes(), encoding="latin1")

    test = np.loadtxt(Path(data, "planetoid", f"ind.{name}.test.index"), dtype=int)
    stored, classes = scipy.sparse.vstack([read("allx"), read("tx")]).tocoo(), np.vstack([read("ally"), read("ty")])
    nodes, count = np.concatenate([np.arange(len(classes) - len(test)), test]), test.max() + 1
    X = scipy.sparse.csr_array((stored.data, (nodes[stored.row], stored.col)), (count, stored.shape[1]), np.float32)
    truth = np.full(count, -1)  # 15 of Citeseer's nodes have no row
    truth[nodes] = classes.argmax(1)
    edges = np.array([(node, other) for node, others in read("graph").items() for other in others])
    train = len(read("y"))
    return X, truth, edges, (np.arange(train), np.arange(train, train + 500), test)


def planted_partition(nodes, edges, classes=10, within=0.7, signal=1.5, columns=32, seed=0):
    """Features, labels and edges, of which the share `within` join nodes of one class and the rest differing ones."""
    rng, truth = np.random.default_rng(seed), np.arange(nodes) % classes
    X = rng.standard_normal((nodes, columns), dtype=np.float32) + signal * np.eye(classes, columns, dtype="f")[truth]
    sources, apart = rng.integers(nodes, size=edges), rng.integers(1, classes, edges) * (rng.random(edges) > within)
    targets = rng.integers(nodes // classes, size=edges) * classes + (truth[sources] + apart) % classes
    order = rng.permutation(nodes)
    return X[order.argsort()], truth[order.argsort()], order[np.stack([sources, targets], 1)]
