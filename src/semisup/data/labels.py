"""Labels of any type to class numbers, and the rules for what counts as unlabelled."""

import numbers
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import column_or_1d

from semisup.base.errors import InputError, listed, warn
from semisup.base.packing import saved
from semisup.data.label_markers import check_markers, is_unlabeled_name
from semisup.data.label_spellings import find_canonical_spellings, find_case_variants, match_classes
from semisup.data.limits import check_classes
from semisup.data.structured_labels import check_single_labels, unwrap_label_lists

UNLABELED = -1
_MOST_FRACTIONAL_CLASSES = 20
_ENOUGH_TO_MISS_A_SECOND = 3
_TO_REGRESS = "To predict a number, use Regressor (--task regress)."
# scikit-learn's checks look for the last words.
_TO_REGRESS_OR_SPELL = f"{_TO_REGRESS} If they are classes, give them as text. (Unknown label type: continuous.)"
_SHAPE_HINTS = {
    0: "Pass a list, a dense array or a Series.",
    2: "For one-hot rows, pass y.argmax(1). Multi-label classification and sequence tagging are not supported.",
    3: "That looks like segmentation masks, which semisup does not support.",
}


def as_text(value: Any) -> str:
    """One spelling for a value, whichever type a file or an array gave it: 1, 1.0 and "1" agree."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def list_markers(unlabeled_value: Any) -> list[str]:
    """Return `unlabeled_value`, which is None, one label or several, as texts."""
    if unlabeled_value is None:
        return []
    if isinstance(unlabeled_value, set | Mapping):
        raise InputError(f"unlabeled_value must be one label or a list of labels, not {unlabeled_value!r}.")
    return list(map(as_text, unlabeled_value if isinstance(unlabeled_value, list | tuple) else [unlabeled_value]))


@saved("classes")
@dataclass
class Classes:
    values: list[Any]
    dtype: str
    unlabeled_value: Any = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def array(self) -> np.ndarray:
        return np.fromiter(self.values, dtype=object).astype(self.dtype)

    def encode(self, y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The labelled rows of a test set, and their class numbers. New classes get numbers of their own."""
        found, distinct = _factorize(y, rows)
        texts, markers = list(map(as_text, distinct)), list_markers(self.unlabeled_value) or ["-1"]
        class_indices = self.numbering()
        indices = match_classes(texts, class_indices)
        counts = _count_labels(texts, found)
        counts = {text: count for text, count in counts.items() if text in indices or not _is_marker(text, markers)}
        unseen = [text for text in counts if text not in indices]
        if unseen and "" not in markers:
            known_classes = [*class_indices, *indices]
            check_markers(counts, rows - sum(counts.values()), known_classes, warns=False)
        if unseen and not any(separator in name for name in class_indices for separator in ";|,"):
            check_single_labels([*class_indices, *(text for text in unseen if re.search("[;|,]", text))], "")
        indices |= {text: len(self) + offset for offset, text in enumerate(unseen)}
        codes = np.array([*(indices.get(text, UNLABELED) for text in texts), UNLABELED])[found]
        labeled = np.flatnonzero(codes != UNLABELED)
        if not len(labeled):
            raise InputError("None of the rows to score has a label.")
        if (codes[labeled] >= len(self)).all():
            raise InputError(
                f"The labels to score ({listed(distinct, 5)}) include none of the model's classes "
                f"({listed(self.values, 5)}). Spell them as in training."
            )
        return labeled, codes[labeled]

    def shares(self, class_prior: Any) -> torch.Tensor | None:
        """`class_prior` as one share per class, summing to 1."""
        if class_prior is None:
            return None
        if isinstance(class_prior, str) and class_prior == "uniform":
            return torch.full((len(self),), 1 / len(self))
        if not isinstance(class_prior, Mapping | pd.Series):
            raise InputError(f"class_prior must be 'uniform' or map classes to shares, not {class_prior!r}.")
        given = {as_text(name): share for name, share in class_prior.items()}
        indices = match_classes(given, self.numbering())
        if len(indices) != len(given) or sorted(indices.values()) != list(range(len(self))):
            raise InputError(f"class_prior names {listed(given)}, but the classes are {listed(self.values)}.")
        if not all(isinstance(share, numbers.Real) and 0 < float(share) < np.inf for share in given.values()):
            raise InputError(f"Each share in class_prior must be a number over 0, not {listed(given.values())}.")
        shares = torch.tensor([float(given[name]) for name in sorted(indices, key=indices.__getitem__)])
        return shares / shares.sum()

    def numbering(self) -> dict[str, int]:
        return {as_text(value): number for number, value in enumerate(self.array)}

    def given(self, codes: np.ndarray) -> np.ndarray:
        """The labels that class numbers stand for."""
        return self.array[codes]

    def decode(self, scores: torch.Tensor) -> np.ndarray:
        return scores.softmax(-1).numpy()


def read_labels(y: Any, rows: int, unlabeled_value: Any = None) -> tuple[Classes, np.ndarray]:
    """Find the classes, and give each row its class number or `UNLABELED`. There have to be two classes."""
    classes, codes = find_classes(y, rows, unlabeled_value)
    _check_classes(classes.values, int((codes >= 0).sum()))
    _warn_of_slips(classes.values, np.bincount(codes[codes >= 0]))
    return classes, codes


