"""Finding a pretrained model's files: in a local directory, in the cache or on the Hugging Face Hub."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from semisup.base.clock import Clock
from semisup.base.errors import InputError, listed
from semisup.networks.pretrained.files import (
    CONFIG_PATTERNS,
    MODULE_PATTERN,
    WEIGHT_PATTERNS,
    hash_files,
    is_image_model,
    is_timm_model,
    list_missing_files,
    list_weight_files,
)
from semisup.networks.pretrained.names import is_local, split_revision
from semisup.networks.pretrained.quiet import suppress_logs
from semisup.networks.pretrained.sentence_config import list_missing_module_files

# A repository need not have these, but if it does they change the features.
_OPTIONAL_CONFIGS = {
    "1_Pooling/config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "preprocessor_config.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
}


def repository(name: str) -> str | None:
    """The directory, or the Hub repository with any `@revision`, that `name` stands for."""
    if any(Path(name, file).is_file() for file in ("config.json", "modules.json")):
        return str(Path(name).resolve())
    model_name, separator, revision = name.partition("@")
    if "/" in model_name:
        return name.removeprefix("hf-hub:")
    repository_id = _find_timm_repository(model_name)
    return repository_id and repository_id + separator + revision


def locate_for_fit(name: str, clock: Clock) -> tuple[Path, str]:
    """Return the directory and revision of `name` or `name@revision`, with every file that affects its output."""
    name, revision = split_revision(name)
    if is_local(name):
        directory = Path(name)
        _require_files(directory, list_missing_files(directory) + list_missing_module_files(directory))
        return directory, hash_files(list_weight_files(directory))

    def list_missing(snapshot: Path) -> list[str]:
        return (
            list_missing_files(snapshot)
            or list_missing_module_files(snapshot)
            or _list_uncached_configs(name, snapshot)
        )

    snapshot = _get_snapshot(name, revision, clock, list_missing)
    return snapshot, snapshot.name


def locate_revision(name: str, revision: str, model_directory: Path | None, extra_files: Sequence[str]) -> Path:
    """Return the directory of a fitted model's encoder, which must also contain `extra_files`.

    A saved model's `model_directory` may hold a copy that is named after the revision.
    """

    def list_missing(directory: Path) -> list[str]:
        return list_missing_files(directory) + [file for file in extra_files if not (directory / file).exists()]

    if model_directory is not None and (model_directory / revision).is_dir():
        directory = model_directory / revision
    elif is_local(name):
        directory = Path(name)
    else:
        return _get_snapshot(name, revision, Clock(verbose=None), list_missing)
    _require_files(directory, list_missing(directory))
    if is_local(name) and hash_files(list_weight_files(directory)) != revision:  # a Hub revision is a commit hash
        raise InputError(f"The weights in {directory} are not those that this model was trained on. Restore them.")
    return directory


def _find_timm_repository(name: str) -> str | None:
    import timm

    if not timm.is_model(name):
        return None
    architecture = name.partition(".")[0]
    tagged_names = timm.list_pretrained(f"{architecture}.*")
    if not tagged_names:
        raise InputError(f"timm has no pretrained weights for {architecture!r}. Choose from timm.list_pretrained().")
    if name not in (architecture, *tagged_names):
        raise InputError(f"timm has no pretrained weights named {name!r}. Choose from {listed(tagged_names)}.")
    return timm.get_pretrained_cfg(name).hf_hub_id


def _require_files(directory: Path, missing: list[str]) -> None:
    if missing:
        raise InputError(
            f"The directory {directory} holds no complete model: it lacks {', '.join(missing)}. "
            "Copy all of the model's files there, or call save_pretrained on both the model and its tokenizer."
        )


def _get_snapshot(name: str, revision: str | None, clock: Clock, list_missing: Callable[[Path], list[str]]) -> Path:
    """Return the cached snapshot, without any request if `list_missing` finds it complete."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except HFValidationError:
        raise InputError(f"The network {name!r} is neither a directory nor a Hub name such as 'owner/model'.") from None
    snapshot = Path(config).parent if isinstance(config, str) else None
    if snapshot is not None and not list_missing(snapshot):
        return snapshot
    for weight_pattern in WEIGHT_PATTERNS:
        try:
            downloaded = _download_snapshot(name, revision, weight_pattern, clock)
        except Exception as error:  # the Hub's client, its HTTP library and the disk each have their own
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
            raise _build_download_error(name, reason, snapshot, list_missing) from error
        if any(downloaded.glob(weight_pattern)):
            break
    if not (missing := list_missing(downloaded)):
        return downloaded
    if _read_cached_listing(name, downloaded) is None:  # offline, the client returns a partial snapshot as it is
        raise _build_download_error(name, "the Hub is unreachable", downloaded, list_missing)
    raise InputError(
        f"The repository {name!r} holds no complete timm or transformers model for PyTorch: "
        f"it lacks {', '.join(missing)}. Set network to another model."
    )


def _download_snapshot(name: str, revision: str | None, weight_pattern: str, clock: Clock) -> Path:
    from huggingface_hub import snapshot_download

    class DownloadBar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"disable": not clock.shows_progress, "leave": False})

    patterns = [*CONFIG_PATTERNS, MODULE_PATTERN, weight_pattern]
    with clock.paused(), suppress_logs("huggingface_hub"):
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=DownloadBar))


def _read_cached_listing(name: str, snapshot: Path) -> set[str] | None:
    """Return the repository's file names, if `snapshot_download` has cached them."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return {file.path for file in get_cached_repo_tree(name, revision=snapshot.name)}
    except CachedRepoTreeNotFoundError:
        return None


def _list_uncached_configs(name: str, snapshot: Path) -> list[str]:
    """Return the optional configs that the repository has, or may have, and `snapshot` lacks."""
    if (listing := _read_cached_listing(name, snapshot)) is not None:
        return sorted(file for file in _OPTIONAL_CONFIGS & listing if not (snapshot / file).exists())
    # `from_pretrained` downloads single files into `blobs`, with no listing and no README.
    may_be_partial = (snapshot.parents[1] / "blobs").is_dir() and not (snapshot / "README.md").exists()
    config = "preprocessor_config.json" if is_image_model(snapshot) else "modules.json"
    if may_be_partial and not is_timm_model(snapshot) and not (snapshot / config).exists():
        return [f"{config} (if the repository has none, set network to {snapshot})"]
    return []


def _build_download_error(
    name: str, reason: str, snapshot: Path | None, list_missing: Callable[[Path], list[str]]
) -> InputError:
    if snapshot is not None and (missing := list_missing(snapshot)):
        return InputError(
            f"The cached copy of {name!r} lacks {', '.join(missing)}, and the download failed ({reason}). "
            "Run once with a connection, or set network to a complete local model directory."
        )
    return InputError(
        f"The pretrained model {name!r} is not on this machine and could not be downloaded ({reason}). "
        "Check the name, any @revision and the connection, or set network to a local model folder. "
        "These need no download: network 'small-cnn' for images and 'tfidf' for text."
    )
