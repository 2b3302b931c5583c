"""Finished runs on disk, each under a hash of all that decides its result."""

import contextlib
import inspect
import json
from pathlib import Path
from typing import Any

from semisup.base.atomic import write_files_atomically
from semisup.base.processes import launched_rank
from semisup.methods.method import Method

RUNS = "finished-runs"


class Store:
    """Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None, resume: bool) -> None:
        self.folder, self.resume = folder and folder / RUNS, resume

    def read(self, key: str) -> dict[str, Any] | None:
        if self.folder is not None and self.resume:
            with contextlib.suppress(FileNotFoundError, ValueError):  # a damaged run is simply repeated
                return json.loads((self.folder / f"{key}.json").read_bytes())
        return None

    def write(self, key: str, outcome: dict[str, Any]) -> None:
        if self.folder is not None and launched_rank() == 0:
            with write_files_atomically(self.folder) as staging_directory:
                (staging_directory / f"{key}.json").write_text(json.dumps(outcome), encoding="utf-8")


def fingerprint(method: Method) -> list[Any] | None:
    """A method's attributes, and the files with a user's own code, so that editing one repeats its runs.

    None if that cannot tell two methods apart, as with code in a notebook or a closure. Such runs are never reused.
    """
    values = vars(method)
    objects = [value for value in values.values() if type(value).__module__ != "builtins" or callable(value)]
    parts = [*type(method).__mro__[:-1], *(value if inspect.isroutine(value) else type(value) for value in objects)]
    own = [part for part in parts if str(part.__module__).partition(".")[0] not in ("semisup", "abc", "numpy")]
    described = {name: getattr(value, "__qualname__", repr(value)) for name, value in values.items()}
    if any("<" in part.__qualname__ for part in own) or "..." in str(described):
        return None
    try:
        return [described, *(Path(inspect.getfile(part)).read_bytes() for part in own)]
    except (OSError, TypeError):
        return None
