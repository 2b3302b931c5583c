"""How often the 90% interval of a default fit holds the true accuracy.

    python benchmarks/interval_coverage.py DATA [--results FILE] [--conditions NAME ...] [--seeds 100] [--table-only]

Each fit draws its own rows and labels. The true accuracy is that of `transduction_` on the unlabelled rows. Under label
noise it is measured against labels with the same noise, since held-out labels can estimate nothing else.
Each result is appended to FILE, and a second run skips the fits that are already there.
"""

import argparse
import functools
import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from data_sets import hide_labels, named, subset
from scipy.stats import binomtest

from semisup import Classifier

load_data_set = functools.cache(named)
# Every other setting is the default. This size spares the encoder three quarters of its time.
PHOTO_SETTINGS = {"network": "timm/vit_small_patch14_dinov2.lvd142m", "image_size": 112}


@dataclass
class Condition:
    data_set: str
    row_count: int = 1000
    labels_per_class: int | None = None
    random_label_count: int | None = None
    minority_fraction: float | None = None
    pass_class_prior: bool = False
    copy_count: int = 1
    noise_rate: float = 0.0
    suggestions_per_round: int = 0


CONDITIONS = {
    "digits, 5 a class": Condition("digits", labels_per_class=5),
    "letter, 5 a class": Condition("letter", labels_per_class=5),
    "adult 5%, 200 random": Condition("adult", 2000, random_label_count=200, minority_fraction=0.05),
    "adult 24%, 100 random": Condition("adult", random_label_count=100),
    "adult 5%, 20 a class": Condition("adult", 1500, labels_per_class=20, minority_fraction=0.05),
    "adult 5%, 20 a class, prior": Condition(
        "adult", 1500, labels_per_class=20, minority_fraction=0.05, pass_class_prior=True
    ),
    "adult, 60 random, 3 copies": Condition("adult", 500, random_label_count=60, copy_count=3),
    "MR, 20 a class": Condition("MR", labels_per_class=20),
    "AG News, 10 a class": Condition("AG News", labels_per_class=10),
    "AG News, 80 random, 20% noise": Condition("AG News", random_label_count=80, noise_rate=0.2),
    "AG News, 10 a class, 2 x 20 suggested": Condition("AG News", labels_per_class=10, suggestions_per_round=20),
    "flowers 10:1, 8 a class": Condition("flowers 10:1", labels_per_class=8),
}


def sample_rows(true_labels, condition, rng):
    if condition.minority_fraction is None:
        return rng.permutation(len(true_labels))[: condition.row_count]
    is_minority = true_labels == pd.Series(true_labels).value_counts().idxmin()
    minority_count = round(condition.minority_fraction * condition.row_count)
    minority = rng.choice(np.flatnonzero(is_minority), minority_count, replace=False)
    majority = rng.choice(np.flatnonzero(~is_minority), condition.row_count - minority_count, replace=False)
    return rng.permutation(np.concatenate([minority, majority]))


def sample_problem(data_directory, condition, seed):
    """Return `X`, the partial labels, and the label of every row."""
    (X, labels), rng = load_data_set(data_directory, condition.data_set), np.random.default_rng(seed)
    indices = sample_rows(labels, condition, rng)
    X, labels = subset(X, indices), labels[indices]
    classes, encoded = np.unique(labels, return_inverse=True)
    offsets = rng.integers(1, len(classes), len(labels)) * (rng.random(len(labels)) < condition.noise_rate)
    labels = classes[(encoded + offsets) % len(classes)]
    if condition.labels_per_class:
        y = hide_labels(labels, condition.labels_per_class, seed)
    else:
        y = np.where(rng.permutation(len(labels)) < condition.random_label_count, labels.astype(object), None)
    if condition.copy_count > 1:
        indices = rng.permutation(np.arange(len(y)).repeat(condition.copy_count))
        X, y, labels = subset(X, indices), y[indices], labels[indices]
        X = X.assign(reference=[f"ref-{value:x}" for value in rng.integers(2**60, size=len(y))])
    return X, y, labels


def fit_condition(data_directory, condition, seed):
    """Return the fitted model, the label of every row, and the mask of the unlabelled rows."""
    X, y, labels = sample_problem(data_directory, condition, seed)
    prior = pd.Series(labels[pd.isna(y)]).value_counts(normalize=True) if condition.pass_class_prior else None
    settings = {} if isinstance(X, pd.DataFrame) or np.ndim(X) == 2 else PHOTO_SETTINGS
    model, suggested = Classifier(class_prior=prior, random_state=seed, verbose=False, **settings).fit(X, y), []
    for _ in range(2 if condition.suggestions_per_round else 0):
        suggested += model.suggest(condition.suggestions_per_round).tolist()
        y[suggested] = labels[suggested].tolist()
        model.fit(X, y, suggested_indices=suggested)
    return model, labels, pd.isna(y)


def measure_fit(data_directory, name, seed):
    model, labels, unlabeled = fit_condition(data_directory, CONDITIONS[name], seed)
    estimate = model.training_["findings"]["estimate"]
    return {
        "condition": name,
        "seed": seed,
        "true_accuracy": (model.transduction_ == labels)[unlabeled].mean(),
        "accuracy": estimate["accuracy"],
        "low": estimate["interval"][0],
        "high": estimate["interval"][1],
        # Copies and suggested rows are no further evidence, so Wilson's interval does not count them either.
        "label_count": estimate["labels"] // CONDITIONS[name].copy_count,
    }


def compute_wilson_width(accuracy, label_count):
    low, high = binomtest(round(accuracy * label_count), label_count).proportion_ci(0.9, "wilson")
    return high - low


def print_table(results):
    results = results.assign(
        covered=results["true_accuracy"].between(results["low"], results["high"]),
        error=results["accuracy"] - results["true_accuracy"],
        width=results["high"] - results["low"],
        wilson_width=list(map(compute_wilson_width, results["accuracy"], results["label_count"])),
    )
    print("| Condition | Fits | True accuracy | Coverage | Mean error | Median width | Over Wilson's |")
    print("|---" * 7 + "|")
    for name, fits in [*results.groupby("condition", sort=False), ("All", results)]:
        error = f"{100 * fits['error'].mean():+.1f} ± {100 * fits['error'].sem():.1f}"
        print(
            f"| {name} | {len(fits)} | {100 * fits['true_accuracy'].mean():.1f} | {fits['covered'].mean():.0%} "
            f"| {error} | {100 * fits['width'].median():.1f} "
            f"| {(fits['width'] / fits['wilson_width']).median():.2f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--results", type=Path, default=Path("coverage.jsonl"))
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS), metavar="NAME")
    parser.add_argument("--seeds", type=int, default=100, help="the number of seeds, from 0")
    parser.add_argument("--table-only", action="store_true", help="print the table of FILE and fit nothing")
    arguments = parser.parse_args()
    results = list(map(json.loads, arguments.results.read_text().splitlines())) if arguments.results.exists() else []
    finished = {(result["condition"], result["seed"]) for result in results}
    warnings.simplefilter("ignore", UserWarning)
    for seed in range(0 if arguments.table_only else arguments.seeds):
        for name in arguments.conditions:
            if (name, seed) not in finished:
                results.append(measure_fit(arguments.data, name, seed))
                with arguments.results.open("a") as file:
                    print(json.dumps(results[-1]), file=file)
    print_table(pd.DataFrame(results))


if __name__ == "__main__":
    main()
