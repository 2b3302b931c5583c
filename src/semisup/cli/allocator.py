"""Memory settings for a process that the command line owns."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -4, -8


def keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the system after every step.

    Mapping them again costs more page faults than the step costs arithmetic. Call this before importing PyTorch.
    """
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    # Arrow's own allocator reserves gigabytes, which count against a cluster's `ulimit`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_TOP_PAD, 2**26)
    mallopt(_M_ARENA_MAX, 1)  # what a thread kept in an arena of its own would be lost to the others
