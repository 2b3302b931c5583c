"""Regression and clustering, with default settings.

python benchmarks/tasks.py DATA regress|cluster [--methods NAME ...] [--seeds 0 1 2]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from auto import features
from data_sets import hide_labels, named, table
from robust import FEATURES
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, r2_score

from semisup import Clusterer, Regressor
from semisup.estimators.catalogue import METHODS

LABELS = PAIRS = 200


def row(name, draws, *others):
    cells = [f"{np.mean(draws):.3f}", ", ".join(f"{draw:.3f}" for draw in draws), *others]
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


def regress(data, methods, seeds):
    """California housing with random labels, scored on the other rows. `alone` is `auto` without those."""
    X, truth = table(data, "california_housing/california_housing.csv", "MedHouseVal")
    print("| Method | R² | Draws | In the 90% interval | Its mean width | `fit` |")
    for method in ["alone", *methods]:
        found = []
        for seed in seeds:
            labeled = np.isin(
                np.arange(len(truth)), np.random.default_rng(seed).choice(len(truth), LABELS, replace=False)
            )
            rows, began = labeled if method == "alone" else slice(None), time.perf_counter()
            model = Regressor("auto" if method == "alone" else method, random_state=seed)
            model.fit(X[rows], np.where(labeled, truth, np.nan)[rows])
            seconds, hidden = time.perf_counter() - began, truth[~labeled]
            guess, lower, upper = model.table_of(model.predicted(X[~labeled])).to_numpy().T
            found.append(
                [
                    r2_score(hidden, guess),
                    np.mean((lower <= hidden) & (hidden <= upper)),
                    np.mean(upper - lower),
                    seconds,
                ]
            )
        r2, covered, widths, seconds = np.array(found).T
        row(
            f"`{method}`",
            r2,
            ", ".join(f"{share:.1%}" for share in covered),
            f"{widths.mean():.2f}",
            f"{seconds.mean():.1f} s",
        )


def cluster(data, methods, seeds):
    """Random pairs of distinct rows. `seeded-kmeans` gets 2 labels per class instead."""
    print("| Data and method | Adjusted Rand index | Draws | Broken pairs | `fit` |")
    for name in ("digits", "flowers"):
        X, truth = named(data, name)
        count, options = len(np.unique(truth)), FEATURES.get(name, {})
        points = features(Clusterer("seeded-kmeans", n_clusters=count, **options).fit(X), X)
        plain = [KMeans(count, n_init=10, random_state=seed).fit_predict(points) for seed in seeds]
        row(f"{name}, scikit-learn's k-means", [adjusted_rand_score(truth, labels) for labels in plain], "", "")
        for method in ["auto, no pairs", *methods]:
            found = []
            for seed in seeds:
                rng = np.random.default_rng(seed)
                pairs = np.array([rng.choice(len(truth), 2, replace=False) for _ in range(PAIRS)])
                alike = truth[pairs[:, 0]] == truth[pairs[:, 1]]
                given = {"auto, no pairs": {}, "seeded-kmeans": {"y": hide_labels(truth, 2, seed)}}.get(
                    method, {"must_link": pairs[alike], "cannot_link": pairs[~alike]}
                )
                model = Clusterer(method.partition(",")[0], n_clusters=count, random_state=seed, **options).fit(
                    X, **given
                )
                broken = ((model.labels_[pairs[:, 0]] == model.labels_[pairs[:, 1]]) != alike).sum()
                found.append([adjusted_rand_score(truth, model.labels_), broken, model.training_["seconds"]])
            scores, broken, seconds = np.array(found).T
            row(f"{name}, `{method}`", scores, f"{broken.mean():.1f}", f"{seconds.mean():.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=["regress", "cluster"])
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    chosen = arguments.methods or [name for name, method in METHODS.items() if arguments.task in method.tasks]
    {"regress": regress, "cluster": cluster}[arguments.task](arguments.data, chosen, arguments.seeds)
