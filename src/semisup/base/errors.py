"""The errors and warnings that users meet."""

import difflib
import warnings
from collections.abc import Iterable

from semisup.base.terminal import escape_control_characters


class InputError(ValueError):
    """The data or a setting cannot be used. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return escape_control_characters(super().__str__())


class BudgetError(InputError):
    """Work that cannot be shortened does not fit into the time budget."""


class DivergenceError(RuntimeError):
    """Training produced NaN or infinite values."""


class SemisupWarning(UserWarning):
    """The work went on, but its result may not be what was meant."""


def warn(message: str) -> None:
    warnings.warn(escape_control_characters(message), SemisupWarning, stacklevel=2)


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(f'{feature} needs more packages. In semisup\'s folder, run: pip install ".[{extra}]"')


def listed(values: Iterable[object], most: int = 20) -> str:
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown_name(what: str, name: object, choices: Iterable[str], hint: str = "") -> InputError:
    choices = list(choices)
    close = difflib.get_close_matches(str(name), choices, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    known = f" Choose from {listed(choices, 40)}." if choices else ""
    return InputError(f"There is no {what} {name!r}.{guess}{known} {hint}".rstrip())
