"""Labels such as `unlabeled`, `N/A` and `unknown`, which may mark an unlabelled row instead of naming a class."""

import re
import shlex
from collections.abc import Collection, Mapping

from semisup.base.errors import InputError, warn

UNLABELED_PATTERN = r"unlabell?ed|unsup(ervised)?|unannotated|no ?labels?|(not|non) ?labell?ed|to ?(be )?label(l?ed)?"
"""Names that have no other meaning, in lower case and with spaces as separators."""
_MISSING_VALUE_SYMBOL = re.compile(r"\?+|[-–—]+|#?n/a|n\.a\.?|<na>|\\n|tbd|todo")
_POSSIBLE_MARKER = re.compile(
    r"na|nan|null|nil|none|unk(nown)?|missing|undefined|unclassified|unassigned|uncategori[sz]ed|unsorted|untagged"
    r"|pending|blank|empty|not (available|set)|[._]|-1|-9{2,4}"
)


def is_unlabeled_name(text: str) -> bool:
    return re.fullmatch(UNLABELED_PATTERN, re.sub(r"[\W_]+", " ", text.casefold()).strip()) is not None


def check_markers(
    label_counts: Mapping[str, int], unlabeled_count: int, known_classes: Collection[str] = (), *, warns: bool = True
) -> None:
    """Raise if a label is as likely to mark unlabelled rows as to be a class, and warn if it merely could.

    `label_counts` has the row count of each label that is about to be read as a class.
    """
    all_classes = {*label_counts, *known_classes}
    symbols = {label for label in label_counts if _MISSING_VALUE_SYMBOL.fullmatch(label.strip().casefold())}
    words = {label for label in label_counts if _POSSIBLE_MARKER.fullmatch(label.strip().casefold())}
    candidates = (symbols | words).difference(known_classes)
    candidates -= {"-", "--"} if "+" in all_classes else set()
    candidates -= {"-1"} if "-2" in all_classes or len(all_classes) == 2 else set()
    marked_count = sum(label_counts[label] for label in candidates)
    other_counts = [count for label, count in label_counts.items() if label not in candidates]
    dominates_classes = marked_count > min(sum(other_counts), 3 * max(other_counts, default=0))
    is_dominant = (dominates_classes and marked_count > unlabeled_count) or marked_count > 3 * sum(other_counts)
    leaves_two_classes = len(all_classes - candidates) >= 2
    labels = sorted(candidates, key=lambda label: (-label_counts[label], label))
    for label in labels:
        if label in symbols or (is_dominant and leaves_two_classes):
            raise make_ambiguous_marker_error(label, label_counts[label], sum(label_counts.values()) + unlabeled_count)
    if warns and marked_count > unlabeled_count:
        warn(f"{labels[0]!r} is read as a class. If it marks unlabelled rows, pass --unlabeled-value {labels[0]!r}.")


def make_ambiguous_marker_error(label: str, marked_count: int, row_count: int) -> InputError:
    return InputError(
        f"{marked_count:,} of {row_count:,} rows have the label {label!r}, which may mark unlabelled rows or be a "
        f"class. Pass --unlabeled-value={shlex.quote(label)} if it marks them, or --unlabeled-value='' if it is a "
        f"class (in Python: unlabeled_value={label!r} or unlabeled_value=''). Repeat the option, or give a list, for "
        "several markers."
    )
