"""What a comparison found, as tables and files."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from semisup.base.atomic import check_writable, recover_interrupted_writes, write_files_atomically
from semisup.base.ownership import OverwriteError, hash_file, was_written_with
from semisup.base.processes import launched_rank
from semisup.base.terminal import escape_cell, escape_control_characters
from semisup.comparison.plot import score_plot
from semisup.comparison.store import RUNS
from semisup.data.tasks import CLASSIFY, CLUSTER, REGRESS
from semisup.report.tables import convert_to_records, write_table

FILES = RESULTS, RESULTS_JSON, ALL_RUNS, DRAWS, PLOT = (
    "results.csv",
    "results.json",
    "runs.csv",
    "draws.csv",
    "plot.svg",
)
_HASHES = Path(RUNS, "output-hashes.json")
_LEGACY_PREFIXES = {
    RESULTS: b"method,n_labels,mean,std,difference,",
    RESULTS_JSON: b"[",
    ALL_RUNS: b"method,n_labels,seed,fold,",
    DRAWS: b"n_labels,seed,fold,row,label",
    PLOT: b"<svg ",
}
_TRIAL = ["n_labels", "seed", "fold"]
_OUTCOME = ["n", "seconds", "steps", "network", "warnings", "error"]
_MEASURES = {
    CLASSIFY: ("Accuracy", ["accuracy", "balanced_accuracy", "majority_baseline", "min_recall"]),
    REGRESS: ("R²", ["r2", "mae"]),
    CLUSTER: ("Adjusted Rand index", ["adjusted_rand"]),
}
_CLASS_METRICS = {
    "balanced_accuracy": "Balanced",
    "min_recall": "Lowest recall",
    "majority_baseline": "Majority baseline",
}


@dataclass(repr=False)
class Comparison:
    """`mean` is the accuracy, R² or adjusted Rand index, up to 1. Printing it shows the table in per cent."""

    table: pd.DataFrame
    """A row for each method and number of labels. `difference` is from the baseline on the same trials."""
    runs: pd.DataFrame
    draws: pd.DataFrame
    """The rows whose labels each trial kept."""
    measure: str

    @classmethod
    def of(cls, records: list[dict[str, Any]], draws: pd.DataFrame, baseline: str, task: str) -> "Comparison":
        measure, (main, *others) = _MEASURES[task]
        runs = pd.DataFrame(records, columns=["method", *_TRIAL, main, *others, *_OUTCOME])
        runs = runs.astype(dict.fromkeys(["fold", "n", "steps"], "Int64"))
        own = runs[main].where(runs["method"] == baseline)
        runs["difference"] = runs[main] - own.groupby([runs[name] for name in _TRIAL], dropna=False).transform("max")
        table = runs.groupby(["n_labels", "method"], sort=False).agg(
            mean=(main, "mean"),
            std=(main, "std"),
            difference=("difference", "mean"),
            difference_std=("difference", "std"),
            **{name: (name, "mean") for name in others},
            seconds=("seconds", "mean"),
            steps=("steps", "mean"),
            runs=(main, "count"),
            network=("network", "first"),
            error=("error", "first"),
        )
        return cls(table.swaplevel().reset_index(), runs, draws, measure)

    def records(self) -> list[dict[str, Any]]:
        """The table as plain values, with None for what is unknown, such as the spread of one run."""
        return list(convert_to_records(self.table))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the table, every run, the label draws and the plot."""
        if launched_rank() != 0:
            return
        check_output_directory(directory := Path(folder))
        with write_files_atomically(directory) as staging_directory:
            for name, table in ((RESULTS, self.table), (ALL_RUNS, self.runs), (DRAWS, self.draws)):
                write_table(table, staging_directory / name)
            (staging_directory / RESULTS_JSON).write_text(json.dumps(self.records(), indent=1), encoding="utf-8")
            (staging_directory / PLOT).write_text(score_plot(self.table, self.measure), encoding="utf-8")
            # The hashes are written first and include the old files', so that they hold wherever a kill comes.
            hashes = [hash_file(parent / name) for parent in (directory, staging_directory) for name in FILES]
            with write_files_atomically(directory / RUNS) as runs_directory:
                (runs_directory / _HASHES.name).write_text(json.dumps([*filter(None, hashes)]), encoding="utf-8")

    def __repr__(self) -> str:
        baseline, has_many_networks = self.table["method"].iloc[0], self.table["network"].nunique() > 1
        class_metrics = {name: title for name, title in _CLASS_METRICS.items() if name in self.table}
        header = ["Method", "Labels", f"{self.measure}, %", f"Gain over {baseline}", *class_metrics.values()]
        lines, notes = [[*header, "Runs", "Seconds", "Network" * has_many_networks]], []
        for row in self.records():
            score = _with_spread(row["mean"], row["std"], "") or "failed"
            gain = "" if row["method"] == baseline else _with_spread(row["difference"], row["difference_std"], "+")
            metrics = [_with_spread(row[name], None, "") for name in class_metrics]
            cost = [f"{row['seconds']:.1f}", row["network"] * has_many_networks] if row["runs"] else ["", ""]
            lines.append([row["method"], f"{row['n_labels']:,}", score, gain, *metrics, str(row["runs"]), *cost])
            if row.get("majority_baseline") is not None and row["mean"] <= row["majority_baseline"]:
                notes.append(
                    f"With {row['n_labels']:,} labels, {row['method']} is no better than always predicting the "
                    "majority class."
                )
        lines = [[escape_cell(cell) for cell in line] for line in lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        failures = self.table.dropna(subset="error").drop_duplicates(["method", "error"])
        notes += [f"{row.method} failed: {row.error}" for row in failures.itertuples()]
        aligned = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return escape_control_characters("\n".join(aligned + notes))


def check_output_directory(directory: Path) -> None:
    """Raise unless the results would replace only unchanged results of an earlier comparison."""
    check_writable(directory / RUNS)
    for parent in (directory, directory / RUNS):
        recover_interrupted_writes(parent)
    for name in FILES:
        if (directory / name).exists() and not _is_unchanged_result(directory, name):
            raise OverwriteError.for_path(directory / name, "comparison")


def _is_unchanged_result(directory: Path, name: str) -> bool:
    path = directory / name
    if (directory / _HASHES).is_file():
        return f'"{hash_file(path)}"' in (directory / _HASHES).read_text(encoding="utf-8")
    # Version 0.3 recorded no hashes.
    return (
        (directory / RUNS).is_dir()
        and path.is_file()
        and path.read_bytes().startswith(_LEGACY_PREFIXES[name])
        and was_written_with(path, [directory / sibling for sibling in FILES])
    )


def _with_spread(mean: float | None, spread: float | None, sign: str) -> str:
    if mean is None:
        return ""
    return f"{100 * mean:{sign}z.2f}" + ("" if spread is None else f" ± {100 * spread:.2f}")
