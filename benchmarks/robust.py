"""Data that breaks the usual assumptions: each remedy beside the labels alone and plain FixMatch.

    python benchmarks/robust.py DATA PART -o FOLDER [--fashion FOLDER] [--methods NAME ...] [--seeds 0 1 2]

`uneven` and `foreign-digits` plan each method's steps for 60 s, which needs an idle machine, and then run that many.
Plans and finished runs are kept in FOLDER, so a part can be interrupted and restarted.
"""

import argparse
import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
from data_sets import hide_labels, idx_images, named, subset
from methods import plans
from sklearn.metrics import roc_auc_score

from semisup import Classifier
from semisup.base.clock import Clock
from semisup.cli.allocator import keep_freed_memory
from semisup.estimators.catalogue import METHODS

SECONDS = 60
VARIANTS = {
    "fixmatch, adjusted": METHODS["fixmatch"](logit_adjustment=1.0),
}
# What `auto` chooses on two cores without bfloat16. The named methods get the same features.
ENCODER = "timm/vit_small_patch14_dinov2.lvd142m"
FEATURES = {
    "flowers": {"network": ENCODER, "image_size": 154},
    "CIFAR-10": {"network": ENCODER, "image_size": 126},
    "AG News": {},
}


@functools.cache
def images(folder):
    return idx_images(folder, "train"), idx_images(folder, "t10k")


