"""Recognising files that semisup wrote and that are unchanged since. No other file is ever overwritten."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from semisup.base.errors import InputError

CHECKSUM_PLACEHOLDER = "semisup-sha256:" + "0" * 64
_CHECKSUM = re.compile(rb"semisup-sha256:([0-9a-f]{64})")
_HASH_ATTRIBUTE = "user.semisup.sha256"
_MAX_RECORDS = 5000


class OverwriteError(InputError):
    """An output path holds a file that is the user's."""

    @classmethod
    def for_path(cls, path: Path, producer: str) -> "OverwriteError":
        return cls(
            f"{path} is not from an earlier {producer}, or was edited since, and would be overwritten. "
            "Move or delete it, or choose another output path."
        )


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 of the file at `path`, or None if there is none."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def embed_checksum(content: bytes) -> bytes:
    """Fill in the first `CHECKSUM_PLACEHOLDER` of `content`, so that the file itself shows whether it was edited."""
    match = _CHECKSUM.search(content)
    assert match is not None
    before, after = content[: match.start(1)], content[match.end(1) :]
    return before + hashlib.sha256(before + after).hexdigest().encode() + after


def verify_checksum(content: bytes) -> bool | None:
    """Return whether `content` matches its embedded checksum, or None if it has none."""
    return None if _CHECKSUM.search(content) is None else embed_checksum(content) == content


def record_output(path: Path) -> None:
    """Record the hash of a file whose format has no room for a checksum.

    An extended attribute reaches other accounts and containers; the state directory also covers copies, and file
    systems without attributes. Either may be unavailable, which only makes a later overwrite fail.
    """
    file_hash = hash_file(path)
    assert file_hash is not None
    with contextlib.suppress(OSError, AttributeError):
        os.setxattr(path, _HASH_ATTRIBUTE, file_hash.encode())
    with contextlib.suppress(OSError, RuntimeError):
        directory = _get_record_directory()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (directory / file_hash).touch()
        if len(records := list(directory.iterdir())) > _MAX_RECORDS:
            for record in sorted(records, key=os.path.getmtime)[: _MAX_RECORDS // 10]:
                record.unlink()


def is_recorded_output(path: Path) -> bool:
    """Return whether `record_output` was called on a file with this content."""
    if (file_hash := hash_file(path)) is None:
        return False
    with contextlib.suppress(OSError, AttributeError):
        if os.getxattr(path, _HASH_ATTRIBUTE) == file_hash.encode():
            return True
    with contextlib.suppress(OSError, RuntimeError):
        return (_get_record_directory() / file_hash).exists()
    return False


def was_written_with(path: Path, siblings: Iterable[Path], max_delay_seconds: float = 5) -> bool:
    """Return whether `path` is no newer than its `siblings`: the only sign of an edit to an output of version 0.3."""
    times = [sibling.stat().st_mtime for sibling in siblings if sibling != path and sibling.exists()]
    return bool(times) and path.stat().st_mtime <= max(times) + max_delay_seconds


def _get_record_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "semisup", "outputs")
