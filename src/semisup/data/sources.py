"""A directory or file named on the command line to inputs, labels and row names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semisup.base.errors import InputError, warn
from semisup.data import cells
from semisup.data.decoding import IMAGE_SUFFIXES, are_image_names
from semisup.data.directories import TRAIN, format_path, scan_image_directory
from semisup.data.file_types import check_file_content, check_file_suffixes
from semisup.data.headers import find_column, find_columns, match_column
from semisup.data.labels import as_text, find_classes, list_markers, one_label_a_row
from semisup.data.numbers import read_numbers
from semisup.data.other_tasks import check_box_columns, check_file_columns
from semisup.data.structured_labels import parse_label_lists, unwrap_label_lists
from semisup.data.table_files import READERS, is_table_file, read_table, without_units


@dataclass(frozen=True)
class Layout:
    """Which columns of a table file are not features, and how the file is encoded."""

    label: str = "label"
    id: str | None = None
    drop: list[str] = field(default_factory=list)
    encoding: str | None = None
    linked: bool = False
    """Whether there are edges, so that the rows need no features."""
    numeric: bool = False
    """Whether the labels are measurements."""
    unlabeled_value: str | list[str] | None = None

    def labels_in(self, column: pd.Series, table: pd.DataFrame | None = None) -> pd.Series:
        """As text, in which numbers have one spelling. The `table` may show whether 1,234 has a decimal comma."""
        column = _unwrap_lists(column)
        if not self.numeric:
            return label_texts(_unwrap_lists(parse_label_lists(cells.texts(column))))
        values = read_numbers(column, self.unlabeled_value, "." if table is None else cells.decimal_mark(table))
        return cells.texts(pd.Series(values, index=column.index))


@dataclass
class Source:
    X: Any
    labels: pd.Series | np.ndarray | None
    """Text for a folder or a table file, where only "" is unlabelled; an `.npz` keeps its array."""
    names: pd.Series | None = None
    """What identifies each row: its path or its id."""
    table: pd.DataFrame | None = None
    """The whole of a table file."""
    splits: np.ndarray | None = None
    """Each image's split, if a directory has labelled images outside the training split."""

    @property
    def row_names(self) -> pd.Series:
        return pd.Series(range(len(self.X)), name="row") if self.names is None else self.names

    def label_texts(self, unlabeled_value: str | list[str] | None) -> pd.Series:
        """The labels as text, with "" for every unlabelled row, so that more can be added."""
        if self.labels is None:
            return pd.Series([""] * len(self.X), dtype=object)
        if isinstance(self.labels, pd.Series):
            return self.labels.mask(self.labels.isin(list_markers(unlabeled_value)), "").astype(object)
        classes, codes = find_classes(self.labels, len(self.X), unlabeled_value, warns=False)
        return pd.Series(np.array([*map(as_text, classes.values), ""], dtype=object)[codes], dtype=object)

    @property
    def y(self) -> Any:
        """Labels to train on. Text becomes numbers if all of it is, and an empty cell becomes None."""
        if not isinstance(self.labels, pd.Series):
            return self.labels
        found, distinct = pd.factorize(self.labels.mask(self.labels == ""))
        values = list(distinct)
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})", value) for value in values):
            values = [int(value) for value in values]
        return np.array([*values, None], dtype=object)[found]

    def select_split(self, split: str) -> "Source":
        assert self.splits is not None and self.names is not None
        indices = np.flatnonzero(self.splits == split)
        labels, names = (pd.Series(column).iloc[indices].reset_index(drop=True) for column in (self.labels, self.names))
        return Source([self.X[index] for index in indices], labels, names)


def read_source(
    path: Path,
    layout: Layout,
    *,
    training: bool = False,
    labeled: bool = False,
    features: list[str] | None = None,
    checks_task: bool = False,
) -> Source:
    """Training data needs the id and dropped columns that `layout` names. The label is needed only if `labeled`.

    `features` are the columns that a fitted model reads, if it has names for them. With `checks_task`, data that
    looks like segmentation or detection is an error.
    """
    if path.is_dir():
        return _with_numbers(_read_image_directory(path, training or labeled, checks_task), layout)
    if not path.exists():
        raise InputError(f"There is no file or directory {path}.")
    if path.suffix.lower() == ".npz":
        return _with_numbers(_read_arrays(path, labeled), layout)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Source([path], pd.Series([""]), pd.Series([format_path(path)], name="path"))
    check_file_suffixes([path])
    try:
        if not is_table_file(path):
            raise InputError(
                f"{path} is of an unknown kind. Give a directory of images, or one of {', '.join(READERS)}, .npz."
            )
        source = _table(path, layout, training, labeled, features)
    except InputError:
        check_file_content(path)
        raise
    if checks_task and source.table is not None:
        check_box_columns(source.table.drop(columns=layout.drop, errors="ignore"))
    if training and isinstance(source.X, pd.DataFrame) and not layout.linked:
        check_file_columns(source.X, [path.parent, Path()])
    return source


def read_scoring_source(
    path: Path, layout: Layout, preferred_splits: Sequence[str], features: list[str] | None = None
) -> Source:
    """Return labelled rows to score on. Of a directory with splits, that is the first of `preferred_splits`."""
    source = read_source(path, layout, labeled=True, features=features)
    if source.splits is None:
        return source
    if (split := next((split for split in preferred_splits if split in source.splits), None)) is None:
        raise InputError(f"{path} has no {preferred_splits[0]} split. Name the directory of the split to use.")
    warn(f"{path} is divided into splits. Only its {split} split is scored.")
    return source.select_split(split)


