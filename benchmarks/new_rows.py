"""What distillation costs: `auto`'s saved student against its teacher, which stores training rows.

python benchmarks/new_rows.py DATA [--sets NAME ...] [--seeds 0 1 2]

Each seed draws the 20% of new rows and the labels. The score is the accuracy, R² for California, and the adjusted Rand
index for clusters. `NAME, all` has a label on every training row, and `NAME, 300 rows` uses only that many.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from data_sets import hide_labels, named, subset, table
from sklearn.metrics import accuracy_score, adjusted_rand_score, r2_score

from semisup import Classifier, Clusterer, Regressor
from semisup.auto.distillation import Distiller
from semisup.base.clock import Clock

LABELS_PER_CLASS = {"CIFAR-10": 4, "flowers": 4, "AG News": 10, "letter": 5, "digits": 5, "adult": 10, "MR": 10}
VARIANTS = [
    "digits, all",
    "letter, all",
    "AG News, 300 rows",
    "California, all",
    "digits, clusters",
    "flowers, clusters",
]
IMAGE_OPTIONS = {"network": "timm/vit_small_patch14_dinov2.lvd142m", "image_size": 112}
REGRESSION_LABEL_COUNT = PAIR_COUNT = 200


def load_set(directory, name):
    if name == "California":
        return table(directory, "california_housing/california_housing.csv", "MedHouseVal")
    return named(directory, name)


def predict_with(predictor, model, X):
    """Unlike `predict`, it reads encoder features from the cache."""
    fitted = replace(model.model_, predictor=predictor)
    prepare = getattr(fitted.preparation, "prepare_cached", fitted.preparation.prepare)
    values = fitted.predict_prepared(prepare(fitted.schema.read(X), fitted.placement, Clock()), Clock()).values
    return values if values.ndim == 1 else fitted.classes.array[values.argmax(1)]


def run_trial(X, true_labels, name, variant, seed):
    """Return the teacher's and the student's scores on unlabelled rows and on new rows, and two CPU times."""
    rng = np.random.default_rng(seed)
    new, train = np.split(rng.permutation(len(true_labels)), [len(true_labels) // 5])
    train = train[:300] if variant == "300 rows" else train
    y = true_labels[train]
    options = {"random_state": seed} | (IMAGE_OPTIONS if name in ("CIFAR-10", "flowers") else {})
    arguments = {}
    if variant == "clusters":
        pairs = np.array([rng.choice(len(train), 2, replace=False) for _ in range(PAIR_COUNT)])
        is_linked = y[pairs[:, 0]] == y[pairs[:, 1]]
        arguments = {"must_link": pairs[is_linked], "cannot_link": pairs[~is_linked]}
        model, metric = Clusterer(n_clusters=len(np.unique(y)), **options), adjusted_rand_score
        y = np.full(len(y), None)
    elif name == "California":
        model, metric = Regressor(**options), r2_score
        y = y if variant == "all" else np.where(np.arange(len(y)) < REGRESSION_LABEL_COUNT, y, np.nan)
    else:
        model, metric = Classifier(**options), accuracy_score
        y = y if variant == "all" else hide_labels(y, LABELS_PER_CLASS[name], seed)
    calls, distill = [], Distiller.distill

    def record_call(distiller, teacher):
        start, student = time.process_time(), distill(distiller, teacher)
        calls.append((teacher, student, time.process_time() - start))
        return student

    start = time.process_time()
    with mock.patch.object(Distiller, "distill", record_call):
        model.fit(subset(X, train), y, **arguments)
    fit_seconds, (*predictors, distillation_seconds) = time.process_time() - start, calls[-1]  # the outermost call
    scores = [
        100 * metric(true_labels[index], predict_with(predictor, model, subset(X, index))) if len(index) else np.nan
        for index in (train[pd.isna(y)], new)
        for predictor in predictors
    ]
    return *scores, fit_seconds, distillation_seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*LABELS_PER_CLASS, "California", *VARIANTS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parsed = parser.parse_args()
    print("| Data | Unlabelled rows: teacher | Student | New rows: teacher | Student | `fit`, CPU s | Distilling |")
    print("|---" * 7 + "|")
    for title in parsed.sets:
        name, _, variant = title.partition(", ")
        inputs = load_set(parsed.data, name)
        means = np.mean([run_trial(*inputs, name, variant, seed) for seed in parsed.seeds], 0)
        print(f"| {title} |", " | ".join(f"{mean:.1f}" for mean in means), "|", flush=True)
