"""Large data and several processes, through the command line.

python benchmarks/scale.py table           # auto on 100,000 and a million made-up rows of 50 columns
python benchmarks/scale.py images          # 50,000 made-up image files, with less memory than they decode to
python benchmarks/scale.py processes DATA  # two processes of one thread, against one
"""

import json
import resource
import sys
import tempfile
from pathlib import Path

import made_up
import numpy as np
import pandas as pd
from data_sets import cifar10, hide_labels, idx_images
from processes import run_python, run_semisup

FILES, SIDE, CAP = 50_000, 128, 2 * 10**9


def table(scratch):
    print("| Rows | `fit` | Peak memory | Accuracy | `predict` | Peak memory |\n|---|---|---|---|---|---|")
    for rows in (100_000, 1_000_000):
        (frame, truth), path, model = made_up.numbers(rows), scratch / "table.parquet", scratch / f"model-{rows}"
        frame.assign(label=pd.array(hide_labels(truth, 20, 0), "Int64")).to_parquet(path)
        fit = run_semisup("fit", path, "-o", model, "--seed=0")
        accuracy = (pd.read_csv(model / "predictions.csv")["prediction"] == truth).mean()
        predict = run_semisup("predict", model, path, "-o", scratch / "predictions.csv")
        print(f"| {rows:,} | {cells(fit)} | {100 * accuracy:.1f} | {cells(predict)} |", flush=True)


def images(scratch):
    paths, truth = made_up.image_files(scratch / "images", FILES, SIDE)
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))  # the commands inherit it
    print(f"The files decode to {FILES * SIDE**2 * 3 / 1e9:.2f} GB, and a process may allocate {CAP / 1e9:.2f} GB.")
    options = ["--network=small-cnn", f"--image-size={SIDE}", "--method=fixmatch", "--steps=200", "--seed=0"]
    fit = run_semisup("fit", scratch / "images", "-o", scratch / "model", *options)
    predict = run_semisup("predict", scratch / "model", scratch / "images", "-o", scratch / "predictions.csv")
    found = pd.read_csv(scratch / "predictions.csv")
    wanted = {path.name: f"class {label}" for path, label in zip(paths, truth, strict=True)}
    accuracy = (found["prediction"] == [wanted[Path(path).name] for path in found.iloc[:, 0]]).mean()
    print(f"fit: {fit.seconds:.0f} s. predict: {predict.seconds:.0f} s, {len(found):,} rows, {accuracy:.1%} right.")


def processes(scratch, data):
    """Throughput is steps a second over all of `fit`, with predicting, but without start-up and reading."""
    mnist = [[part[:20_000] for part in idx_images(Path(data, "mnist"), split)] for split in ("train", "t10k")]
    photos = [cifar10(data, "train_1"), cifar10(data, "test")]
    few = [[part[:count] for part in pair] for pair, count in zip(photos, (2000, 1000), strict=True)]
    papers = ["--network=wrn-28-2", "--batch-size=64", "--set=unlabeled_ratio=7"]
    cases = {
        "MNIST, defaults": (mnist, 10, 1200, []),
        "CIFAR-10, defaults": (photos, 100, 300, []),
        "CIFAR-10, WRN-28-2 and the paper's batch": (few, 100, 20, papers),
    }
    print("| Data | Steps | One process | Two | Throughput |\n|---|---|---|---|---|")
    for name, (((X, truth), test), labels, steps, options) in cases.items():
        np.savez(scratch / "train.npz", X=X, y=[-1 if y is None else y for y in hide_labels(truth, labels, 0)])
        np.savez(scratch / "test.npz", X=test[0], y=test[1])
        fit = ["fit", scratch / "train.npz", "-o", scratch / "model", "--test", scratch / "test.npz", "--json"]
        fit += ["--method=fixmatch", f"--steps={steps}", "--seed=0", *options]
        launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node"]
        one, two = (
            json.loads(run_python(*launch, count, "-m", "semisup", *fit, OMP_NUM_THREADS="1").output)
            for count in (1, 2)
        )
        runs = " | ".join(f"{run['seconds']:.1f} s, {100 * run['test']['accuracy']:.1f}" for run in (one, two))
        print(f"| {name} | {steps:,} | {runs} | {one['seconds'] / two['seconds']:.2f}× |", flush=True)


def cells(outcome):
    return f"{outcome.seconds:.0f} s | {outcome.gigabytes:.1f} GB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"table": table, "images": images, "processes": processes}[sys.argv[1]](Path(folder), *sys.argv[2:])
