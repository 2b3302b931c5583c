"""Labels that differ only in case, whitespace or Unicode form."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping


def find_canonical_spellings(label_counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label to the most frequent spelling of its class."""
    groups = _group_labels(label_counts)
    if all(len(key) <= 2 for key in groups) or any(map(_is_case_significant, groups.values())):
        groups = _group_labels(label_counts, ignores_case=False)
    canonical: dict[str, str] = {}
    for spellings in groups.values():
        preferred = min(spellings, key=lambda text: (-label_counts[text], len(text), not text.islower(), text))
        canonical |= dict.fromkeys(spellings, preferred)
    return canonical


def find_case_variants(labels: Iterable[str]) -> list[str]:
    return [label for spellings in _group_labels(labels).values() if len(spellings) > 1 for label in spellings]


def match_classes(labels: Iterable[str], class_indices: Mapping[str, int]) -> dict[str, int]:
    """Return the class index of each label that spells exactly one of the classes."""
    indices_by_key = defaultdict(list)
    for name, index in class_indices.items():
        indices_by_key[_make_match_key(name)].append(index)
    matches = {}
    for label in labels:
        indices = [class_indices[label]] if label in class_indices else indices_by_key[_make_match_key(label)]
        if len(indices) == 1:
            matches[label] = indices[0]
    return matches


def _normalize_spacing(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def _make_match_key(label: str) -> str:
    """Spreadsheets and CSV readers drop the leading zeros of a number."""
    return re.sub(r"^0+(?=\d+$)", "", _normalize_spacing(label).casefold())


def _group_labels(labels: Iterable[str], ignores_case: bool = True) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        key = _normalize_spacing(label)
        groups[key.casefold() if ignores_case else key].append(label)
    return groups


def _is_case_significant(spellings: list[str]) -> bool:
    """Return whether the variants are codes, such as `a` and `A`, or `AaBb` and `AABb`."""
    variants = set(map(_normalize_spacing, spellings))
    irregular = [text for text in variants if text not in (text.lower(), text.upper(), text.title(), text.capitalize())]
    return len(variants) > 1 and (len(irregular) > 1 or all(len(text) == 1 for text in variants))