def joined(source: Source, unlabeled: Source, unlabeled_value: str | list[str] | None) -> Source:
    """The rows of `source`, then those of `unlabeled` with no label."""
    first, second = source.X, unlabeled.X
    if isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame):
        positions = find_columns(list(second), list(first), "--unlabeled needs DATA's columns.")
        X = pd.concat([first, second.iloc[:, positions].set_axis(first.columns, axis=1)], ignore_index=True)
        X.attrs = first.attrs
    elif isinstance(first, list) and isinstance(second, list):
        X = first + second
    elif isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and first.shape[1:] == second.shape[1:]:
        X = np.concatenate([first, second])
    else:
        raise InputError("--unlabeled must hold the same kind and shape of data as DATA.")
    names = None
    if source.names is not None:
        if unlabeled.names is None:
            raise InputError(f"--unlabeled has no column {source.names.name!r}, which --id names.")
        names = pd.concat([source.names, unlabeled.names], ignore_index=True).rename(source.names.name)
    labels = source.label_texts(unlabeled_value).reindex(range(len(X)), fill_value="")
    return Source(X, labels, names)


def label_texts(column: pd.Series) -> pd.Series:
    """A column of whole numbers with gaps is often saved as 1.0 and 2.0, and by NumPy as 1.000e+00."""
    texts = cells.texts(column).str.normalize("NFC")
    if (scientific := texts.str.fullmatch(r"-?\d(\.\d+)?[eE][-+]\d\d")).any():
        texts = texts.mask(scientific, texts[scientific].map(lambda text: as_text(float(text))))
    return texts.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def _with_numbers(source: Source, layout: Layout) -> Source:
    if layout.numeric and source.labels is not None:
        source.labels = layout.labels_in(pd.Series(one_label_a_row(source.labels, len(source.X))))
    return source


def _unwrap_lists(column: pd.Series) -> pd.Series:
    if column.dtype != object and not isinstance(column.dtype, pd.ArrowDtype):
        return column
    return pd.Series(unwrap_label_lists(column.to_numpy(object)), column.index, object, column.name)


def _read_image_directory(directory: Path, uses_labels: bool, checks_task: bool) -> Source:
    images = scan_image_directory(directory, uses_labels=uses_labels, checks_task=checks_task)
    names = pd.Series(map(format_path, images["path"]), name="path", dtype=object)
    splits = None if (images["split"] == TRAIN).all() else images["split"].to_numpy()
    return Source(images["path"].tolist(), images["label"].rename(None), names, splits=splits)


def _read_arrays(path: Path, labeled: bool) -> Source:
    with path.open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = {name: np.asarray(archive[name]) for name in ("X", "y") if name in archive}
        except MemoryError:
            raise
        except Exception:  # zipfile, zlib and NumPy's header parser each raise their own types
            raise InputError(
                f"{path} is damaged or holds Python objects. Save arrays of numbers or text, "
                'with -1, NaN or "" for a missing label.'
            ) from None
    for name in ["X", "y"] if labeled else ["X"]:
        if name not in arrays or arrays[name].ndim == 0:
            raise InputError(f"{path} has no array {name!r}. Save it with numpy.savez(path, X=X, y=y).")
    return Source(arrays["X"], arrays.get("y"))


def _table(path: Path, layout: Layout, training: bool, labeled: bool, features: list[str] | None) -> Source:
    table = read_table(path, [layout.label] if labeled or training else features or [], layout.encoding)
    header = list(table.columns)

    def column(name: str | None, option: str, required: bool) -> str | None:
        if name is None:
            return None
        hint = f"Check {option} against the header of {path}."
        position = find_column(header, name, hint) if required else match_column(header, name)
        return None if position is None else header[position]

    label, identifier = column(layout.label, "--label", labeled), column(layout.id, "--id", training)
    dropped = [column(name, "--drop", training) for name in layout.drop]
    table = without_units(table, identifier, path)
    X = table[[name for name in header if name not in (label, identifier, *dropped)]]
    labels = None if label is None or not (training or labeled) else layout.labels_in(table[label], table)
    names = None if identifier is None else cells.texts(table[identifier])
    if features is not None:
        return Source(table, labels, names, table)
    candidates = list(X) or ([identifier] if identifier else [])
    for name in candidates:
        # A glance spares a wide table a close look at each of its columns of numbers.
        if all(re.fullmatch(r"[-+.,\d]*\d", str(cell)) for cell in table[name].iloc[:: len(table) // 10 + 1].tolist()):
            continue
        if (pictures := _pictures(table[name], path, required=len(candidates) == 1)) is not None:
            return Source(pictures, labels, cells.texts(table[name]).rename("path") if names is None else names, table)
    if X.shape[1] == 0 and not layout.linked:
        raise InputError(f"{path} has no column to learn from, besides the label and those left out.")
    return Source(X, labels, names, table)


def _pictures(column: pd.Series, table_path: Path, required: bool) -> list[Path] | None:
    """A column's images, looked for beside the table and then in the working folder."""
    if pd.api.types.is_numeric_dtype(column.dtype) or not are_image_names(cells.sample(column)):
        return None
    names = cells.texts(column).str.replace("\\", "/")
    for base in (table_path.parent, Path()):
        if any((base / name).is_file() for name in names[:100]):
            return [base / name for name in names]
    return [table_path.parent / name for name in names] if required else None
