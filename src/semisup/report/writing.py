"""The report that suits an estimator, as a file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from semisup.base.atomic import check_writable, write_files_atomically
from semisup.base.ownership import CHECKSUM_PLACEHOLDER, OverwriteError, embed_checksum, verify_checksum
from semisup.data.tasks import CLASSIFY, CLUSTER, REGRESS
from semisup.estimators.estimator import Estimator
from semisup.report.groups import ClassReport, GroupReport
from semisup.report.numbers import NumberReport
from semisup.report.page import Report

REPORTS: dict[str, type[Report]] = {CLASSIFY: ClassReport, REGRESS: NumberReport, CLUSTER: GroupReport}
_DOCTYPE = b"<!doctype html>"
# Version 0.3 embedded no checksum.
_LEGACY_REPORT = re.compile(
    rb'<!doctype html><html lang="en"><head>(<meta [^>]*>){3}<title>semisup report</title>.*</body></html>', re.DOTALL
)


def write_report(
    classifier: Estimator, X: Any, path: str | os.PathLike[str], names: Sequence[str] | None = None
) -> None:
    """Write the report on any of the three estimators, as fitted on `X`. `names` are shown in place of row numbers."""
    path = Path(path)
    check_writable(path.parent)
    page = render_report(classifier, X, names)
    with write_files_atomically(path.parent) as staging_directory:
        (staging_directory / path.name).write_bytes(page)
        if path.exists() and not is_unchanged_report(path):
            raise OverwriteError.for_path(path, "semisup report")


def render_report(estimator: Estimator, X: Any, names: Sequence[str] | None, deadline: float | None = None) -> bytes:
    """Return the page, with the checksum that `is_unchanged_report` verifies."""
    page = REPORTS[estimator.task](estimator, X, names, deadline).page()
    return embed_checksum(_DOCTYPE + f"<!-- {CHECKSUM_PLACEHOLDER} -->".encode() + page.removeprefix(_DOCTYPE))


def is_unchanged_report(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return bool(verify_checksum(content) or _LEGACY_REPORT.fullmatch(content))