def long_tailed(folder, seed):
    """The classes, in random order, have 5,000 down to 100 images. A tenth of each is labelled."""
    ((X, truth), test), rng = images(folder), np.random.default_rng(seed)
    sizes = np.geomspace(5000, 100, 10).round().astype(int)
    rows = [
        rng.choice(np.flatnonzero(truth == c), n, replace=False)
        for c, n in zip(rng.permutation(10), sizes, strict=True)
    ]
    y = [np.where(np.arange(len(own)) < len(own) // 10, truth[own], -1) for own in rows]
    return X[np.concatenate(rows)], np.concatenate(y), test


def with_foreign(truth, per_class, seed):
    """Labels for six random classes, and which rows are of those."""
    known = np.isin(truth, np.random.default_rng(seed).permutation(10)[:6])
    return np.where(known, hide_labels(truth, per_class, seed), None), known


def foreign_digits_data(folder, seed):
    (X, truth), test = images(folder)
    return X, with_foreign(truth, 10, seed)[0], test


def timed(data, arguments):
    """A function that fits a method for its planned steps, and the test set."""
    steps = plans(arguments.folder, [m.partition(",")[0] for m in arguments.methods], *data(0), SECONDS)

    def fit(method, seed):
        X, y, test = data(seed)
        count = steps[method.partition(",")[0]]
        return Classifier(VARIANTS.get(method, method), steps=count, random_state=seed).fit(X, y), test

    return fit


def uneven(arguments):
    """Fashion-MNIST with classes of 50 to 1."""
    fit = timed(functools.partial(long_tailed, arguments.fashion), arguments)

    def measure(method, seed):
        model, test = fit(method, seed)
        return {"Balanced accuracy": model.evaluate(*test)["balanced_accuracy"], "Steps": model.training_["steps"]}

    return measure


def foreign_digits(arguments):
    """MNIST with labels for six digits."""
    fit = timed(functools.partial(foreign_digits_data, arguments.data / "mnist"), arguments)

    def measure(method, seed):
        model, (X, truth) = fit(method, seed)
        known, table = np.isin(truth, model.classes_), model.table_of(model.predicted(X))
        accuracy = (table["prediction"] == truth)[known].mean()
        return {
            "Accuracy": accuracy,
            "AUROC": roc_auc_score(~known, table["novelty"]),
            "Steps": model.training_["steps"],
        }

    return measure


def foreign_photos(arguments):
    """CIFAR-10's test images with 4 labels for each of six classes. `alone` is `auto` given only those rows."""
    X, truth = named(arguments.data, "CIFAR-10")

    def measure(method, seed):
        y, known = with_foreign(truth, 4, seed)
        hidden, options = pd.isna(y), FEATURES["CIFAR-10"] | {"random_state": seed}
        if method == "alone":
            model = Classifier(**options).fit(subset(X, np.flatnonzero(~hidden)), y[~hidden]).model_
            rows = model.preparation.prepare_cached(model.schema.read(X), model.placement, Clock())
            probabilities, novelty = model.predict_prepared(rows, Clock())
            guess = model.classes.given(probabilities.argmax(1))
        else:
            model = Classifier(method, **options).fit(X, y)
            guess, novelty = model.transduction_, model.novelty_
        accuracy = (guess == truth)[known & hidden].mean()
        return {"Accuracy": accuracy, "AUROC": roc_auc_score(~known[hidden], novelty[hidden])}

    return measure


def wrong_labels(name, arguments):
    """20 labels per class, of which a fifth become one of the other classes."""
    X, truth = named(arguments.data, name)
    classes, truth = np.unique(truth, return_inverse=True)

    def measure(method, seed):
        clean, rng = hide_labels(truth, 20, seed), np.random.default_rng(seed)
        y, hidden = clean.copy(), pd.isna(clean)
        wrong = rng.choice(np.flatnonzero(~hidden), (~hidden).sum() // 5, replace=False)
        y[wrong] = (truth[wrong] + rng.integers(1, len(classes), len(wrong))) % len(classes)
        before, after = (Classifier(method, **FEATURES[name], random_state=seed).fit(X, own) for own in (clean, y))
        found = {
            key: (m.transduction_ == truth)[hidden].mean()
            for key, m in (("Accuracy", after), ("With right labels", before))
        }
        listed = [entry["row"] for entry in after.training_["findings"]["doubtful_labels"]]
        hits = np.isin(listed, wrong).sum()
        return found | {"Wrong ones listed": hits / len(wrong), "Of the list, wrong": hits / max(1, len(listed))}

    return measure


def knowledge(arguments):
    """Letter with 5 labels per class. Each row may be told of 13 of the 25 classes that it does not have."""
    X, truth = named(arguments.data, "letter")
    classes = np.unique(truth)

    def measure(method, seed):
        y, rng, (name, _, told) = (
            hide_labels(truth[:16_000], 5, seed),
            np.random.default_rng(seed),
            method.partition(", "),
        )
        excluded = [rng.choice(classes[classes != label], 13, replace=False) for label in truth[:16_000]]
        model = Classifier(name, class_prior="uniform" if told == "shares" else None, random_state=seed)
        model.fit(X[:16_000], y, excluded=excluded if told == "excluded" else None)
        return {"Accuracy on new rows": model.score(X[16_000:], truth[16_000:])}

    return measure


PARTS = {
    "uneven": (uneven, ["darp", "crest", "abc", *VARIANTS]),
    "wrong-flowers": (functools.partial(wrong_labels, "flowers"), ["bootstrapping", "auto"]),
    "wrong-news": (functools.partial(wrong_labels, "AG News"), ["bootstrapping", "auto"]),
    "foreign-photos": (foreign_photos, ["alone", "auto"]),
    "foreign-digits": (foreign_digits, ["ds3l", "openmatch", "example-weights"]),
    "knowledge": (knowledge, ["semantic-loss", "semantic-loss, shares", "semantic-loss, excluded"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--fashion", type=Path, help="the folder with Fashion-MNIST's idx files")
    parser.add_argument("--methods", nargs="+", help="only these")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--plan-only", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()  # as the command line does
    part, remedies = PARTS[arguments.part]
    arguments.methods = arguments.methods or ["supervised", "fixmatch", *remedies]
    arguments.folder = arguments.output / arguments.part
    arguments.folder.mkdir(parents=True, exist_ok=True)
    measure = part(arguments)
    for number, method in enumerate([] if arguments.plan_only else arguments.methods):
        paths = {seed: arguments.folder / f"{method} {seed}.json" for seed in arguments.seeds}
        for seed, path in paths.items():
            if not path.exists():
                path.write_text(json.dumps(measure(method, seed)))
        runs = pd.DataFrame([json.loads(path.read_text()) for path in paths.values()])
        if not number:
            print("| Method |", " | ".join([runs.columns[0], "Draws", *runs.columns[1:]]), "|")
        cells = [f"{mean:,.0f}" if name == "Steps" else f"{100 * mean:.1f}" for name, mean in runs.mean().items()]
        draws = ", ".join(f"{100 * value:.1f}" for value in runs.iloc[:, 0])
        print(f"| `{method}` |", " | ".join([cells[0], draws, *cells[1:]]), "|", flush=True)


if __name__ == "__main__":
    main()
