"""Recognising exhausted memory, which each library reports in its own way."""

import errno
import re

_MESSAGE = re.compile(
    r"out of memory|(can't|cannot|could not|failed to|unable to) allocate|not enough memory|bad_alloc|bad allocation"
    r"|alloc_failed|allocation failure|alloc of size \d+ failed"
    # Under an address-space limit, thread stacks and shared libraries are the first mappings to fail.
    r"|can't start new thread|failed to launch worker thread|failed to map segment",
    re.IGNORECASE,
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception that it was raised in handling, reports a failed allocation."""
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        # Parsers' errors quote users' text, which may contain any words.
        is_library_error = isinstance(error, RuntimeError | ImportError) or type(error).__name__ == "ArrowException"
        if "OutOfMemory" in type(error).__name__ or (is_library_error and _MESSAGE.search(str(error))):
            return True
        error = error.__cause__ or error.__context__
    return False
