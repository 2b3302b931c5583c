"""Recognising a class name after a spreadsheet has saved it."""

import calendar
import re
from collections.abc import Iterable

_MONTH_NUMBERS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}


class ClassNameIndex:
    """Looks up class names by what a spreadsheet may save for them, such as `1` for `01` and `TRUE` for `true`."""

    def __init__(self, class_names: Iterable[str]) -> None:
        self.class_names = set(class_names)
        self.names_by_spelling: dict[str, list[str]] = {}
        for name in sorted(self.class_names):
            for spelling in _list_saved_spellings(name):
                self.names_by_spelling.setdefault(spelling, []).append(name)

    def find_names(self, label: str) -> list[str]:
        if label in self.class_names:
            return [label]
        if date := re.fullmatch(r"0?(\d\d?)-([a-z]{3})", label.lower()):
            label = f"{date[1]}-{_MONTH_NUMBERS.get(date[2], date[2])} date"
        return self.names_by_spelling.get(label, [])


def _list_saved_spellings(name: str) -> set[str]:
    narrowed = (name.encode(encoding, "replace").decode(encoding) for encoding in ("ascii", "cp1252"))
    spellings = {name, *narrowed, name.encode(errors="replace").decode("cp1252", "replace")}
    if re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d\d?)?", name):
        number = f"{float(name.replace(',', '.')):.15G}"
        spellings |= {number, number.replace(".", ",")}
    if date := re.fullmatch(r"0?(\d\d?)[-/]0?(\d\d?)", name):
        spellings |= {f"{date[1]}-{date[2]} date", f"{date[2]}-{date[1]} date"}
    if name.lower() in ("true", "false"):
        spellings |= {name.upper(), name.title()}
    return spellings
