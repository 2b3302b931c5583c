import re
import runpy
import shlex
from pathlib import Path

import pytest

from semisup.estimators.catalogue import METHODS

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["usage", "architecture", "compare", "augmentation", "graphs", "tasks", "troubles"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {"__name__": __name__})


def test_the_walk_throughs_run_with_their_commands(semisup):
    page = (ROOT / "docs/walkthroughs.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == 8
    for language, code in blocks:
        if language == "python":
            exec(code, {"__name__": __name__})
        for line in code.splitlines() if language == "sh" else ():
            semisup(*shlex.split(line)[1:])


def test_every_method_is_listed():
    page = (ROOT / "docs/methods.md").read_text(encoding="utf-8")
    assert [name for name in METHODS if f"`{name}`" not in page] == []


def test_the_family_pages_are_up_to_date():
    written = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "docs/methods").iterdir()}
    assert written == runpy.run_path(str(ROOT / "docs/families.py"))["pages"](), "run `make docs`"
    assert [name for name in METHODS if not any(f"## {name}\n" in page for page in written.values())] == ["auto"]
