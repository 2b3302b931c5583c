"""Reading the two files of a saved model, and checking that they may be replaced."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from semisup.base.atomic import (
    check_writable,
    is_legacy_staging_directory,
    list_staging_directories,
    recover_interrupted_writes,
)
from semisup.base.errors import InputError
from semisup.base.ownership import OverwriteError, hash_file, verify_checksum

DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
_READ_ATTEMPTS = 3  # a concurrent save may replace the model between the two reads


def read_description(directory: Path) -> dict[str, Any]:
    path = directory / DESCRIPTION
    if not path.is_file():
        raise InputError(f"There is no model in {directory}: {DESCRIPTION} is missing.")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        description = json.loads(path.read_bytes())
        if description["format"] == "semisup" and isinstance(description["format_version"], int):
            return description
    raise InputError(f"{path} is damaged or is not a semisup model.")


def read_model_files(directory: Path, max_format_version: int) -> tuple[dict[str, Any], bytes]:
    """Return the description and the weights that it names by hash."""
    with contextlib.suppress(OSError):  # the directory may be read-only
        recover_interrupted_writes(directory, include_legacy=False)
    for _ in range(_READ_ATTEMPTS):
        description = read_description(directory)
        if description["format_version"] > max_format_version:
            raise InputError(f"The model in {directory} is from a newer semisup. Upgrade to open it.")
        # A save replaces the description first. Until it completes, the weights are in its staging directory.
        for parent in [directory, *list_staging_directories(directory)]:
            with contextlib.suppress(FileNotFoundError):
                weights = (parent / WEIGHTS).read_bytes()
                if hashlib.sha256(weights).hexdigest() == description.get("weights_sha256"):
                    return description, weights
    raise InputError(
        f"{directory / WEIGHTS} is missing, damaged or from another model. Copy the whole directory again."
    )


def check_model_directory(directory: Path) -> dict[str, Any]:
    """Raise unless a model can be saved in `directory` without loss. Return the description there, or `{}`."""
    check_writable(directory)
    _complete_legacy_save(directory)
    recover_interrupted_writes(directory)
    if not (directory / DESCRIPTION).exists() and not (directory / WEIGHTS).exists():
        return {}
    try:
        description = read_description(directory)
    except InputError:
        raise OverwriteError(f"{directory} holds a model that is not semisup's. Choose another directory.") from None
    if verify_checksum((directory / DESCRIPTION).read_bytes()) is False:
        raise OverwriteError.for_path(directory / DESCRIPTION, "save")
    if (directory / WEIGHTS).exists() and hash_file(directory / WEIGHTS) != description.get("weights_sha256"):
        raise OverwriteError.for_path(directory / WEIGHTS, "save")
    return description


def _complete_legacy_save(directory: Path) -> None:
    """Version 0.3 kept no journal, so recovery alone would discard the weights of a save that was killed midway."""
    for staging_directory in filter(is_legacy_staging_directory, list_staging_directories(directory)):
        with contextlib.suppress(InputError, FileNotFoundError):
            if hash_file(staging_directory / WEIGHTS) == read_description(directory).get("weights_sha256"):
                (staging_directory / WEIGHTS).replace(directory / WEIGHTS)
