"""The rows and options that `fit` and `compare` read alike."""

import argparse
import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semisup.base.errors import InputError, listed, warn
from semisup.cli.labelling import LabelFiles
from semisup.data import cells
from semisup.data.constraints import ContradictionError
from semisup.data.directories import TEST, TRAIN, VALIDATION
from semisup.data.edge_files import NodeNames
from semisup.data.headers import match_column
from semisup.data.label_markers import make_ambiguous_marker_error
from semisup.data.labels import find_classes, refuse_measurements
from semisup.data.sources import Layout, Source, joined, label_texts, read_scoring_source, read_source
from semisup.data.tasks import CLASSIFY, CLUSTER, REGRESS
from semisup.estimators.loading import estimator_for

_FEWEST_MEASUREMENTS = 6
_ONE_TASK = {
    "n_clusters": ("--clusters", CLUSTER),
    "must_link": ("--must-link", CLUSTER),
    "cannot_link": ("--cannot-link", CLUSTER),
    "coverage": ("--coverage", REGRESS),
    "allowed": ("--allowed", CLASSIFY),
    "excluded": ("--excluded", CLASSIFY),
}


class TrainingData:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.task = task = arguments.task or CLASSIFY
        for name, (flag, own) in _ONE_TASK.items():
            if getattr(arguments, name, None) is not None and own != task:
                raise InputError(f"{flag} needs --task {own}.")
        columns = {"allowed": arguments.allowed, "excluded": arguments.excluded, "groups": arguments.group}
        lists = {name: column for name, column in columns.items() if column}
        markers = arguments.unlabeled_value
        self.unlabeled_value = markers[0] if markers and len(markers) == 1 else markers
        self.layout = layout = Layout(
            arguments.label,
            arguments.id,
            [*arguments.drop, *lists.values()],
            arguments.encoding,
            arguments.edges is not None,
            task == REGRESS,
            self.unlabeled_value,
        )
        needs_labels = not arguments.labels and (task != CLUSTER or arguments.label != Layout.label)
        checks_task = arguments.task is None
        source = read_source(arguments.data, layout, training=True, labeled=needs_labels, checks_task=checks_task)
        source, split_data = _separate_splits(source, arguments)
        parts = [source]
        if task == CLASSIFY and needs_labels and arguments.data.is_dir():
            _check_class_directories(source, arguments.data)
        if task != REGRESS:
            _check_markers(source, self.unlabeled_value)
            _check_written_numbers(source, insisted=arguments.task is not None)
        if arguments.unlabeled is not None:
            features = list(source.X) if isinstance(source.X, pd.DataFrame) else None
            parts.append(read_source(arguments.unlabeled, layout, features=features))
            source = joined(source, parts[1], self.unlabeled_value)
        self.label_files = LabelFiles(arguments.labels, source, layout, self.unlabeled_value)
        self.source = self.label_files.labeled_source
        if arguments.labels and task != REGRESS and markers is None:
            labels = set(self.source.y)
            if -1 in labels and None not in labels:  # filling in the last empty label must not make -1 a marker
                self.unlabeled_value = ""

        pair_files = {name: path for name in ("must_link", "cannot_link") if (path := getattr(arguments, name))}
        nodes = NodeNames(source, layout) if layout.linked or pair_files else None
        self.extras: dict[str, Any] = {
            split: _held_out(getattr(arguments, split), split, layout, nodes) for split in (VALIDATION, TEST)
        } | split_data
        self.extras |= {name: _cells(column, parts) for name, column in lists.items()}
        if nodes is not None:
            self.extras |= {name: nodes.pairs(path) for name, path in pair_files.items()}
            self.extras["edges"] = arguments.edges and nodes.edges(arguments.edges)
        values = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(estimator_for(task))}
        self.options: dict[str, Any] = {name: value for name, value in values.items() if value is not None} | {
            "unlabeled_value": self.unlabeled_value,
            "check_task": checks_task,
        }

    @contextlib.contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Have an error about pairs name the rows as the user's files do."""
        try:
            yield
        except ContradictionError as error:
            raise InputError(error.worded(self.source.row_names.tolist().__getitem__)) from None


