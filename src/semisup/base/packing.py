"""Registered dataclasses to and from JSON plus named tensors, with no pickle and no import by name."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from semisup.base.errors import InputError

SUPPLIED = {"supplied": True}
"""Metadata for a field that is not stored, because the caller of `unpack` provides it."""

type Migration = Callable[[dict[str, Any]], dict[str, Any]]

_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}
_FORMAT_1_MIGRATIONS: dict[str, Migration] = {}


def saved[T](name: str, migrate_format_1: Migration | None = None) -> Callable[[type[T]], type[T]]:
    """Register a dataclass for serialization. Its `name` and its constructor's fields become part of the format.

    `migrate_format_1` maps the unpacked fields of a format-1 file to the current constructor's arguments.
    """

    def register(cls: type[T]) -> type[T]:
        _CLASSES[name], _NAMES[cls] = cls, name
        if migrate_format_1 is not None:
            _FORMAT_1_MIGRATIONS[name] = migrate_format_1
        return cls

    return register


def pack(value: Any, tensors: dict[str, Tensor], path: str) -> Any:
    """Return JSON for `value`, and put its arrays into `tensors` under keys that start with `path`."""
    if isinstance(value, Tensor):
        tensors[path] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"type": "tensor", "key": path}
    if isinstance(value, np.ndarray):
        return pack(torch.tensor(np.ascontiguousarray(value)), tensors, path) | {"type": "array"}
    if isinstance(value, list | tuple):
        return [pack(item, tensors, f"{path}/{index}") for index, item in enumerate(value)]
    if isinstance(value, dict):
        items = {key: pack(item, tensors, f"{path}/{key}") for key, item in value.items()}
        return {"type": "dict", "items": items}
    if type(value) in _NAMES:
        stored = [f.name for f in dataclasses.fields(value) if f.init and f.metadata != SUPPLIED]
        fields = {name: pack(getattr(value, name), tensors, f"{path}/{name}") for name in stored}
        return {"type": _NAMES[type(value)], **fields}
    if isinstance(value, np.generic):
        return pack(value.item(), tensors, path)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise InputError(f"A {type(value).__name__} cannot be saved ({path}). Use numbers or text instead.")


def unpack(packed: Any, tensors: Mapping[str, Tensor], format_version: int, **supplied: Any) -> Any:
    if isinstance(packed, list):
        return [unpack(item, tensors, format_version, **supplied) for item in packed]
    if not isinstance(packed, dict):
        return packed
    match packed["type"]:
        case "tensor":
            return tensors[packed["key"]]
        case "array":
            return tensors[packed["key"]].numpy()
        case "dict":
            return {key: unpack(item, tensors, format_version, **supplied) for key, item in packed["items"].items()}
    cls = _CLASSES[packed["type"]]
    fields = {key: unpack(item, tensors, format_version, **supplied) for key, item in packed.items() if key != "type"}
    fields |= {f.name: supplied[f.name] for f in dataclasses.fields(cls) if f.metadata == SUPPLIED}
    if format_version == 1 and (migrate := _FORMAT_1_MIGRATIONS.get(packed["type"])):
        fields = migrate(fields)
    return cls(**fields)
