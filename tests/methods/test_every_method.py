"""What holds for every method in the catalogue. Exporting a method enrols it here."""

import dataclasses
import functools
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import TORCHRUN

from semisup.base.settings import check_settings, declaration
from semisup.estimators.catalogue import METHODS
from semisup.testing.checks import Case, checks_for, kinds_of, outputs_of

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")


@functools.cache
def case(name, kind, task):
    return Case(METHODS[name](), kind, task)


def every_check():
    """`make test` runs each method on its cheapest kind of input and on graphs, and `make test-all` on the rest."""
    for name, method in METHODS.items():
        for task in method.tasks:
            for number, kind in enumerate(kinds_of(method, task)):
                for check in checks_for(case(name, kind, task)):
                    marks = [pytest.mark.full] * (number > 0 and kind != "graphs")
                    yield pytest.param(
                        name, kind, task, check, id=f"{name}-{task}-{kind}-{check.__name__}", marks=marks
                    )


@pytest.mark.parametrize(("name", "kind", "task", "check"), list(every_check()))
def test_shared_check(name, kind, task, check):
    check(case(name, kind, task))


@pytest.mark.parametrize("name", METHODS)
def test_is_described_and_its_paper_settings_run(name):
    method = METHODS[name]
    assert method.summary().endswith(".")
    assert (method.citation is None) == (method.family is None)
    assert all(declaration(method, field.name)["help"] for field in dataclasses.fields(method))
    check_settings(method())
    kind = kinds_of(method)[-1] if name != "auto" else "tables"  # for images, auto may download an encoder
    assert np.isfinite(outputs_of(Case(method.paper(), kind, method.tasks[0]).fit(steps=4))).all()


@pytest.mark.parametrize("kind", [0, *(pytest.param(position, marks=pytest.mark.full) for position in (1, 2, 3))])
def test_two_processes_end_with_equal_state(kind, tmp_path):
    here = Path(__file__).parent
    command = [*TORCHRUN, here / "two_processes.py", tmp_path, str(kind)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(here.parent)}, check=True, timeout=600)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert first.keys() == {name for name, method in METHODS.items() if kind < len(method.inputs)}
    for name, seen in first.items():
        for part in ("stages", "probabilities"):
            torch.testing.assert_close(seen[part], second[name][part], rtol=0, atol=0, msg=f"{name}: {part}")
        if METHODS[name].whole_graph:
            continue
        for mine, theirs in zip(seen["batches"][:1], second[name]["batches"], strict=False):
            assert len(mine) == len(theirs)
            if name == "cachematch":  # its warm-up fills the whole step with labelled rows
                assert len(mine) == 16 and not torch.equal(mine, theirs)
                continue
            assert len(mine) in (4, 8), "batch_size is the total, for each of one or two networks"
            assert not set(mine[:4].tolist()) & set(theirs[:4].tolist())
