"""A directory tree of images to paths, labels and splits."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from semisup.base.errors import InputError, listed
from semisup.data.decoding import IMAGE_SUFFIXES
from semisup.data.file_types import check_file_content, check_file_suffixes, get_media_type
from semisup.data.label_markers import UNLABELED_PATTERN
from semisup.data.structured_labels import make_task_error
from semisup.data.table_files import is_table_file

TRAIN, VALIDATION, TEST, UNLABELED = "train", "validation", "test", "unlabeled"
_SYSTEM_DIRECTORY = re.compile(
    r"\..*|__macosx|__pycache__|@(eadir|recycle|recently-snapshot|__thumb|tmp|sharebin)|#(recycle|snapshot)"
    r"|\$recycle\.bin|recycler|system volume information|lost\+found|_vti_cnf",
    re.IGNORECASE,
)
_FILLER = r"(data|sets?|datasets?|splits?|dir|folder|pool|images?|imgs?|photos?|pics|pictures|samples|files|seg)"
_ROLE_PATTERNS = {
    UNLABELED: rf"((train|extra) )?({UNLABELED_PATTERN})( train)?",
    TRAIN: "train(ing)?|trainval|(train )?labell?ed( train)?",
    VALIDATION: "val|valid|validate|validation|dev|eval|evaluation",
    TEST: "test(ing|s)?|hold ?out|held ?out",
}
_IMAGE_DIRECTORY = re.compile(r"(.* )?(images?|imgs?|jpegimages|photos?|frames|rgb|inputs?|originals?|left ?img)( .*)?")
_ANNOTATION_NAME = (
    r"masks?|labels?|annot(ation)?s?|anns?|gts?|gtfine|ground ?truths?|segs?|segmentations?(class|object)?|trimaps"
)
_ANNOTATION_SUFFIXES = (*IMAGE_SUFFIXES, ".txt", ".xml", ".json", ".npy", ".mat")
_MASK_FILE = re.compile(r"(.+?)[-_. ](mask|seg|segmentation|gt|label)([-_]\d+)?", re.IGNORECASE)
_ANNOTATION_REMEDY = (
    "To classify whole images, remove the annotations and keep one directory per class. "
    "If these directories are the classes, pass --task classify."
)


def scan_image_directory(root: Path, *, uses_labels: bool, checks_task: bool) -> pd.DataFrame:
    """Return each image's `path`, `label` and `split`. The label is "" if it has none, and then the split is `TRAIN`.

    With `uses_labels`, an ambiguous layout is an error. With `checks_task`, so is the layout of another task.
    """
    files_by_directory = _list_files(root)
    image_paths = {
        parts: [root.joinpath(*parts, name) for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
        for parts, names in files_by_directory.items()
    }
    image_paths = {parts: paths for parts, paths in image_paths.items() if paths}
    _check_has_images(root, files_by_directory, sum(map(len, image_paths.values())), checks_task)
    if checks_task:
        _check_annotation_directories(root, files_by_directory)
        _check_mask_files([path for paths in image_paths.values() for path in paths])
    if _has_splits_within_classes(image_paths):
        image_paths = {(*parts[1::-1], *parts[2:]): paths for parts, paths in image_paths.items()}
    has_splits = _has_splits(root, image_paths, uses_labels, checks_task)
    records = []
    for parts, paths in image_paths.items():
        split, label = _get_split_and_label(parts, has_splits)
        records += [(path, format_path(label), split) for path in paths]
    images = pd.DataFrame(records, columns=["path", "label", "split"], dtype=object)
    training_labels = set(images["label"][images["split"] == TRAIN]) - {""}
    for split in (VALIDATION, TEST):
        labels = set(images["label"][images["split"] == split]) - {""}
        if len(labels) == 1 and training_labels and _fold_case(labels).isdisjoint(_fold_case(training_labels)):
            images.loc[images["split"] == split, "label"] = ""  # test/images/ exists only to suit ImageFolder
    images.loc[images["label"] == "", "split"] = TRAIN
    return images


def format_path(path: Path | str) -> str:
    r"""Return the path as valid Unicode, with bytes that are not UTF-8 written as \xNN."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _list_files(root: Path) -> dict[tuple[str, ...], list[str]]:
    """Return the visible file names of each directory, keyed by its path components below `root`."""
    files_by_directory = {}
    for parent, directory_names, file_names in os.walk(root, followlinks=True):
        directory = Path(parent)
        ancestors = {path.resolve() for path in [directory, *directory.parents]} if directory_names else set()
        directory_names[:] = sorted(
            name
            for name in directory_names
            if not _SYSTEM_DIRECTORY.fullmatch(name) and (directory / name).resolve() not in ancestors
        )
        files_by_directory[directory.relative_to(root).parts] = sorted(name for name in file_names if name[0] != ".")
    return files_by_directory


