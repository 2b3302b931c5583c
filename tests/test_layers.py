"""The table that opens docs/architecture.md is the order of the packages."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import semisup

SOURCE = Path(semisup.__file__).parent
OPENING = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8").partition("\n## ")[0]
TOP_DOWN = [name for cell in re.findall(r"^\| (`.+?) \|", OPENING, re.M) for name in re.findall(r"`(\w+)`", cell)]


def packages_used(code, package):
    """By every form of import, and through names such as `semisup.load`, which import on first use."""
    names = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names.append(ast.unparse(node))
    used = {name.split(".")[1] for name in names if name.startswith("semisup.")}
    return {semisup._HOMES.get(name, name).partition(".")[0] for name in used if not name.startswith("__")}


def test_the_table_lists_every_package():
    assert sorted(TOP_DOWN) == sorted(path.parent.name for path in SOURCE.glob("*/__init__.py"))


@pytest.mark.parametrize("package", TOP_DOWN)
def test_imports_point_down(package):
    allowed = set(TOP_DOWN[TOP_DOWN.index(package) :])
    for path in (SOURCE / package).rglob("*.py"):
        used = packages_used(path.read_text(encoding="utf-8"), ".".join(path.relative_to(SOURCE.parent).parts[:-1]))
        assert used <= allowed, f"{path} imports {sorted(used - allowed)}"


@pytest.mark.parametrize(
    "code",
    [
        "from semisup.estimators.loading import load",
        "import semisup.estimators.loading",
        "from semisup import estimators",
        "from semisup import load",
        "from ..estimators import loading",
        "import semisup\ndef later(): return semisup.load, semisup.__version__",
    ],
)
def test_no_form_of_import_is_missed(code):
    assert packages_used(code, "semisup.data") == {"estimators"}
