"""The default method, with default settings.

    python benchmarks/auto.py DATA PART [--sets NAME ...] [--seeds 0 1 2]

Encoded features are cached, so set SEMISUP_CACHE to an empty folder to time a first fit.
"""

import argparse
import functools
import time
from pathlib import Path

import numpy as np
import pandas as pd
from data_sets import hide_labels, named, subset
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from semisup import Classifier
from semisup.base.clock import Clock

PER_CLASS = {"CIFAR-10": 4, "flowers": 4, "AG News": 10, "letter": 5, "digits": 5, "MNIST": 10}
SKEWED = [f"{name} 10:1" for name in PER_CLASS if name != "MNIST"]


def labels_for(name):
    return PER_CLASS.get(name.removesuffix(" 10:1").removesuffix(" noise"), 10)


def fit(X, truth, per_class, seed):
    y = hide_labels(truth, per_class, seed)
    return Classifier(random_state=seed).fit(X, y), pd.isna(y)


def row(*cells):
    print(
        "|",
        " | ".join(f"{100 * cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def calibration_cells(model, truth, hidden):
    confidence, right = model.label_distributions_.max(1)[hidden], (model.transduction_ == truth)[hidden]
    error = np.abs(np.bincount(np.minimum(15 * confidence, 14).astype(int), confidence - right)).sum() / len(right)
    return right[confidence > 0.9].mean(), (confidence > 0.9).mean(), error


def accuracy(load, name, seeds):
    """Data | Labels per class | Network | Accuracy | Draws | First fit | Later fits"""
    (X, truth), scores, seconds = load(name), [], []
    for seed in seeds:
        began = time.perf_counter()
        model, hidden = fit(X, truth, labels_for(name), seed)
        seconds.append(time.perf_counter() - began)
        scores.append((model.transduction_ == truth)[hidden].mean())
        if labels_for(name) == 10:  # which spares the slowest set a second round of fits
            print("  calibration:", *(f"{cell:.3f}" for cell in calibration_cells(model, truth, hidden)))
    network = "{network} {image_size}".format_map(model.settings_)
    draws = ", ".join(f"{100 * score:.1f}" for score in scores)
    row(name, labels_for(name), network, np.mean(scores), draws, f"{seconds[0]:.0f} s", f"{seconds[-1]:.0f} s")


def calibration(load, name, seeds):
    """Data | Right among those over 0.9 | Share over 0.9 | Calibration error (15 bins) | Its largest draw"""
    X, truth = load(name)
    cells = np.array(
        [calibration_cells(model, truth, hidden) for model, hidden in (fit(X, truth, 10, s) for s in seeds)]
    )
    row(name, *np.nanmean(cells[:, :2], 0), f"{cells[:, 2].mean():.3f}", f"{cells[:, 2].max():.3f}")


def with_noise(X, truth, per_class, seed):
    """The labelled rows and 2,000 of noise: random words, or values drawn evenly from each column's range."""
    y, rng = hide_labels(truth, per_class, seed), np.random.default_rng(0)
    labeled = np.flatnonzero(pd.notna(y))
    frame = pd.DataFrame(X)
    if frame.shape[1] == 1:
        noise = [" ".join(words) for words in rng.choice(" ".join(frame.iloc[:500, 0]).split(), (2000, 30))]
    else:
        noise = rng.uniform(frame.min(), frame.max(), (2000, frame.shape[1]))
    rows = pd.concat([frame.iloc[labeled], pd.DataFrame(noise, columns=frame.columns)])
    return rows, np.concatenate([y[labeled], [None] * 2000]), pd.isna(y)


def features(model, X):
    preparation, inputs = model.model_.preparation, model.model_.schema.read(X)
    prepare = getattr(preparation, "prepare_cached", preparation.prepare)
    return prepare(inputs, model.model_.placement, Clock()).values.flatten(1).numpy()


def safety(load, name, seeds):
    """Data | auto | Logistic regression | Extra trees | supervised | auto less the best"""
    (X, truth), scores = load(name.removesuffix(" noise")), []
    for seed in seeds:
        y = hide_labels(truth, labels_for(name), seed)
        rows, labels, hidden = with_noise(X, truth, labels_for(name), seed) if "noise" in name else (X, y, pd.isna(y))
        model = Classifier(random_state=seed).fit(rows, labels)
        same = {key: model.settings_[key] for key in ("network", "image_size", "random_state")}
        guesses, matrix = [model.predict(X) if "noise" in name else model.transduction_], features(model, X)
        for peer in (LogisticRegression(max_iter=1000), ExtraTreesClassifier(300, random_state=seed)):
            guesses.append(peer.fit(matrix[~hidden], truth[~hidden]).predict(matrix))
        guesses.append(Classifier("supervised", **same).fit(X, y).transduction_)
        scores.append([(guess == truth)[hidden].mean() for guess in guesses])
    means = np.mean(scores, 0)
    row(name, *means, f"{100 * (means[0] - means[1:].max()):+.1f}")


def verdict(load, name, seeds):
    """Data | Draws | Interval holds the truth | Median width | Says that it helped | Says that it hurt"""
    (X, truth), covered, widths, verdicts = load(name.removesuffix(" noise")), [], [], []
    for seed in seeds:
        if "noise" in name:
            model = Classifier(random_state=seed).fit(*with_noise(X, truth, labels_for(name), seed)[:2])
        else:
            model, hidden = fit(X, truth, labels_for(name), seed)
        estimate = model.training_["findings"]["estimate"]
        (low, high), verdicts = estimate["interval"], [*verdicts, estimate["verdict"]]
        if "noise" not in name:
            covered.append(low <= (model.transduction_ == truth)[hidden].mean() <= high)
            widths.append(high - low)
    coverage = [sum(covered), np.median(widths)] if covered else ["", ""]
    row(name, len(seeds), *coverage, verdicts.count("helped"), verdicts.count("hurt"))


def new_rows(load, name, seeds):
    """Data | Unlabelled rows | New rows | The new rows, had they been unlabelled | predict | Bare encoder"""
    (X, truth), scores = load(name), []
    new = np.random.default_rng(0).random(len(truth)) < 0.2
    old_X, new_X = subset(X, np.flatnonzero(~new)), subset(X, np.flatnonzero(new))
    for seed in seeds:
        y = np.full(len(truth), None)
        y[~new] = hide_labels(truth[~new], labels_for(name), seed)
        whole = Classifier(random_state=seed).fit(X, y)
        model = Classifier(**{key: whole.settings_[key] for key in ("network", "image_size", "random_state")}).fit(
            old_X, y[~new]
        )
        encoded = hasattr(model.model_.preparation, "prepare_cached")
        if encoded:  # from the cache, so that only the timing below encodes
            rows = model.model_.preparation.prepare_cached(
                model.model_.schema.read(new_X), model.model_.placement, Clock()
            )
            guess = model.classes_[model.model_.predict_prepared(rows, Clock()).values.argmax(1)]
        else:
            guess = model.predict(new_X)
        on_old = (model.transduction_ == truth[~new])[pd.isna(y[~new])].mean()
        scores.append([on_old, (guess == truth[new]).mean(), (whole.transduction_ == truth)[new].mean()])
    row(name, *np.mean(scores, 0), *(speeds(model, subset(new_X, np.arange(600))) if encoded else ["", ""]))


def speeds(model, X):
    """Rows a second through `predict`, and through the encoder alone on batches that are already decoded."""
    frozen, inputs, placement = model.model_.preparation, model.model_.schema.read(X), model.model_.placement
    batches = [batch for _, batch in frozen.input_batches(inputs, placement, Clock())]
    body, rates = frozen.placed_body(placement).requires_grad_(False), []
    model.predict(subset(X, np.arange(20)))
    for work in (lambda: model.predict(X), lambda: [body(batch) for batch in batches]):
        began = time.perf_counter()
        work()
        rates.append(f"{len(inputs) / (time.perf_counter() - began):.0f}/s")
    return rates


def suggest(load, name, seeds):
    """Data | Labels at first | Added in each of three rounds | Suggested | Random"""
    (X, truth), scores = load(name), []
    count = 2 * len(np.unique(truth))
    for seed in seeds:
        y, random = (hide_labels(truth, labels_for(name), seed) for _ in range(2))
        for _ in range(3):
            rows = Classifier(random_state=seed).fit(X, y).suggest(count)
            y[rows] = truth[rows].tolist()
        rows = np.random.default_rng(seed).choice(np.flatnonzero(pd.isna(random)), 3 * count, replace=False)
        random[rows] = truth[rows].tolist()
        hidden = pd.isna(y) & pd.isna(random)
        scores.append(
            [
                (Classifier(random_state=seed).fit(X, labels).transduction_ == truth)[hidden].mean()
                for labels in (y, random)
            ]
        )
    row(name, pd.notna(y).sum() - 3 * count, count, *np.mean(scores, 0))


NOISE = ["digits noise", "letter noise", "AG News noise"]
PARTS = {
    accuracy: list(PER_CLASS),
    calibration: [name for name in PER_CLASS if name != "MNIST"],
    safety: ["adult", "MR", "IMDB", *SKEWED, *NOISE],
    verdict: ["digits", "flowers", "AG News", "digits noise", "AG News noise"],
    new_rows: [name for name in PER_CLASS if name != "MNIST"],
    suggest: ["letter", "flowers"],
}

if __name__ == "__main__":
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int)
    arguments = parser.parse_args()
    part = parts[arguments.part]
    row(part.__doc__)
    for name in arguments.sets or PARTS[part]:
        part(functools.partial(named, arguments.data), name, arguments.seeds or range(20 if part is verdict else 3))
