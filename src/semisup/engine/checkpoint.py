"""A run's memory of what it has done, and the file that carries it to a later run."""

import io
import os
import pickle
import time
from pathlib import Path
from typing import Any

import torch

from semisup.base.atomic import write_files_atomically
from semisup.base.errors import InputError
from semisup.base.processes import Processes

FILE_NAME = "semisup-checkpoint.pt"
_FORMAT = 1
_SHORTEST_INTERVAL = 5.0
_TIME_SHARE = 0.01


class Checkpoint:
    """Entries are tensors and plain values. Without a folder, nothing is written."""

    def __init__(self, folder: str | os.PathLike[str] | None, processes: Processes) -> None:
        self.path = None if folder is None else Path(folder) / FILE_NAME
        self.processes = processes
        self.entries: dict[str, Any] = {}
        self.identity: dict[str, Any] = {}
        self._due = time.perf_counter() + _SHORTEST_INTERVAL

    def open(self, identity: dict[str, Any], resume: bool) -> None:
        """Take up an earlier run's entries, if it had the same `identity`: its data and settings."""
        self.identity = identity
        # The first process reads for all, since other machines may not share its disk.
        stored = self.processes.from_first(self._read() if self.processes.is_first else None)
        if isinstance(stored, InputError):
            raise stored
        if stored is None or not resume:
            return
        before = stored["identity"]
        changed = [name for name in before if before[name] != identity.get(name)]
        if changed:
            differences = [
                f"other {name.removeprefix('#')}"
                if name[0] == "#"
                else f"{name}={before.get(name)}, not {identity.get(name)}"
                for name in (["method"] if "method" in changed else changed)
            ]
            raise InputError(
                f"The checkpoint {self.path} is from a run with {'; '.join(differences)}. "
                "Use what that run used, or start afresh by deleting the checkpoint."
            )
        self.entries = stored["entries"]

    @property
    def due(self) -> bool:
        return self.path is not None and time.perf_counter() >= self._due

    def write(self) -> None:
        if self.path is None:
            return
        began = time.perf_counter()
        if self.processes.is_first:
            with write_files_atomically(self.path.parent) as staging_directory:
                # Through memory, because PyTorch reports a full disk as an internal error.
                torch.save(
                    {"format": _FORMAT, "identity": self.identity, "entries": self.entries}, content := io.BytesIO()
                )
                (staging_directory / FILE_NAME).write_bytes(content.getbuffer())
        now = time.perf_counter()
        self._due = now + max(_SHORTEST_INTERVAL, (now - began) / _TIME_SHARE)

    def _read(self) -> dict[str, Any] | InputError | None:
        if self.path is None or not self.path.exists():
            return None
        try:
            stored = torch.load(self.path, map_location="cpu", weights_only=True)
            if stored["format"] == _FORMAT:
                return stored
        except (RuntimeError, EOFError, LookupError, TypeError, ValueError, OSError, pickle.UnpicklingError):
            pass
        return InputError(f"The checkpoint {self.path} is damaged or from another version. Move or delete it.")