def _normalize_name(name: str) -> str:
    """Return lower-case words without digits or punctuation: `TrainSet_2017` becomes `train set`."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _fold_case(labels: set[str]) -> set[str]:
    return {label.casefold() for label in labels}


@functools.lru_cache(maxsize=1024)
def _get_role(name: str) -> str | None:
    """Return the split that a directory name stands for, or `UNLABELED`."""
    words = _normalize_name(name)
    for role, pattern in _ROLE_PATTERNS.items():
        if re.fullmatch(rf"({_FILLER} ?)*({pattern})( ?{_FILLER})*", words):
            return role
    return None


def _has_splits_within_classes(directories: Collection[tuple[str, ...]]) -> bool:
    """Return whether the layout is cat/train, cat/test, dog/train and so on."""
    class_directories = [parts for parts in directories if parts and _get_role(parts[0]) != UNLABELED]
    roles = {_get_role(parts[1]) if len(parts) > 1 else None for parts in class_directories}
    return {TRAIN} < roles <= {TRAIN, VALIDATION, TEST} and not any(_get_role(parts[0]) for parts in class_directories)


def _has_splits(root: Path, directories: Collection[tuple[str, ...]], uses_labels: bool, checks_task: bool) -> bool:
    """`train` and `test` are also names of classes, such as beside `bus` and `car`."""
    roles = {parts[0]: _get_role(parts[0]) for parts in directories if parts}
    splits = {name: role for name, role in roles.items() if role in (TRAIN, VALIDATION, TEST)}
    other_names = [name for name, role in roles.items() if role is None]
    if not other_names:
        return bool(splits)
    has_several_splits = TRAIN in splits.values() and len(set(splits.values())) > 1
    has_classes = len({parts[1] for parts in directories if len(parts) > 1 and splits.get(parts[0]) == TRAIN}) > 1
    is_certain = has_several_splits and has_classes
    is_likely = (has_several_splits or has_classes) and len(other_names) <= 3
    if (uses_labels and is_certain) or (checks_task and is_likely):
        raise InputError(
            f"{root} has the splits {listed(splits)}, but also images in {listed(other_names, 5)}. Move those into a "
            f"split or into {root / 'unlabeled'}, or pass one split as DATA and the others as --validation and --test."
            + ("" if is_certain else " If all of these directories are classes, pass --task classify.")
        )
    return False


def _get_split_and_label(parts: tuple[str, ...], has_splits: bool) -> tuple[str, str]:
    split = TRAIN
    if has_splits and parts and (role := _get_role(parts[0])) in (TRAIN, VALIDATION, TEST):
        split, outer_name, parts = role, parts[0], parts[1:]
        # Archives unpack to seg_train/seg_train/cat. In train/train/1.png, the second is a class.
        if len(parts) > 1 and (parts[0] == outer_name or _normalize_name(parts[0]) in ("labeled", "labelled")):
            parts = parts[1:]
    return split, "" if not parts or _get_role(parts[0]) == UNLABELED else parts[0]


def _check_has_images(
    root: Path, files_by_directory: dict[tuple[str, ...], list[str]], image_count: int, checks_task: bool
) -> None:
    if image_count and not checks_task:
        return
    files = [(parts, name) for parts, names in files_by_directory.items() for name in names]
    media_paths = [root.joinpath(*parts, name) for parts, name in files if get_media_type(name)]
    if len(media_paths) > 4 * image_count:  # the images, if any, are cover art
        check_file_suffixes(media_paths)
    if image_count:
        return
    paths = [root.joinpath(*parts, name) for parts, name in files]
    check_file_suffixes(paths)
    table_paths = list(filter(is_table_file, paths))
    for path in table_paths[:5]:
        check_file_content(path)
    example = f", such as {table_paths[0]}" if 0 < len(table_paths) <= 10 else ""
    raise InputError(f"The directory {root} holds no images. If the data is in a table, name that file{example}.")


def _check_annotation_directories(root: Path, files_by_directory: dict[tuple[str, ...], list[str]]) -> None:
    """Both names count, since `mask` beside `no_mask` is a pair of classes."""
    children: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for parts, names in files_by_directory.items():
        if any(name.lower().endswith(_ANNOTATION_SUFFIXES) for name in names):
            for depth, name in enumerate(parts):
                children[parts[:depth]][name] = _normalize_name(name)
    for parent, siblings in children.items():
        annotation_names = [
            name
            for name, words in siblings.items()
            if re.fullmatch(rf"(.* |train|val|test)?({_ANNOTATION_NAME})( .*)?", words) and _get_role(name) is None
        ]
        # `train` is a class too, so it counts only beside a name such as train_masks.
        image_names = [
            name
            for name, words in siblings.items()
            if name not in annotation_names
            and (_IMAGE_DIRECTORY.fullmatch(words) or (_get_role(name) and name in "/".join(annotation_names)))
        ]
        if image_names and annotation_names and len(siblings) <= 12:
            evidence = f"{root.joinpath(*parent)} has {image_names[0]}/ beside {annotation_names[0]}/"
            raise make_task_error(evidence, "segmentation or object detection", _ANNOTATION_REMEDY)


def _check_mask_files(paths: list[Path]) -> None:
    masks = [(path, match[1]) for path in paths if (match := _MASK_FILE.fullmatch(path.stem))]
    if len(masks) < len(paths) / 3:
        return
    paths_by_stem = {(path.parent, path.stem): path for path in paths}
    for mask, stem in masks:
        if image := paths_by_stem.get((mask.parent, stem)):
            remedy = "To classify whole images, move the masks out. If they are images too, pass --task classify."
            raise make_task_error(f"Images have masks, such as {mask.name} beside {image}", "segmentation", remedy)
