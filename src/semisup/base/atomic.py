"""Replacing a set of files as one transaction."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from semisup.base.errors import InputError
from semisup.base.ownership import hash_file

_STAGING_PREFIX, _LOCK, _JOURNAL = ".writing-", ".lock", ".journal"
_OUTPUT_SUFFIXES = {".csv", ".tsv", ".jsonl", ".parquet", ".json", ".safetensors", ".html", ".svg", ".onnx", ".pt"}
# The lock is held, or another process is removing the staging directory.
_LOCK_ERRORS = Timeout, FileNotFoundError, FileExistsError


def check_writable(directory: Path) -> None:
    """Raise unless `directory` can be written, or created."""
    nearest = next(path for path in [directory, *directory.absolute().parents] if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, but the results need a directory.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"The directory {nearest} is not writable. Choose another.")


@contextlib.contextmanager
def write_files_atomically(directory: Path) -> Iterator[Path]:
    """Yield a staging directory whose files replace those in `directory`, in name order, once all are written.

    The journal is the commit point: `recover_interrupted_writes` completes a write that has one, and discards others.
    """
    directory.mkdir(parents=True, exist_ok=True)
    recover_interrupted_writes(directory)
    with _lock_new_staging_directory(directory) as staging_directory:
        try:
            yield staging_directory
            _write_journal(staging_directory)
        finally:
            _complete_write(staging_directory)


def list_staging_directories(directory: Path) -> list[Path]:
    staging_directories = []
    for path in directory.glob(f"{_STAGING_PREFIX}*"):
        with contextlib.suppress(OSError):  # its writer has just finished, or is another user
            has_only_outputs = all(entry.suffix.lower() in _OUTPUT_SUFFIXES for entry in path.iterdir())
            if not path.is_symlink() and (has_only_outputs or not is_legacy_staging_directory(path)):
                staging_directories.append(path)
    return staging_directories


def is_legacy_staging_directory(path: Path) -> bool:
    """Version 0.3 staged files with no lock and no journal."""
    return not (path / _LOCK).exists() and not (path / _JOURNAL).exists()


def recover_interrupted_writes(directory: Path, include_legacy: bool = True) -> None:
    """Complete or discard the writes of killed processes. A running writer holds the lock on its staging directory."""
    for staging_directory in list_staging_directories(directory):
        if include_legacy or not is_legacy_staging_directory(staging_directory):
            with contextlib.suppress(*_LOCK_ERRORS), FileLock(staging_directory / _LOCK, timeout=0):
                _complete_write(staging_directory)


@contextlib.contextmanager
def _lock_new_staging_directory(directory: Path) -> Iterator[Path]:
    while True:
        staging_directory = Path(tempfile.mkdtemp(prefix=_STAGING_PREFIX, dir=directory))
        lock = FileLock(staging_directory / _LOCK, timeout=0)
        # Until it is locked, a concurrent recovery may take the directory for a killed process's.
        with contextlib.suppress(*_LOCK_ERRORS):
            lock.acquire()
            break
    try:
        yield staging_directory
    finally:
        lock.release()


def _write_journal(staging_directory: Path) -> None:
    """Record the hash of each file to be replaced, so that recovery spares a file that is edited after a kill."""
    replaced_hashes = {}
    for file in sorted(staging_directory.iterdir()):
        if file.name == _LOCK:
            continue
        _sync_file(file)
        target = staging_directory.parent / file.name
        replaced_hashes[file.name] = hash_file(target)
        if target.is_file():
            with contextlib.suppress(OSError, LookupError):  # only a member may assign a group
                shutil.chown(file, group=target.stat().st_gid)
            shutil.copymode(target, file)
    (staging_directory / _JOURNAL).write_text(json.dumps(replaced_hashes), encoding="utf-8")
    _sync_file(staging_directory / _JOURNAL)


def _complete_write(staging_directory: Path) -> None:
    try:
        replaced_hashes = json.loads((staging_directory / _JOURNAL).read_bytes())
    except (FileNotFoundError, ValueError):
        replaced_hashes = {}
    files = [file for file in sorted(staging_directory.iterdir()) if file.name in replaced_hashes]
    unchanged = [file for file in files if hash_file(file.parent.parent / file.name) == replaced_hashes[file.name]]
    for file in unchanged:
        file.replace(staging_directory.parent / file.name)
    (staging_directory / _JOURNAL).unlink(missing_ok=True)
    shutil.rmtree(staging_directory, ignore_errors=True)


def _sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
