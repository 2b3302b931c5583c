"""Features and translations on disk, found by the content that they were computed from."""

import contextlib
import sqlite3
from collections.abc import Iterator

from semisup.base.disk import cache_folder
from semisup.base.errors import warn

_MOST_BYTES = 3 * 10**9


def read_cached(keys: list[bytes]) -> dict[bytes, bytes]:
    found = {}
    with _optional(), contextlib.closing(_connect()) as database:
        for key in keys:
            if row := database.execute("SELECT vector FROM features WHERE key = ?", (key,)).fetchone():
                found[key] = row[0]
    return found


def write_cached(entries: dict[bytes, bytes]) -> None:
    """Store entries, and drop the oldest beyond the limit."""
    with _optional(), contextlib.closing(_connect()) as database, database:
        database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", entries.items())
        while (size := _size(database)) > _MOST_BYTES:
            (rows,) = database.execute("SELECT count(*) FROM features").fetchone()
            oldest = "SELECT rowid FROM features ORDER BY rowid LIMIT ?"
            database.execute(f"DELETE FROM features WHERE rowid IN ({oldest})", (rows - rows * _MOST_BYTES // size,))


def _size(database: sqlite3.Connection) -> int:
    pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return database.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pages}").fetchone()[0]


def _connect() -> sqlite3.Connection:
    cache_folder().mkdir(parents=True, exist_ok=True)
    path = cache_folder() / "features.sqlite"
    path.touch(mode=0o600)  # features tell much about the data, so other users may not read them
    database = sqlite3.connect(path, timeout=60)
    database.execute("PRAGMA auto_vacuum = FULL")  # or the file would not shrink with its rows
    database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, vector BLOB)")
    return database


@contextlib.contextmanager
def _optional() -> Iterator[None]:
    """The cache only saves time, so trouble with it never stops a fit."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        warn(f"The feature cache in {cache_folder()} cannot be used ({error}). Set SEMISUP_CACHE to another folder.")
