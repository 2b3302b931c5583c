"""The command line on real files with about 100 labels left, and its start-up time. The feature cache starts empty.

python benchmarks/commands.py DATA [options for fit]
"""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from data_sets import flowers, hide_labels
from processes import run_python, run_semisup


def flower_folders(data, scratch):
    """Flowers has no split, so every fifth photo is held out."""
    paths, truth = flowers(data)
    held_out = np.arange(len(paths)) % 5 == 0
    labels = iter(hide_labels(truth[~held_out], 20, 0))
    for path, label, test in zip(paths, truth, held_out, strict=True):
        folder = scratch / "test" / label if test else scratch / "train" / (next(labels) or "unlabeled")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{label}-{path.name}")
    return scratch / "train", scratch / "test", []


def table_files(folder, label, scratch):
    frame = pd.read_csv(folder / "train.csv", dtype=str, keep_default_na=False)
    frame[label] = hide_labels(frame[label], 100 // frame[label].nunique(), 0)
    frame.to_csv(scratch / "train.csv", index=False)
    return scratch / "train.csv", folder / "test.csv", ["--label", label]


def cases(data):
    return {
        "flowers": lambda scratch: flower_folders(data, scratch),
        "adult": lambda scratch: table_files(data / "adult", "income", scratch),
        "AG News": lambda scratch: table_files(data / "ag_news", "label", scratch),
    }


if __name__ == "__main__":
    for name, arguments in {
        "semisup --help": ["-m", "semisup", "--help"],
        "import semisup": ["-c", "import semisup"],
    }.items():
        print(f"{name}: {statistics.median(run_python(*arguments).seconds for _ in range(9)):.2f} s")
    print(
        "\n| Data | Rows | Test rows | `fit` | `predict` | `evaluate` | Peak memory | Accuracy | Balanced |\n"
        + "|---" * 9
        + "|"
    )
    for name, make in cases(Path(sys.argv[1])).items():
        with tempfile.TemporaryDirectory() as scratch:
            train, test, options = make(Path(scratch))
            model, cache = Path(scratch, "model"), {"SEMISUP_CACHE": scratch}
            fit = run_semisup("fit", train, "-o", model, "--seed=0", "--json", *options, *sys.argv[2:], **cache)
            predict, evaluate = run_semisup("predict", model, test), run_semisup("evaluate", model, test, "--json")
        summary, scores, runs = json.loads(fit.output), json.loads(evaluate.output), (fit, predict, evaluate)
        cells = [name, f"{summary['n_labeled'] + summary['n_unlabeled']:,}", f"{scores['n']:,}"]
        cells += [*(f"{run.seconds:.0f} s" for run in runs), f"{max(run.gigabytes for run in runs):.1f} GB"]
        print(
            "|",
            " | ".join([*cells, f"{scores['accuracy']:.1%}", f"{scores['balanced_accuracy']:.1%}"]),
            "|",
            flush=True,
        )
