"""Dataclass fields that carry their own help text and valid range."""

import dataclasses
import inspect
import math
import numbers
import textwrap
import types
from collections.abc import Mapping
from typing import Any, Literal, Union, get_args, get_origin

from semisup.base.errors import InputError

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def setting[T](
    default: T, help: str, *, low: float | None = None, above: float | None = None, high: float | None = None
) -> T:
    """Declare a field whose value is at least `low`, over `above` and at most `high`."""
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "above": above, "high": high})


def declaration(cls: type, name: str) -> Mapping[str, Any]:
    """A field's help and range. A subclass that only changes the default inherits them."""
    for owner in cls.__mro__:
        field = vars(owner).get("__dataclass_fields__", {}).get(name)
        if field is not None and field.metadata:
            return field.metadata
    return {"help": ""}


def documented[T](cls: type[T]) -> type[T]:
    """Append a dataclass's settings to its docstring, for `help()`."""
    entries = [
        f"{field.name} : default {field.default!r}\n"
        + textwrap.indent(textwrap.fill(declaration(cls, field.name)["help"], 90), "    ")
        for field in dataclasses.fields(cls)  # type: ignore[arg-type]
    ]
    cls.__doc__ = "\n".join([inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------", *entries])
    return cls


def check_settings(owner: Any) -> None:
    """Raise an error that names the first setting with a wrong type or a value out of range."""
    for field in dataclasses.fields(owner):
        value = getattr(owner, field.name)
        if not _has_type(value, field.type):
            raise InputError(f"{field.name} must be {_in_words(field.type)}, not {value!r}.")
        if not isinstance(value, numbers.Real):
            continue
        limits, number = declaration(type(owner), field.name), float(value)
        if limits.get("low") is not None and number < limits["low"]:
            raise InputError(f"{field.name} must be at least {limits['low']}, not {value}.")
        if limits.get("above") is not None and number <= limits["above"]:
            raise InputError(f"{field.name} must be over {limits['above']}, not {value}.")
        if limits.get("high") is not None and number > limits["high"]:
            raise InputError(f"{field.name} must be at most {limits['high']}, not {value}.")


def _has_type(value: Any, annotation: Any) -> bool:
    if get_origin(annotation) in (Union, types.UnionType):
        return any(_has_type(value, option) for option in get_args(annotation))
    if get_origin(annotation) is Literal:
        return value in get_args(annotation)
    if annotation is bool:
        return value in (True, False)
    if annotation is int:
        return isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if annotation is float:
        return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if annotation in (str, types.NoneType):
        return isinstance(value, annotation)
    return True  # richer values are checked where they are used


def _in_words(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "one of " + ", ".join(map(repr, get_args(annotation)))
    if get_args(annotation):
        return " or ".join(_in_words(option) for option in get_args(annotation))
    return _TYPE_NAMES.get(annotation, "None")
