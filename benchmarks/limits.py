"""Peak memory with many classes, and the growth of `predict`'s CPU time with the number of table rows.

python benchmarks/limits.py classes [CLASS_COUNT ...]  # `semisup fit` with two rows per class
python benchmarks/limits.py predict [ROW_COUNT ...]    # one fitted model per table
"""

import sys
import tempfile
import time
from pathlib import Path

import made_up
import numpy as np
import pandas as pd
from data_sets import hide_labels
from processes import run_semisup

TRAINING_ROW_COUNT = 10_000


def measure_class_memory(class_counts):
    print("| Classes | Rows | Labelled | Peak RSS | Accuracy on new rows |\n|---|---|---|---|---|")
    for class_count in class_counts or (500, 5000):
        rng, row_count = np.random.default_rng(0), 2 * class_count
        centers, classes = rng.normal(size=(class_count, 16)), np.arange(row_count) % class_count
        train, test = (
            pd.DataFrame(centers[classes] + 0.2 * rng.normal(size=(row_count, 16))).add_prefix("x") for _ in range(2)
        )
        labels = pd.Series(classes).map("class {}".format)
        for label_count in (row_count, class_count):
            with tempfile.TemporaryDirectory() as name:
                train_path, test_path, model = (Path(name, part) for part in ("train.csv", "test.csv", "model"))
                train.assign(label=labels[:label_count]).to_csv(train_path, index=False)
                test.to_csv(test_path, index=False)
                peak = run_semisup("fit", train_path, "-o", model, "--seed=0").gigabytes
                run_semisup("predict", model, test_path, "-o", output_path := Path(name, "predictions.csv"))
                accuracy = (pd.read_csv(output_path)["prediction"] == labels).mean()
            print(f"| {class_count:,} | {row_count:,} | {label_count:,} | {peak:.2f} GB | {accuracy:.1%} |", flush=True)


def measure_predict_time(row_counts):
    from semisup import Classifier

    row_counts = row_counts or (1000, 10_000, 100_000, 1_000_000)
    print("| Table | Labels |", " | ".join(f"{count:,} rows" for count in row_counts), "| Largest ratio |")
    print("|---" * (3 + len(row_counts)) + "|")
    for generate in (made_up.numbers, made_up.mixed_table):
        X, true_labels = generate(max(*row_counts, TRAINING_ROW_COUNT))
        all_labels = true_labels[:TRAINING_ROW_COUNT]
        for name, y in (("20 per class", hide_labels(all_labels, 20, 0)), ("all", all_labels)):
            model = Classifier(random_state=0).fit(X[:TRAINING_ROW_COUNT], y)
            seconds = [
                min(time_predict(model, X[:count]) for _ in range(1 + 2 * (count < 50_000))) for count in row_counts
            ]
            ratio = max(np.divide(seconds[1:], seconds[:-1]))
            cells = " | ".join(f"{value:.2f} s" for value in seconds)
            print(f"| {generate.__name__} | {name} | {cells} | {ratio:.1f} |", flush=True)


def time_predict(model, X):
    start = time.process_time()
    model.predict(X)
    return time.process_time() - start


if __name__ == "__main__":
    {"classes": measure_class_memory, "predict": measure_predict_time}[sys.argv[1]]([*map(int, sys.argv[2:])])
