"""The GANs and VAEs on MNIST with 100 labels: their test error beside `supervised`, and their samples.

    python benchmarks/generative.py DATA table -o FOLDER [--methods NAME ...] [--seconds 180] [--plan-only]
    python benchmarks/generative.py DATA samples -o FOLDER [--methods NAME ...] [--seconds 180]

`table` plans each method's steps for the time, which needs an idle machine, and then runs them through `compare`.
`samples` fits each method for those steps, saves a grid of its images, and asks a classifier that had all labels
whether they show the class asked for. All results are kept in FOLDER, so both can be interrupted and restarted.
"""

import argparse
from pathlib import Path

import numpy as np
from data_sets import hide_labels
from methods import load, plans

import semisup
from semisup.cli.allocator import keep_freed_memory
from semisup.estimators.catalogue import METHODS
from semisup.report.samples import sample_grid

PER_CLASS = 10
SAMPLES_PER_CLASS = 500
JUDGE_STEPS = 1465
# Test error with 100 labels, after hours of training, as the papers report it.
PUBLISHED = {
    "catgan": 1.39,
    "improved-gan": 0.93,
    "good-bad-gan": 0.80,
    "triple-gan": 0.91,
    "margin-gan": 3.53,
    "m2": 11.97,
    "m1-m2": 3.33,
    "adgm": 0.96,
    "sdgm": 1.32,
}


def print_table(folder, methods, steps, X, y, test):
    result = semisup.compare(X, y, methods, n_labels=10 * PER_CLASS, seeds=1, test=test, steps=steps, output=folder)
    print("| Method | Steps | Test error | Less `supervised` | Published |\n|---|---|---|---|---|")
    for run in result.runs.itertuples():
        gap = "" if run.method == "supervised" else f"{-100 * run.difference:+.2f}"
        published = f"{PUBLISHED[run.method]:.2f}" if run.method in PUBLISHED else ""
        print(f"| `{run.method}` | {steps[run.method]:,} | {100 * (1 - run.accuracy):.2f} | {gap} | {published} |")


def kept_model(folder, method, steps, X, y):
    if not (folder / "model.json").exists():
        semisup.Classifier(method, steps=steps, random_state=0).fit(X, y).save(folder)
    return semisup.load(folder)


def print_samples(folder, methods, steps, X, y, test):
    judge = kept_model(folder / "judge", "supervised", JUDGE_STEPS, X, y)
    print(f"The judge's test error is {100 * (1 - judge.score(*test)):.2f}.\n")
    print("| Method | Steps | Test error | Samples of the class asked for | Their spread, against the data's |")
    print("|---|---|---|---|---|")
    asked = judge.classes_.repeat(SAMPLES_PER_CLASS)
    for method in methods:
        model = kept_model(folder / "models" / method, method, steps[method], X, hide_labels(y, PER_CLASS, 0))
        if (grid := sample_grid(model.model_)) is None:
            continue
        grid.save(folder / f"{method}.png")
        if model.model_.predictor.conditional:
            images = model.sample(len(asked), asked, random_state=0)
            # One image for each class would agree perfectly, so the spread is shown too.
            spread = spread_within_classes(images, asked) / spread_within_classes(*test)
            error = 100 * (1 - model.score(*test))
            print(
                f"| `{method}` | {steps[method]:,} | {error:.2f} | {judge.score(images, asked):.1%} | {spread:.0%} |",
                flush=True,
            )


def spread_within_classes(images, labels):
    return np.sqrt(np.mean([images[labels == label].var(0).sum() for label in np.unique(labels)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["table", "samples"])
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", help="only these")
    parser.add_argument("--seconds", type=int, default=180)
    parser.add_argument("--plan-only", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()  # as the command line does
    methods = arguments.methods or [name for name, method in METHODS.items() if method.family in ("gan", "vae")]
    X, y, test = load("mnist", arguments)

    folder = arguments.output / f"generative-{arguments.seconds}s"
    steps = plans(folder, methods, X, hide_labels(y, PER_CLASS, 0), test, arguments.seconds)
    if not arguments.plan_only:
        (print_table if arguments.part == "table" else print_samples)(folder, methods, steps, X, y, test)


if __name__ == "__main__":
    main()
