"""Labels that hold several values: lists, joined tags and tag sequences."""

import ast
import numbers
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from semisup.base.errors import InputError, listed

OVERRIDE_HINT = "If each distinct label really is one class, pass --task classify (in Python: check_task=False)."
_COLLECTION_TYPES = (list, tuple, set, frozenset, np.ndarray, torch.Tensor)
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\w[\w-]*")


def make_task_error(evidence: str, task: str, remedy: str) -> InputError:
    return InputError(f"{evidence}. That looks like {task}, which semisup does not support. {remedy}")


def unwrap_label_lists(labels: np.ndarray) -> np.ndarray:
    """Replace each one-item list with its item and each empty list with None. Other containers are an error."""
    if labels.dtype != object or not any(issubclass(t, (*_COLLECTION_TYPES, Mapping)) for t in set(map(type, labels))):
        return labels
    return np.fromiter(map(_unwrap_label, labels), dtype=object, count=len(labels))


def parse_label_lists(texts: pd.Series) -> pd.Series:
    """Parse a column in which every label is a list literal, as `to_csv` writes them. `[0, 10]` is an interval."""
    literals = [text for text in texts.unique() if text]
    if not all(re.fullmatch(r"\[.*\]", text, re.DOTALL) for text in literals):
        return texts
    try:
        parsed = {text: ast.literal_eval(text) for text in literals}
    except (ValueError, SyntaxError, TypeError):
        return texts
    if all(len(items) == 2 and isinstance(items[0], numbers.Real) for items in parsed.values()):
        return texts
    return texts.astype(object).map(parsed.get)


def check_single_labels(labels: Collection[str], remedy: str = OVERRIDE_HINT) -> None:
    """Raise if the distinct `labels` are entity tags, or combinations of tags."""
    if _are_entity_tags([tag for label in labels for tag in re.split(r"[\s,;|]+", label)]):
        raise make_task_error(f"The labels are entity tags ({_format_examples(labels)})", "sequence tagging", remedy)
    for separator in ";|,/+ ":
        if combinations := _find_tag_combinations(labels, separator):
            evidence = f"Labels such as {_format_examples(combinations)} hold several tags, separated by {separator!r}"
            raise make_task_error(evidence, "multi-label classification", f"Keep one label per row. {remedy}")


def _unwrap_label(label: Any) -> Any:
    if isinstance(label, np.ndarray | torch.Tensor):
        label = label.tolist()
    if isinstance(label, Mapping):
        keys = " ".join(map(str, label)).lower()
        task = "object detection" if re.search("box|xmin", keys) else "structured prediction"
        task = "question answering" if "answer" in keys else task
        raise make_task_error(f"A label has the fields {listed(label, 5)}", task, "Give one class per row.")
    if not isinstance(label, _COLLECTION_TYPES):
        return label
    items = list(label)
    if any(isinstance(item, _COLLECTION_TYPES) for item in items):
        task = "segmentation masks, boxes or spans"
        raise make_task_error("A label is a nested list or an array", task, "Give one class per row.")
    if len(items) <= 1 or isinstance(items[0], Mapping):
        return _unwrap_label(items[0]) if items else None
    tags = list(map(str, items))
    is_sequence = len(set(tags)) < len(tags) or _are_entity_tags(tags)
    task = "sequence tagging" if is_sequence else "multi-label classification"
    if all(isinstance(item, numbers.Real) and 0 <= float(item) <= 1 for item in items):
        task = "one-hot, multi-label or sequence tagging targets"
    remedy = "Give one class per row. If each combination is a class, join it into one name."
    raise make_task_error(f"A label is a list of {len(items):,} values ({listed(items, 4)})", task, remedy)


def _are_entity_tags(tags: list[str]) -> bool:
    return "O" in tags and any(tag.startswith(("B-", "I-")) for tag in tags) and all(map(_ENTITY_TAG.fullmatch, tags))


def _find_tag_combinations(labels: Collection[str], separator: str) -> list[str]:
    """A tag is independent if it occurs alone, or both first and later. Parts of `Paris, France` are not."""
    parts_by_label = {label: [part.strip() for part in label.split(separator) if part.strip()] for label in labels}
    composites = {label: parts for label, parts in parts_by_label.items() if len(parts) > 1}
    if separator in ",/" and all(re.fullmatch(r"-?\d+[,/]\d+", label) for label in composites):
        return []  # decimal commas and fractions
    if separator in "/+ " and len({part for parts in composites.values() for part in parts}) > len(labels):
        return []  # phrases have a larger vocabulary than tags that are recombined
    standalone = {parts[0] for parts in parts_by_label.values() if len(parts) == 1}
    leading = {parts[0] for parts in composites.values()}
    movable = (standalone | leading).intersection(part for parts in composites.values() for part in parts[1:])
    independent = standalone | movable
    # The more common a separator is within ordinary names, the more evidence it takes.
    min_independent_count, min_combination_count = (1, 1) if separator in ";|" else (2, 1 if separator == "," else 3)
    combinations = [
        label
        for label, parts in composites.items()
        if movable.intersection(parts) and len(independent.intersection(parts)) >= min_independent_count
    ]
    return combinations if len(combinations) >= max(min_combination_count, len(composites) / 2) else []


def _format_examples(labels: Collection[str]) -> str:
    return ", ".join(repr(label[:40]) for label in list(labels)[:3])
