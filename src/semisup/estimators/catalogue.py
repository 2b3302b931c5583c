"""Methods by name."""

import copy
import dataclasses
from typing import Any

from semisup import methods
from semisup.auto.auto import Auto
from semisup.base.errors import InputError, unknown_name
from semisup.base.settings import check_settings, declaration
from semisup.engine.recipe import Recipe
from semisup.methods.method import Method

_CLASSES: list[type[Method]] = [Auto]
_CLASSES += [value for value in vars(methods).values() if isinstance(value, type) and issubclass(value, Method)]
METHODS = {cls.name: cls for cls in sorted(_CLASSES, key=lambda cls: (cls.family or "", cls.name))}


def method_class(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    return METHODS[name]


def checked_method(method: Any) -> Method:
    """A private copy of a method given by name, as a class or as an object."""
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    if isinstance(method, str):
        return method_class(method)()
    if not isinstance(method, Method):
        raise InputError(f"method must be a name or a method object such as FixMatch(), not {method!r}.")
    check_settings(method)
    return copy.deepcopy(method)


def describe(cls: type[Method]) -> dict[str, Any]:
    own_first = sorted(dataclasses.fields(cls), key=lambda field: field.name in Recipe.__dataclass_fields__)
    return {
        "name": cls.name,
        "family": cls.family,
        "tasks": list(cls.tasks),
        "inputs": list(cls.inputs),
        "paper": cls.citation,
        "summary": cls.summary(),
        "parameters": {f.name: {"default": f.default, "help": declaration(cls, f.name)["help"]} for f in own_first},
    }
