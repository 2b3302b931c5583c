"""Reports which training data a predictor stores, so that `save` and `export` can warn about it."""

import dataclasses
from collections.abc import Iterator
from typing import Any


def iter_parts(value: Any) -> Iterator[Any]:
    """Yield `value` and every dataclass instance that is nested in its constructor fields."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from iter_parts(item)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield value
        yield from iter_parts([getattr(value, field.name) for field in dataclasses.fields(value) if field.init])


def describe_retained_data(predictor: Any) -> str | None:
    """Return a warning that lists the `retained_data` declared by the parts of `predictor`, or None if none does."""
    declarations = dict.fromkeys(filter(None, (getattr(part, "retained_data", None) for part in iter_parts(predictor))))
    if not declarations:
        return None
    return (
        f"This model contains training data: {'; '.join(declarations)}. Share it only with people who may see that "
        "data. A new fit with method='auto' and no edges stores no training row."
    )
