"""`semisup evaluate`."""

import argparse
import json
from typing import Any

import pandas as pd

from semisup.base.terminal import escape_cell
from semisup.cli.outputs import describe_scores
from semisup.cli.saved_model import model_and_data
from semisup.report.verdict import describe_baseline_failure

_MAX_CONFUSION_CLASSES, _MAX_LISTED_CLASSES = 30, 200


def run(arguments: argparse.Namespace) -> None:
    estimator, source, edges = model_and_data(arguments, labeled=True)
    scores = estimator.evaluate(source.X, source.labels, edges=edges)
    if arguments.json:
        print(json.dumps(scores))
        return
    summary = "\n".join(filter(None, [describe_scores(scores), describe_baseline_failure(scores)]))
    print(summary, *_format_class_tables(scores), sep="\n\n")


def _format_class_tables(scores: dict[str, Any]) -> list[str]:
    if "classes" not in scores:
        return []
    by_class = pd.DataFrame(scores["classes"]).astype({"precision": float, "recall": float})
    by_class["class"] = names = [escape_cell(entry["class"]) for entry in scores["classes"]]
    notes = []
    if len(names) > _MAX_LISTED_CLASSES:
        by_class = by_class.nsmallest(_MAX_LISTED_CLASSES, "recall")
        notes = [f"These {len(by_class)} of {len(names):,} classes have the lowest recall. --json lists all."]
    tables = [by_class.to_string(index=False, float_format="{:.1%}".format, na_rep=""), *notes]
    if len(names) <= _MAX_CONFUSION_CLASSES:
        confusion = pd.DataFrame(scores["confusion"], [*names, "(unknown)"][: len(scores["confusion"])], names)
        tables.append(confusion.rename_axis(index="true", columns="predicted").to_string())
    return tables
