"""Small problems that every method should solve, and a shortcut into the engine."""

from typing import Any

import numpy as np
import torch

from semisup.data.dataset import Dataset
from semisup.data.rows import Rows
from semisup.data.tasks import Classification, Regression, is_labeled
from semisup.engine.plan import Plan
from semisup.engine.run import Run
from semisup.networks.blueprint import Blueprint

WORDS = [
    ["goal", "match", "team", "coach", "league", "score"],
    ["bank", "share", "profit", "market", "trade", "price"],
    ["star", "orbit", "planet", "rocket", "moon", "comet"],
]


def toy(kind: str, rows: int = 90, labels: int = 4, seed: int = 0) -> tuple[Any, np.ndarray, np.ndarray]:
    """Three easy classes: X, y with `labels` labels per class and -1 for the rest, and the truth."""
    rng = np.random.default_rng(seed)
    truth = np.arange(rows) % 3
    X: Any
    if kind in ("tables", "graphs"):
        X = 4 * np.eye(3).repeat(2, axis=1)[truth] + rng.normal(size=(rows, 6))
    elif kind == "text":
        X = [" ".join(rng.choice(WORDS[label], 8)) for label in truth]
    else:
        X = (150 * np.eye(3)[truth][:, None, None] + rng.uniform(0, 100, (rows, 8, 8, 3))).astype(np.uint8)
    return X, np.where(np.arange(rows) < 3 * labels, truth, -1), truth


def as_numbers(classes: np.ndarray) -> np.ndarray:
    """A number for each of the toy's classes, and NaN for -1."""
    return np.array([-10.0, -1.0, 10.0, np.nan])[classes]


def links(kind: str, rows: int = 90) -> dict[str, Any]:
    """What `fit` and `predict` take besides `X`: for a graph, edges that mostly stay within the toy's classes."""
    if kind != "graphs":
        return {}
    rng, sources = np.random.default_rng(0), np.arange(rows).repeat(4)
    steps = 3 * rng.integers(1, rows // 3, len(sources)) + (rng.random(len(sources)) < 0.03)
    return {"edges": np.stack([sources, (sources + steps) % rows], 1)}


def offline(kind: str) -> dict[str, Any]:
    """Parameters with which `kind` needs no download."""
    return {"network": "tfidf"} if kind == "text" else {}


def make_run(
    rows: Any = None,
    targets: Any = None,
    network: Any = "mlp",
    steps: int = 10,
    batch_size: int = 4,
    classes: int = 3,
    **details: Any,
) -> Run:
    """A run on the given rows, or on the toy table. A class of -1, or a number of NaN, is unlabelled."""
    if rows is None:
        rows, targets, _ = toy("tables")
    rows, targets = torch.as_tensor(rows).float(), torch.as_tensor(targets)
    prepared = Rows(rows, "pixels") if rows.ndim == 4 else Rows(rows, "columns", torch.arange(rows.shape[1]))
    labeled, unlabeled = (mask.nonzero()[:, 0] for mask in (is_labeled(targets), ~is_labeled(targets)))
    task = Regression() if targets.is_floating_point() else Classification(classes)
    data = Dataset(prepared, targets.float() if targets.is_floating_point() else targets, labeled, unlabeled, task)
    return Run(data, Blueprint.for_rows(network, prepared, task.outputs), Plan(steps), batch_size, seed=0, **details)
