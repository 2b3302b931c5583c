"""Recognising files that belong to an unsupported modality or task."""

import re
from collections.abc import Iterable
from pathlib import Path

from semisup.base.errors import InputError
from semisup.data.structured_labels import make_task_error

_MEDIA_SUFFIXES = {
    "audio": ".wav .flac .mp3 .ogg .oga .opus .m4a .aac .aif .aiff .wma .au .amr .sph .mid .midi",
    "video": ".mp4 .m4v .avi .mov .mkv .webm .mpg .mpeg .wmv .flv .3gp",
}
_MEDIA_TYPES = {suffix: name for name, suffixes in _MEDIA_SUFFIXES.items() for suffix in suffixes.split()}
_TAGGING = "sequence tagging", "To classify whole sentences, give a table with a text and a label in each row."
_SERIES = "time series", "To use each time step as a feature, give a table with a header row and a label column."
_ANSWERING = "question answering", "To classify the questions, give a table with a text and a label in each row."
_DETECTION = "object detection", "To classify whole images, give a table with an image path and a label in each row."
_FORMATS_BY_SUFFIX = {
    **dict.fromkeys([".conll", ".conllu", ".iob", ".iob2", ".bio"], ("CoNLL", *_TAGGING)),
    ".ts": ("UEA", *_SERIES),
}
_FORMATS_BY_CONTENT = {
    r'"paragraphs"\s*:.*"qas"\s*:|"answer_start"\s*:': ("SQuAD", *_ANSWERING),
    r'"bbox(es)?"\s*:|"images"\s*:\s*\[\s*\{[^}]*"file_name"': ("COCO", *_DETECTION),
    r'"(ner_|pos_)?tags"\s*:\s*\[.*"tokens"\s*:|"tokens"\s*:\s*\[.*tags"\s*:': ("token and tag list", *_TAGGING),
    r"\A-DOCSTART-|^# sent_id|^\S+([ \t]\S+)*[ \t]O\n\S+([ \t]\S+)*[ \t][BI]-\w+$": ("CoNLL", *_TAGGING),
    r"\A-?\d+(\.0+(e\+00)?)?([\t, ]+-?\d+\.\d+(e[-+]\d+)?){20,}$": ("UCR", *_SERIES),
}
_SNIFFED_BYTE_COUNT = 2**14


def get_media_type(name: str) -> str | None:
    """Return "audio" or "video" if the file name or URL has such a suffix."""
    _, dot, suffix = name.rpartition(".")
    return _MEDIA_TYPES.get(dot + suffix.partition("?")[0].lower())


def make_media_error(location: str, example: str, remedy: str = "") -> InputError:
    media_type = get_media_type(example)
    return make_task_error(
        f"{location} {media_type} files, such as {example!r}",
        f"a task on {media_type}",
        f"Extract features into a table, or convert each file to an image. {remedy}".strip(),
    )


def check_file_suffixes(paths: Iterable[Path]) -> None:
    """Raise if a suffix is that of another task's format."""
    for path in paths:
        if get_media_type(path.name):
            raise make_media_error("The data consists of", str(path))
        if file_format := _FORMATS_BY_SUFFIX.get(path.suffix.lower()):
            raise _make_format_error(path, *file_format)


def check_file_content(path: Path) -> None:
    """Raise if the file starts like another task's format. This explains a file that could not be read as a table."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(_SNIFFED_BYTE_COUNT)
    for pattern, file_format in _FORMATS_BY_CONTENT.items():
        if re.search(pattern, head, re.MULTILINE | re.DOTALL):
            raise _make_format_error(path, *file_format) from None


def _make_format_error(path: Path, format_name: str, task: str, remedy: str) -> InputError:
    return make_task_error(f"{path} is in the {format_name} format", task, remedy)
