"""Text files, optionally compressed, to strings."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import charset_normalizer
import pyarrow

from semisup.base.errors import InputError, listed, warn

# Among the Windows code pages for Latin letters no detector is reliable, so only the commonest is a candidate.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp932", "gb18030"]
_OPENING_FENCE = re.compile(r"\s*(?:[^\n]*\n){0,3}?(```+|~~~+)[\w-]*[ \t]*\n")


def _read_zip_member(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path} must contain one file, but contains {len(names)}: {listed(names, 5)}. Unzip it.")
        return archive.read(names[0])


DECOMPRESSORS: dict[str, Callable[[Path], bytes]] = {
    ".gz": lambda path: gzip.decompress(path.read_bytes()),
    ".bz2": lambda path: bz2.decompress(path.read_bytes()),
    ".xz": lambda path: lzma.decompress(path.read_bytes()),
    ".zst": lambda path: pyarrow.input_stream(pyarrow.py_buffer(path.read_bytes()), compression="zstd").read(),
    ".zip": _read_zip_member,
}


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix that names the format of `path`: `.csv` for both `a.csv` and `a.CSV.gz`."""
    return (Path(path.stem) if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, decompressed if its suffix is in `DECOMPRESSORS`."""
    try:
        return DECOMPRESSORS.get(path.suffix.lower(), Path.read_bytes)(path)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a {path.suffix[1:]} file. {error}") from None


def read_text(path: Path, encoding: str | None) -> str:
    """Return the text of `path` with `\\n` line endings, and without a Markdown code fence around it."""
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(_decode_file(path, encoding), final=True)
    if opening := _OPENING_FENCE.match(text):
        body, closing, trailer = text[opening.end() :].rpartition(f"\n{opening[1]}")
        # A fence on a later line may be inside a quoted cell, and then the delimited data continues after it.
        if closing and '"' not in opening[0] and trailer.strip().count("\n") < 3:
            return body
    body, _, last_line = text.rstrip().rpartition("\n")
    return body if last_line == "```" else text


def _decode_file(path: Path, encoding: str | None) -> str:
    content = read_bytes(path)
    with contextlib.suppress(UnicodeDecodeError):  # valid UTF-8 is that, even beside files that need `encoding`
        if "\0" not in (text := content.decode("utf-8-sig")):
            return text
    candidates = {"cp_isolation": [encoding], "threshold": 1.0} if encoding else {"cp_isolation": _ENCODINGS}
    match = charset_normalizer.from_bytes(content, **candidates).best()
    if match is None:
        raise InputError(f"{path} is not text in {encoding or 'a usual encoding'}. Name its encoding with --encoding.")
    if not encoding and not match.encoding.startswith("utf"):
        warn(f"{path} is not UTF-8, and was read as {match.encoding}. If its letters come out wrong, use --encoding.")
    return str(match)
