"""What the commands write and print."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from semisup.base.errors import InputError
from semisup.data.sources import Source

_SCORES = {
    "accuracy": "accuracy {:.1%}",
    "balanced_accuracy": "balanced accuracy {:.1%}",
    "majority_baseline": "majority baseline {:.1%}",
    "r2": "R² {:.3f}",
    "mae": "mean absolute error {:.4g}",
    "adjusted_rand": "adjusted Rand index {:.3f}",
}


def spare_inputs(outputs: Iterable[Path], inputs: Sequence[Path | None]) -> None:
    for output in outputs:
        if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
            raise InputError(f"The results would overwrite the input {output}. Choose another output path with -o.")


def named_rows(source: Source, table: pd.DataFrame) -> pd.DataFrame:
    return with_columns(source.row_names.to_frame(), table, keep="right")


def with_columns(left: pd.DataFrame, right: pd.DataFrame, keep: str = "left") -> pd.DataFrame:
    """Side by side. Where names clash, the side that is not `keep` is the user's, and gets `input_` before its name."""
    ours, theirs = (left, right) if keep == "left" else (right, left)
    theirs = theirs.rename(columns=lambda name: f"input_{name}" if name in ours else name)
    return pd.concat([ours, theirs] if keep == "left" else [theirs, ours], axis=1)


def describe_scores(scores: dict[str, Any]) -> str:
    description = "no row could be scored."
    if scores["n"]:
        metrics = [template.format(scores[name]) for name, template in _SCORES.items() if name in scores]
        description = f"{', '.join(metrics)} on {scores['n']:,} rows."
    if overlap_count := scores.get("n_overlapping"):
        description += f" Test rows left out because they are also training rows: {overlap_count:,}."
    return description
