"""The `name@revision` syntax, and the revisions that the default encoders are pinned to."""

from pathlib import Path

PINNED_REVISIONS = {
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    "intfloat/e5-base-v2": "f52bf8ec8c7124536f0efb74aca902b2995e5bcd",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "timm/vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
}


def is_local(name: str) -> bool:
    return Path(name).is_absolute() or Path(name).is_dir()


def split_revision(name: str) -> tuple[str, str | None]:
    """Return the repository and the requested revision, which defaults to the pinned one. A path is not split."""
    if is_local(name):
        return name, None
    repository_id, _, revision = name.partition("@")
    return repository_id, revision or PINNED_REVISIONS.get(repository_id)
