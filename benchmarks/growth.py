"""Every command and estimator call, for each kind of input, on a small made-up input and one ten times as large.

    python benchmarks/growth.py [KIND ...]

A cell has the seconds for the small and the large input, and the large one's peak memory. Commands include start-up.
Networks train for a fixed number of steps, and nothing is downloaded. It needs Linux, for a call's own peak memory.
"""

import json
import re
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import made_up
import numpy as np
import pandas as pd
from data_sets import hide_labels, planted_partition
from processes import run_python, run_semisup

SMALL = {"table": 10_000, "text": 3000, "images": 1000, "graph": 10_000}
LABELS_PER_CLASS = 20


@dataclass
class Input:
    X: object
    truth: np.ndarray
    parameters: dict = field(default_factory=dict)
    links: dict = field(default_factory=dict)
    exports: bool = False

    @property
    def y(self):
        return hide_labels(self.truth, LABELS_PER_CLASS, 0)


def make(kind, rows, folder):
    if kind == "table":
        return Input(*made_up.mixed_table(rows))
    if kind == "text":
        return Input(*made_up.texts(rows), {"network": "tfidf"})
    if kind == "images":
        files = made_up.image_files(folder / "images", rows, 64, LABELS_PER_CLASS)
        return Input(*files, {"network": "small-cnn", "image_size": 32, "steps": 60}, exports=True)
    X, truth, edges = planted_partition(rows, 5 * rows, made_up.CLASSES)
    return Input(pd.DataFrame(X).add_prefix("x"), truth, links={"edges": edges})


def calls(kind, rows, folder):
    """The estimators' calls, in a process of their own."""
    import semisup

    given, found = make(kind, rows, folder), {}
    X, y, links, parameters = given.X, given.y, given.links, given.parameters | {"random_state": 0}
    classifier, regressor = semisup.Classifier(**parameters), semisup.Regressor(**parameters)
    clusterer = semisup.Clusterer(random_state=0, **given.parameters if kind == "text" else {"network": "raw"})
    work = {
        "Classifier.fit": lambda: classifier.fit(X, y, **links),
        "predict": lambda: classifier.predict(X, **links),
        "predict_proba": lambda: classifier.predict_proba(X, **links),
        "novelty": lambda: classifier.novelty(X, **links),
        "score": lambda: classifier.score(X, given.truth, **links),
        "suggest": lambda: classifier.suggest(20),
        "save": lambda: classifier.save(folder / "saved"),
        "load": lambda: semisup.load(folder / "saved"),
        "export": given.exports and (lambda: classifier.export(folder / "saved.onnx")),
        "Regressor.fit": lambda: regressor.fit(X, np.array(y, float) + np.sin(np.arange(rows)) / 4, **links),
        "predict_interval": lambda: regressor.predict_interval(X, **links),
        "Clusterer.fit": not links and (lambda: clusterer.fit(X, y)),
        "Clusterer.predict": not links and (lambda: clusterer.predict(X)),
    }
    for name, call in work.items():
        if call:
            Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
            began = time.perf_counter()
            call()
            peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
            found[name] = time.perf_counter() - began, peak / 2**20
    return found


def commands(kind, rows, folder):
    given = make(kind, rows, folder)
    frame = given.X if isinstance(given.X, pd.DataFrame) else pd.DataFrame({kind: [*map(str, given.X)]})
    train, test, model, edges = folder / "train.csv", folder / "test.csv", folder / "model", []
    options = [f"--{name.replace('_', '-')}={value}" for name, value in given.parameters.items()]
    if given.links:
        pd.DataFrame(given.links["edges"], columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
        frame, edges, options = frame.assign(node=range(rows)), ["--edges", folder / "edges.csv"], ["--id=node"]
    frame.assign(label=given.y).to_csv(train, index=False)
    frame.assign(label=given.truth).to_csv(test, index=False)
    rivals = ["--methods", "gcn" if edges else "fixmatch", "--n-labels=100", "--seeds=1", "--steps=60"]
    work = {
        "fit": ["fit", train, "-o", model, "--seed=0", *options, *edges],
        "predict": ["predict", model, test, "-o", folder / "predictions.csv", "--proba", *edges],
        "evaluate": ["evaluate", model, test, *edges],
        "compare": ["compare", test, "-o", folder / "comparison", *options, *rivals, *edges],
        "export": given.exports and ["export", model, "-o", folder / "model.onnx"],
    }
    return {f"semisup {name}": run_semisup(*arguments)[1:] for name, arguments in work.items() if arguments}


def main(kinds):
    table = {}
    for kind in kinds:
        both = []
        for rows in (SMALL[kind], 10 * SMALL[kind]):
            folder = Path(tempfile.mkdtemp())
            try:
                in_python = json.loads(run_python(__file__, "--calls", kind, rows, folder).output)
                both.append(commands(kind, rows, folder) | in_python)
            finally:
                shutil.rmtree(folder)
        for name, (seconds, peak) in both[1].items():
            table.setdefault(name, {})[kind] = f"{both[0][name][0]:.1f}, {seconds:.1f} s; {peak:.1f} GB"
    print("| |", " | ".join(f"{kind}, {SMALL[kind]:,}" for kind in kinds), "|\n" + "|---" * (1 + len(kinds)) + "|")
    for name, cells in table.items():
        print(f"| `{name}` |", " | ".join(cells.get(kind, "") for kind in kinds), "|")
    for command in ("methods", "demo"):
        with tempfile.TemporaryDirectory() as folder:
            outcome = run_semisup(command, *["-o", folder] * (command == "demo"))
        print(f"semisup {command}: {outcome.seconds:.1f} s, {outcome.gigabytes:.1f} GB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--calls"]:
        print(json.dumps(calls(sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))))
    else:
        main(sys.argv[1:] or list(SMALL))
