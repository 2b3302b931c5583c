"""Finding columns by name."""

from collections import Counter
from collections.abc import Iterator

from semisup.base.errors import InputError, listed, unknown_name


def match_column(names: list[str], wanted: str) -> int | None:
    """The position of a column, by its exact name or else regardless of case and stray spaces."""
    if wanted in names:
        return names.index(wanted)
    loose = [i for i, name in enumerate(names) if name.strip().casefold() == wanted.strip().casefold()]
    return loose[0] if len(loose) == 1 else None


def count_matches(names: list[str], expected_names: list[str]) -> int:
    """Return how many of `expected_names` are in `names`, ignoring case and surrounding whitespace."""
    return len(set(_normalize_names(names)).intersection(_normalize_names(expected_names)))


def _normalize_names(names: list[str]) -> Iterator[str]:
    return map(str.casefold, map(str.strip, names))


def find_column(names: list[str], wanted: str, hint: str = "") -> int:
    if (position := match_column(names, wanted)) is None:
        raise unknown_name("column", wanted, names, hint)
    return position


def find_columns(names: list[str], wanted: list[str], hint: str) -> list[int]:
    exact = {name: position for position, name in reversed(list(enumerate(names)))}  # spares a wide table a search each
    return [exact[name] if name in exact else find_column(names, name, hint) for name in wanted]


def check_distinct(names: list[str], table: object) -> None:
    if repeated := sorted(name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"Several columns of {table} are named {listed(repeated)}. Give each its own name.")
