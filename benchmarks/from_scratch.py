"""`small-cnn` from scratch on CIFAR-10's 50,000 training images, in a given time, scored on its test set.

python benchmarks/from_scratch.py DATA [--methods auto supervised] [--per-class 400] [--seconds 900] [--seed 0]
"""

import argparse

import numpy as np
from data_sets import cifar10, hide_labels

from semisup.cli.allocator import keep_freed_memory


def print_runs(data, methods, per_class, seconds, device="auto", seed=0):
    keep_freed_memory()  # as the command line does
    from semisup import Classifier
    from semisup.estimators.catalogue import METHODS

    X, truth = map(np.concatenate, zip(*(cifar10(data, f"train_{sheet}") for sheet in range(1, 6)), strict=True))
    y, test = hide_labels(truth, per_class, seed), cifar10(data, "test")
    print("| Method | Labels | Seconds | Steps | Test accuracy | Its own estimate |\n|---|---|---|---|---|---|")
    for name in methods:
        method = name if name == "auto" else METHODS[name](flip=True)  # auto finds out for itself
        options = {"network": "small-cnn", "class_prior": "uniform", "device": device, "random_state": seed}
        model = Classifier(method, time_budget=seconds, **options).fit(X, y)
        training, estimate = model.training_, model.training_["findings"].get("estimate")
        cells = [f"{10 * per_class:,}", f"{training['seconds']:.0f}", f"{training['steps']:,}"]
        cells += [f"{100 * model.score(*test):.1f}", f"{100 * estimate['accuracy']:.1f}" if estimate else ""]
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--methods", nargs="+", default=["auto", "supervised"])
    parser.add_argument("--per-class", type=int, default=400)
    parser.add_argument("--seconds", type=int, default=900)
    parser.add_argument("--seed", type=int, default=0)
    print_runs(**vars(parser.parse_args()))
