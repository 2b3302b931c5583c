"""Inputs of other tasks, which would otherwise train as a meaningless classifier."""

import numbers
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from semisup.base.errors import InputError, listed
from semisup.data import cells
from semisup.data.decoding import are_image_names
from semisup.data.file_types import get_media_type, make_media_error
from semisup.data.inputs import Inputs, Table, Texts
from semisup.data.labels import Classes
from semisup.data.structured_labels import OVERRIDE_HINT, check_single_labels, make_task_error

_SAMPLE_SIZE = 100
# A table with this many more columns holds features that were extracted from the files that it names.
_MIN_EXTRACTED_FEATURE_COUNT = 10
_FILE_NAME = re.compile(r"[^\n]{1,240}\.[A-Za-z]\w{0,7}")
_BOX_COLUMNS = [
    names.split()
    for names in (
        *("xmin ymin xmax ymax", "minx miny maxx maxy", "x1 y1 x2 y2", "x0 y0 x1 y1", "xtl ytl xbr ybr"),
        *("left top right bottom", "left top width height", "xmin ymin width height", "xmin ymin w h"),
        *("x y w h", "x y width height", "cx cy w h", "xc yc w h", "xcenter ycenter w h"),
        *("xcenter ycenter width height", "centerx centery width height", "bbox", "bboxes", "box", "boxes"),
        *("bbox0 bbox1 bbox2 bbox3", "box0 box1 box2 box3"),  # a vector column, once it is expanded
    )
]


def check_classification_task(inputs: Inputs, classes: Classes, targets: np.ndarray) -> None:
    """Raise if the labels are tags, tag sequences, answers or the classes of boxes. `targets` are class indices."""
    if isinstance(inputs, Table) and isinstance(inputs.values, pd.DataFrame):
        check_box_columns(inputs.values)
    if not all(isinstance(value, str) for value in classes.values):
        return
    labeled_indices = np.flatnonzero(targets >= 0)
    if len(classes) > max(5, len(labeled_indices) / 4):
        sample_indices = labeled_indices[:: len(labeled_indices) // _SAMPLE_SIZE + 1]
        labels = [classes.values[target] for target in targets[sample_indices]]
        for texts in _get_text_columns(inputs.take(sample_indices)):
            _check_text_annotations(texts, labels, are_mostly_unique=len(classes) > len(labeled_indices) / 2)
    check_single_labels(classes.values)


def check_box_columns(table: pd.DataFrame) -> None:
    """Raise if each row describes a bounding box in a named image."""
    names = {re.sub(r"^(b?box|bb)[\W_]+(?=[a-z])|[\W_]", "", str(name).lower()): name for name in table}
    box_columns = next(([names[key] for key in keys] for keys in _BOX_COLUMNS if names.keys() >= set(keys)), None)
    if box_columns is None:
        return
    if len(box_columns) == 1 and not cells.sample(table[box_columns[0]]).str.contains(r"\d[\s,;]+\d").any():
        return
    for key, name in names.items():
        if re.fullmatch("(image|img|frame)(id|name)?", key) or are_image_names(cells.sample(table[name])):
            remedy = "If the label is that of the whole row, pass --task classify (in Python: check_task=False)."
            evidence = f"The rows are bounding boxes ({listed(box_columns)}) in the images of the column {name!r}"
            raise make_task_error(evidence, "object detection", remedy)


def check_file_columns(table: pd.DataFrame, base_directories: Sequence[Path] = (Path(),)) -> None:
    """Raise if the rows are files that cannot be read, so that only their names would be learnt from."""
    if table.shape[1] > _MIN_EXTRACTED_FEATURE_COUNT:
        return
    columns = [column for _, column in table.items() if not pd.api.types.is_numeric_dtype(column.dtype)]
    for column in columns:
        names = cells.filled(column.iloc[:: len(column) // _SAMPLE_SIZE + 1]).tolist()
        location = f"The column {column.name!r} names" if isinstance(column.name, str) else "X names"
        remedy = "To learn from the names themselves, remove their suffixes."
        if table.shape[1] > 1:
            remedy = "To learn from the other columns, leave this one out (--id or --drop)."
        if _are_most([get_media_type(name) is not None for name in names]):
            raise make_media_error(location, next(filter(get_media_type, names)), remedy)
        if (
            _are_most([_is_existing_file(name, base_directories) for name in names])
            and len(set(names)) > len(names) / 2
            and not are_image_names(pd.Series(names))
            and not any(cells.are_free_text(other) for other in columns if other is not column)
        ):
            raise InputError(
                f"{location} files, such as {names[0]!r}, but the only files that are read by path are images. "
                f"Put each file's text or features into the table. {remedy}"
            )


def check_array_columns(table: pd.DataFrame) -> None:
    """Raise if a column's cells are numeric matrices or Series, whose reprs would be read as text."""
    for name, column in table.select_dtypes(object, exclude="str").items():
        cell = next(iter(column.dropna()), None)
        depth = 1 if isinstance(cell, pd.Series) else 0
        while isinstance(cell, list | pd.Series) or (isinstance(cell, np.ndarray) and cell.ndim):
            cell, depth = next(iter(cell), None), depth + 1
        if depth > 1 and isinstance(cell, numbers.Real):
            remedy = "Flatten each into a vector, pass images as an (N, H, W) array, or leave the column out."
            raise make_task_error(f"The cells of the column {name!r} are matrices or Series", "time series", remedy)


def check_image_stack(array: np.ndarray) -> None:
    """Raise if a 3-D array is too narrow to be (N, H, W) images."""
    short_side, long_side = sorted(array.shape[1:])
    min_aspect_ratio = 2 if short_side < 8 else np.inf if array.dtype == np.uint8 else 4 if short_side < 16 else 12
    if long_side >= min_aspect_ratio * short_side > 0:
        raise make_task_error(
            f"X has shape {array.shape}, so each row has {short_side} channels of {long_side} steps",
            "time series",
            "To use each value as a feature, pass X.reshape(len(X), -1). "
            "If the rows are grey images, add a channel axis: X[..., None].",
        )


def _get_text_columns(inputs: Inputs) -> list[list[str]]:
    if isinstance(inputs, Texts):
        return [inputs.values]
    if not isinstance(inputs.values, pd.DataFrame):
        return []
    return [cells.texts(column).tolist() for _, column in inputs.values.select_dtypes(exclude="number").items()]


def _check_text_annotations(texts: list[str], labels: list[str], are_mostly_unique: bool) -> None:
    pairs = list(zip(texts, labels, strict=True))
    tags = [tag for label in labels for tag in label.split()]
    has_tag_per_token = _are_most([len(text.split()) == len(label.split()) for text, label in pairs])
    if has_tag_per_token and len(tags) >= 3 * max(len(labels), len(set(tags))):
        evidence = f"Each label has one tag per word of its text, as in {labels[0][:40]!r}"
        raise make_task_error(evidence, "sequence tagging", OVERRIDE_HINT)
    if are_mostly_unique and _are_most([label in text and len(text) > len(label) + 20 for text, label in pairs]):
        evidence = f"Most labels occur once and are excerpts of their row's text, such as {labels[0][:40]!r}"
        raise make_task_error(evidence, "question answering or span extraction", OVERRIDE_HINT)


def _is_existing_file(name: str, base_directories: Sequence[Path]) -> bool:
    if not _FILE_NAME.fullmatch(name):
        return False
    return any((directory / name.replace("\\", "/")).is_file() for directory in base_directories)


def _are_most(flags: list[bool]) -> bool:
    return sum(flags) > 0.8 * len(flags)