def _cells(name: str, parts: list[Source]) -> list[str]:
    """A column of all the files, where those after the first need not have it."""
    if parts[0].table is None:
        raise InputError(f"DATA is no table, so it has no column {name!r}. List the images in a table.")
    found: list[str] = []
    for part in parts:
        position = None if part.table is None else match_column(list(part.table), name)
        found += (
            [""] * len(part.X)
            if part.table is None or position is None
            else label_texts(part.table.iloc[:, position]).tolist()
        )
    return found


def _check_written_numbers(source: Source, insisted: bool) -> None:
    """The estimator gets a file's labels as text, which it takes for classes."""
    if not isinstance(source.labels, pd.Series):
        return
    given = cells.filled(source.labels)
    values = cells.numbers(pd.Series(given.unique()))[0]
    if len(values) >= _FEWEST_MEASUREMENTS and np.isfinite(values).mean() >= 0.8:
        remedy = "To predict a number, pass --task regress. If they are classes that repeat, pass --task classify."
        refuse_measurements(values[np.isfinite(values)].tolist(), len(given), remedy, insisted)


def _check_class_directories(source: Source, directory: Path) -> None:
    if len(names := set(source.y) - {None}) < 2:
        found = f"only one class, {listed(names)}" if names else "no class directory"
        raise InputError(
            f"The training images in {directory} have {found}. Pass a directory with a subdirectory per class, or the "
            "table that lists each image's label. Boxes and masks are not supported."
        )


def _check_markers(source: Source, unlabeled_value: str | list[str] | None) -> None:
    """Check DATA alone, since the empty labels that --unlabeled appends are no evidence of how DATA marks its own."""
    if not isinstance(source.labels, pd.Series):  # an .npz follows Python's rules
        return
    classes, targets = find_classes(source.labels, len(source.X), unlabeled_value, warns=False)
    # The estimator would apply scikit-learn's convention, which a file need not follow.
    minus_one_count, others = int((source.labels == "-1").sum()), set(classes.values) - {"-1"}
    if unlabeled_value is not None or not minus_one_count or others == {"1"}:
        return
    are_names = len(others) > 1 and not np.isfinite(cells.numbers(pd.Series(list(others), dtype="str"))[0]).any()
    are_indices = others >= {"0", "1", "2"} and "-2" not in others  # unlike a scale such as -1, 0, 1
    if are_names or are_indices or (-1 in set(source.y) and minus_one_count > (targets < 0).sum()):
        raise make_ambiguous_marker_error("-1", minus_one_count, len(targets))


def _separate_splits(source: Source, arguments: argparse.Namespace) -> tuple[Source, dict[str, tuple[Any, Any]]]:
    """Return the training rows, and the `validation` and `test` arguments that DATA's directories provide."""
    if source.splits is None:
        return source, {}
    if TRAIN not in source.splits:
        raise InputError(f"{arguments.data} has no training split. Add train/, or pass one of its directories as DATA.")
    split_data: dict[str, tuple[Any, Any]] = {}
    for split in (VALIDATION, TEST):
        if split not in source.splits:
            continue
        held_out = source.select_split(split)
        if getattr(arguments, split) is not None:
            warn(f"--{split} is used instead of the {split} split of {arguments.data}.")
        elif split == VALIDATION and arguments.task == CLUSTER:
            warn(f"Clustering takes no validation data, so that split of {arguments.data} is not used.")
        else:
            rows = held_out.X if arguments.edges is None else np.flatnonzero(source.splits == split)
            split_data[split] = rows, held_out.labels
    if arguments.edges is None:
        return source.select_split(TRAIN), split_data
    # Held-out nodes stay in the graph, without their labels.
    return dataclasses.replace(source, labels=pd.Series(source.labels).where(source.splits == TRAIN, "")), split_data


def _held_out(path: Path | None, split: str, layout: Layout, nodes: NodeNames | None) -> tuple[Any, Any] | None:
    if path is None:
        return None
    if nodes is not None and layout.linked:
        return nodes.labeled_nodes(path)
    # Test rows never choose a model, so --validation does not fall back on them.
    source = read_scoring_source(path, layout, (TEST, VALIDATION) if split == TEST else (VALIDATION,))
    return source.X, source.labels


def input_files(arguments: argparse.Namespace) -> list[Path]:
    names = "data", "unlabeled", "validation", "test", "edges", "must_link", "cannot_link"
    return [path for name in names if (path := getattr(arguments, name))]
