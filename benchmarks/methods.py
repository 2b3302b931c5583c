"""The named methods beside `supervised`, through `semisup.compare`: test error with few labels in a given time.

    python benchmarks/methods.py DATA TABLE -o FOLDER [--fashion FOLDER] [--methods NAME ...]

First each method's steps for the table's time are planned, as `--time` would plan them, which needs an idle machine.
Then `compare` runs that many steps, which does not. Both are kept in FOLDER, so it can be interrupted and restarted.
"""

import argparse
import json
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
from data_sets import hide_labels, idx_images, named, table

import semisup
from semisup.cli.allocator import keep_freed_memory


@dataclass
class Table:
    per_class: int
    seconds: int
    methods: str
    three_draws: list = field(default_factory=list)


TABLES = {
    "mnist": Table(
        10,
        120,
        "fixmatch uda remixmatch flexmatch freematch softmatch adamatch dash comatch simmatch defixmatch mixmatch ict "
        "dividemix ladder pi-model temporal-ensembling vat dual-student swa fast-swa vadd wcp deep-co-training tri-net "
        "entmin pseudo-label s4l-rotation s4l-exemplar enaet simclrv2 deep-label-propagation",
        ["fixmatch", "uda", "remixmatch"],
    ),
    "fashion": Table(25, 60, "fixmatch uda remixmatch freematch vat"),
    "letter": Table(5, 60, "mixmatch remixmatch adamatch vime scarf"),
    "ag-news": Table(10, 60, "fixmatch uda remixmatch freematch vat"),
    "wrong-labels": Table(100, 60, "dividemix mixmatch"),
}


def load(name, arguments):
    """The training inputs and labels, and the test set."""
    if name == "letter":
        X, y = named(arguments.data, "letter")
        return X[:16_000], y[:16_000], (X[16_000:], y[16_000:])
    if name == "ag-news":
        return *table(arguments.data, "ag_news/train.csv"), named(arguments.data, "AG News")
    folder = arguments.fashion if name == "fashion" else arguments.data / "mnist"
    (X, y), test = idx_images(folder, "train"), idx_images(folder, "t10k")
    if name == "wrong-labels":  # 40% become one of the other nine digits
        rng = np.random.default_rng(0)
        y = np.where(rng.random(len(y)) < 0.4, (y + rng.integers(1, 10, len(y))) % 10, y)
    return X, y, test


def planned_steps(method, X, y, test, seconds):
    from semisup.engine.run import Run

    def stop(run, _):
        raise StopIteration(run.plan.steps)

    with mock.patch("semisup.estimators.fitting.Run", type("Planned", (Run,), {"execute": stop})):
        try:
            semisup.Classifier(method, time_budget=seconds, random_state=0).fit(X, y, test=test)
        except StopIteration as stopped:
            return stopped.value


def plans(folder, methods, X, y, test, seconds):
    """Each method's steps for the time, kept in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "steps.json"
    steps = json.loads(path.read_text()) if path.exists() else {}
    if missing := [method for method in ["supervised", *methods] if method not in steps]:
        semisup.Classifier("supervised", steps=1).fit(X, y, test=test)  # the warm-up of `compare`
        for method in missing:
            steps[method] = planned_steps(method, X, y, test, seconds)
            path.write_text(json.dumps(steps, indent=1))
    return steps


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--fashion", type=Path, help="the folder with Fashion-MNIST's idx files")
    parser.add_argument("--methods", nargs="+", help="only these of the table's")
    parser.add_argument("--plan-only", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()  # as the command line does
    spec, folder = TABLES[arguments.table], arguments.output / arguments.table
    methods = arguments.methods or spec.methods.split()
    X, y, test = load(arguments.table, arguments)

    steps = plans(folder, methods, X, hide_labels(y, spec.per_class, 0), test, spec.seconds)
    if arguments.plan_only:
        return

    rows = {}
    for chosen, seeds in ((methods, 1), ([method for method in methods if method in spec.three_draws], 3)):
        if chosen:
            total = spec.per_class * len(np.unique(y))
            result = semisup.compare(X, y, chosen, n_labels=total, seeds=seeds, test=test, steps=steps, output=folder)
            rows |= dict(list(result.runs.groupby("method", sort=False)))
    print("| Method | Steps | Test error | Less `supervised` | Draws |\n|---|---|---|---|---|")
    for method, runs in rows.items():
        errors = 100 * (1 - runs["accuracy"])
        gap = "" if method == "supervised" else f"{-100 * runs['difference'].mean():+.2f}"
        draws = ", ".join(f"{error:.2f}" for error in errors) if len(runs) > 1 else "one"
        print(f"| `{method}` | {steps[method]:,} | {errors.mean():.2f} | {gap} | {draws} |")


if __name__ == "__main__":
    main()
