"""The program's entry point."""

import atexit
import contextlib
import gc
import importlib
import os
import sys
import time
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from semisup.base.errors import DivergenceError, InputError, SemisupWarning
from semisup.base.memory import is_out_of_memory
from semisup.base.terminal import EscapingStream
from semisup.cli.allocator import keep_freed_memory
from semisup.cli.arguments import build_parser

_BAD_INPUT, _FAILED, _INTERRUPTED = 2, 1, 130
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_TO_CONTINUE = {"fit": " Run the same command with --resume to continue.", "compare": " Run it again to continue."}
_OUT_OF_MEMORY = (
    "Out of memory. Make more memory available, or use fewer rows or columns. "
    "In training, a smaller --batch-size, --image-size or --network also needs less."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    started = time.perf_counter()
    with contextlib.redirect_stderr(EscapingStream(sys.stderr)):  # usage errors echo the arguments
        arguments = build_parser().parse_args(argv)
    arguments.started = started
    try:
        command = importlib.import_module(f"semisup.cli.{arguments.command}")
        with warnings.catch_warnings(), contextlib.redirect_stdout(EscapingStream(sys.stdout)):
            warnings.simplefilter("default", SemisupWarning)
            warnings.showwarning = _show_warning
            command.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return _fail(f"Interrupted.{_TO_CONTINUE.get(arguments.command, '')}", _INTERRUPTED)
    except Exception as error:
        if is_out_of_memory(error):
            traceback.clear_frames(error.__traceback__)  # frees the arrays, since printing needs memory too
            on_gpu = "cuda" in str(error).lower()
            return _fail(_OUT_OF_MEMORY + " The GPU's memory ran out; --device cpu avoids it." * on_gpu, _FAILED)
        if isinstance(error, OSError) and error.filename:
            return _fail(f"{error.filename}: {error.strerror}.", _BAD_INPUT)
        if isinstance(error, InputError | OSError | DivergenceError):
            return _fail(error, _FAILED if isinstance(error, DivergenceError) else _BAD_INPUT)
        raise
    return 0


def run() -> NoReturn:
    keep_freed_memory()
    # Imports make many objects that stay, and the collector would walk them again and again as they grow.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    statuses: list[int] = []
    atexit.register(_skip_teardown, statuses)  # registered first, so it runs after the libraries' exit handlers
    statuses.append(main())
    sys.exit(statuses[0])


def _skip_teardown(statuses: list[int]) -> None:
    """Destroying PyTorch's objects costs most of a second and 100 MB. A user's own module may have files to flush."""
    if statuses and not any(name.startswith("own_") for name in sys.modules):
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(statuses[0])


def _fail(message: object, status: int) -> int:
    print(f"semisup: {message}", file=EscapingStream(sys.stderr))
    return status


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"warning: {message}", file=EscapingStream(sys.stderr))
