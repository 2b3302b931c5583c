"""Keeping users' text from being interpreted by a terminal."""

import re
from typing import Any, TextIO

# C0 and C1 controls except tab and newline, bidirectional overrides, and the surrogates of undecodable file names.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Replace control characters with their Python escapes. Tabs and newlines stay."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_cell(value: object) -> str:
    """Return `value` as one line of escaped text, for a table that is aligned before it is printed."""
    return escape_control_characters(str(value)).replace("\n", r"\n").replace("\t", r"\t")


class EscapingStream:
    """A text stream that escapes control characters, and those that `raw_stream` cannot encode."""

    def __init__(self, raw_stream: TextIO) -> None:
        self.raw_stream = raw_stream

    def write(self, text: str) -> int:
        encoding = getattr(self.raw_stream, "encoding", None) or "utf-8"
        self.raw_stream.write(escape_control_characters(text).encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw_stream, name)