def find_classes(y: Any, rows: int, unlabeled_value: Any, *, warns: bool = True) -> tuple[Classes, np.ndarray]:
    """Return the classes, and each row's class index or `UNLABELED`. A label that is ambiguous is an error."""
    found, distinct = _factorize(y, rows)
    texts, markers = list(map(as_text, distinct)), list_markers(unlabeled_value)
    if not markers and minus_one_marks_unlabeled(list(distinct), has_gaps=bool((found < 0).any()) or "" in texts):
        markers = ["-1"]
    counts = {text: count for text, count in _count_labels(texts, found).items() if not _is_marker(text, markers)}
    canonical = find_canonical_spellings(counts)
    if "" not in markers:
        class_counts: Counter[str] = Counter()
        for text, count in counts.items():
            class_counts[canonical[text]] += count
        check_markers(class_counts, rows - class_counts.total(), warns=warns)
    if warns and (merged := [f"{text!r} as {name!r}" for text, name in canonical.items() if text != name]):
        warn(f"Labels that differ only in case or spaces are one class: reading {', '.join(merged[:6])}.")

    kept = {text: value for text, value in zip(texts, distinct, strict=True) if canonical.get(text) == text}
    values = [value.item() if isinstance(value, np.number | np.bool | np.str_) else value for value in kept.values()]
    mixed = len({isinstance(value, str) for value in values}) > 1
    values.sort(key=str if mixed else None)
    dtype = distinct.dtype
    if dtype.kind == "M":  # JSON has no dates; `dtype` turns the text back
        values = list(map(str, values))
    if dtype.kind == "O" and values and all(isinstance(value, numbers.Real) for value in values):
        dtype = np.array(values).dtype
    classes = Classes(values, dtype.str, unlabeled_value)
    numbering = classes.numbering()
    codes = np.array([*(numbering.get(canonical.get(text, ""), UNLABELED) for text in texts), UNLABELED])[found]
    return classes, codes


def _count_labels(texts: list[str], text_indices: np.ndarray) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(text_indices[text_indices >= 0]).tolist(), strict=True):
        counts[text] += count
    return counts


def _is_marker(text: str, markers: list[str]) -> bool:
    """The marker "" declares the list complete, so that even `unlabeled` is a class."""
    return not text.strip() or text in markers or ("" not in markers and is_unlabeled_name(text))


def minus_one_marks_unlabeled(distinct: list[Any], has_gaps: bool) -> bool:
    """scikit-learn's convention, unless another mark is in use or the classes are -1 and 1."""
    present = {value for value in distinct if isinstance(value, numbers.Real)}
    return -1 in present and not has_gaps and set(distinct) != {-1, 1}


def refuse_measurements(
    values: list[Any], labeled_rows: int, remedy: str = _TO_REGRESS_OR_SPELL, insisted: bool = False
) -> None:
    """Numbers with fractions are classes only if they repeat, and are few or the user has `insisted`."""
    fractional = any(isinstance(value, float) and not value.is_integer() for value in values)
    if fractional and (len(values) > labeled_rows / 2 or (len(values) > _MOST_FRACTIONAL_CLASSES and not insisted)):
        raise InputError(
            f"The labels are {len(values):,} different numbers with fractions ({listed(values, 3)}), which look like "
            f"measurements. {remedy}"
        )


def one_label_a_row(y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None. Give some rows a label.")
    if isinstance(y, torch.Tensor):
        y = y.detach().cpu()
    # NumPy would turn ["a", nan] into text, and pandas' nullable integers into floats.
    keep_objects = isinstance(y, list | tuple) or isinstance(
        getattr(y, "dtype", None), pd.api.extensions.ExtensionDtype
    )
    values: np.ndarray = np.fromiter(y, dtype=object) if keep_objects else np.asarray(y)
    is_column_vector = values.ndim == 2 and values.shape[1] == 1
    if is_column_vector or (isinstance(y, list) and y and all(isinstance(row, list) and len(row) == 1 for row in y)):
        column_or_1d(np.zeros((1, 1)), warn=True)  # scikit-learn's warning about a column vector
        values = values.ravel()
    if values.ndim != 1:
        raise InputError(
            f"y should be a 1d array with one label per row, not of shape {values.shape}. "
            + _SHAPE_HINTS.get(min(values.ndim, 3), "")
        )
    values = unwrap_label_lists(values)
    if len(values) != rows:
        raise InputError(f"X has {rows:,} rows but y has {len(values):,}. Mark unlabelled rows with None in y.")
    return values.astype(str) if values.dtype.kind == "S" else values


def _factorize(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    found, distinct = pd.factorize(values := one_label_a_row(y, rows))
    return found, np.asarray(distinct).astype(values.dtype)


def _check_classes(values: list[Any], labeled_rows: int) -> None:
    if not values:
        raise InputError("No row has a label. Label at least one row of each class.")
    if any(isinstance(value, complex | float) and not np.isfinite(value) for value in values):
        raise InputError("Input y contains infinity. Mark unlabelled rows with None or NaN.")
    if len(values) == 1:
        raise InputError(f"The labels hold only one class, {values[0]!r}. Label rows of at least two classes.")
    refuse_measurements(values, labeled_rows)
    check_classes(len(values))
    mostly_unique = len(values) > max(_MOST_FRACTIONAL_CLASSES, labeled_rows / 2)
    if mostly_unique and pd.to_numeric(pd.Series(map(as_text, values)), errors="coerce").notna().all():
        warn(f"The labels are {len(values):,} different numbers, each taken for a class. {_TO_REGRESS}")


def _warn_of_slips(values: list[Any], counts: np.ndarray) -> None:
    if variants := find_case_variants(map(as_text, values)):
        warn(f"The labels {listed(variants, 6)} differ only in case. They look like codes, so they stay separate.")
    if (counts == 1).any() and np.median(counts) >= _ENOUGH_TO_MISS_A_SECOND:
        single = listed([values[i] for i in np.flatnonzero(counts == 1)], 6)
        warn(f"Only one row has the label {single}. If that is no slip, label more: one cannot be cross-validated.")
