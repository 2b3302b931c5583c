"""The cache folder, and arrays that are too large to keep in memory."""

import math
import os
import tempfile
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import Tensor

MOST_BYTES_IN_MEMORY = 2**28


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "semisup")
    return Path(os.environ.get("SEMISUP_CACHE") or usual)


def is_large(size: int) -> bool:
    return size > MOST_BYTES_IN_MEMORY


def scratch_file() -> IO[bytes]:
    """It has no name, and is gone with its last user. It lies beside the cache, since /tmp is often memory."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache_folder())
    except OSError:  # in a container, the home folder may be read-only
        return tempfile.TemporaryFile()


class GrowingTensor:
    """Rows that arrive in chunks. A large result is mapped from disk, so the system holds what it has room for."""

    def __init__(self, rows: int) -> None:
        self.rows, self._chunks = rows, list[Tensor]()
        self._file: IO[bytes] | None = None

    def append(self, chunk: Tensor) -> None:
        if not self._chunks and is_large(self.rows * math.prod(chunk.shape[1:]) * chunk.element_size()):
            self._file, self._chunks = scratch_file(), [chunk[:0]]
        if self._file is None:
            self._chunks.append(chunk)
        else:  # written, not stored through the map, so that a full disk is an error and no crash
            self._file.write(chunk.contiguous().numpy().data)

    def finish(self) -> Tensor:
        if self._file is None:
            return torch.cat(self._chunks).contiguous()
        with self._file as file:
            file.flush()
            empty = self._chunks[0].numpy()
            return torch.from_numpy(np.memmap(file, empty.dtype, "r+", shape=(self.rows, *empty.shape[1:])))
