"""Suppressing the log messages and progress bars of the model libraries."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def suppress_logs(logger_name: str) -> Iterator[None]:
    """Drop records below ERROR. Import the library first, since it sets its logger's level on import."""
    logger = logging.getLogger(logger_name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextlib.contextmanager
def quiet_transformers() -> Iterator[None]:
    """Loading a backbone without its head makes transformers print a table and a progress bar."""
    from transformers.utils.logging import disable_progress_bar, enable_progress_bar, is_progress_bar_enabled

    was_enabled = is_progress_bar_enabled()
    disable_progress_bar()
    try:
        with suppress_logs("transformers"):
            yield
    finally:
        if was_enabled:
            enable_progress_bar()
