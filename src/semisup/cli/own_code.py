"""Methods and functions in a user's own file, named as `file.py:Name`."""

import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from semisup.base.errors import InputError, unknown_name
from semisup.data.inputs import digest
from semisup.estimators.catalogue import method_class
from semisup.methods.method import Method

_REFERENCE = re.compile(r"(.+\.py):(\w+)")


def named_method(name: str) -> Method:
    """One of the catalogue, or the user's own class or object."""
    if not _REFERENCE.fullmatch(name):
        if name.endswith(".py"):
            raise InputError(f"Name the method's class too, as in {name}:MyMethod.")
        return method_class(name)()
    found = resolved(name)
    try:
        method = found() if isinstance(found, type) else found
    except TypeError as error:
        raise InputError(f"{name} cannot be made without arguments: {error}") from None
    if not isinstance(method, Method):
        raise InputError(f"{name} is no method. Derive it from semisup.methods.method.Method or NeuralMethod.")
    return method


def resolved(value: Any) -> Any:
    """What a reference names. Any other value stays as it is."""
    if not isinstance(value, str) or not (match := _REFERENCE.fullmatch(value)):
        return value
    contents = vars(_module(Path(match[1])))
    if match[2] not in contents:
        raise unknown_name(f"name in {match[1]}", match[2], [name for name in contents if name[0] != "_"])
    return contents[match[2]]


def _module(path: Path) -> ModuleType:
    name = f"own_{digest(path.resolve(), path.read_bytes()).hex()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path.resolve())
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)  # dataclasses look their module up
        sys.path.append(str(path.resolve().parent))  # it may import the files beside it
        try:
            spec.loader.exec_module(sys.modules[name])
        except Exception as error:
            del sys.modules[name]
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin
            ]
            where = f" at line {lines[-1]}" if lines else ""
            raise InputError(f"{path} fails{where}: {type(error).__name__}: {error}") from None
    return sys.modules[name]
