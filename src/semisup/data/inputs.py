"""The three kinds of input, as the user gave them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse
from PIL import Image

from semisup.base.errors import InputError

Picture = Path | Image.Image


def digest(*parts: Any) -> bytes:
    """A hash of text and arrays."""
    total = hashlib.sha256()
    for part in parts:
        data = (
            np.ascontiguousarray(part).ravel().data
            if isinstance(part, np.ndarray)
            else str(part).encode(errors="replace")
        )
        total.update(hashlib.sha256(data).digest())
    return total.digest()


@dataclass
class Images:
    values: np.ndarray | list[Picture]
    """An (N, H, W, C) array, or pictures of any sizes."""
    kind: ClassVar[str] = "images"

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Images":
        return Images(self.values[rows] if isinstance(self.values, np.ndarray) else [self.values[i] for i in rows])

    def row_digests(self) -> list[bytes]:
        return [_picture_digest(picture) for picture in self.values]

    def digest(self) -> bytes:
        return digest(b"".join(self.row_digests()).hex())


@dataclass
class Texts:
    values: list[str]
    kind: ClassVar[str] = "text"

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Texts":
        return Texts([self.values[i] for i in rows])

    def row_digests(self) -> list[bytes]:
        return [digest(text) for text in self.values]

    def digest(self) -> bytes:
        return digest(*self.values)


@dataclass
class Table:
    values: pd.DataFrame | scipy.sparse.csr_array
    kind: ClassVar[str] = "tables"

    def __len__(self) -> int:
        return self.values.shape[0]

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.values.iloc[rows] if isinstance(self.values, pd.DataFrame) else self.values[rows])

    def digest(self) -> bytes:
        if isinstance(self.values, pd.DataFrame):
            return digest(list(self.values), pd.util.hash_pandas_object(self.values, index=False).to_numpy())
        return digest(self.values.shape, self.values.indptr, self.values.indices, self.values.data)


Inputs = Images | Texts | Table


def _picture_digest(picture: Picture | np.ndarray) -> bytes:
    if isinstance(picture, Path):
        try:
            with picture.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise InputError(f"The image {picture} cannot be read: {error.strerror}.") from None
    if isinstance(picture, Image.Image):
        return digest(picture.mode, picture.getpalette(), dict(picture.getexif()), np.asarray(picture), picture.size)
    return digest(picture.shape, picture.dtype, picture)
