"""The package as users get it. Its dependencies are those of this environment, so nothing is downloaded."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from toys import toy

from semisup import Classifier

CHECKOUT = Path(__file__).resolve().parent.parent


def wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=CHECKOUT, check=True)
    return next(folder.glob("*.whl"))


def last_commit(folder):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy is no git repository")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.full
@pytest.mark.parametrize("source", [wheel, last_commit])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(source, tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, source(tmp_path)], check=True)
    assert (site / "semisup/py.typed").exists()
    empty.mkdir()
    options = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    assert str(site) in subprocess.check_output([sys.executable, "-c", "import semisup; print(semisup)"], **options)
    subprocess.run([site / "bin/semisup", "demo"], check=True, **options)
    assert (empty / "semisup-demo/report.html").exists()


def test_optional_features_name_their_extra(monkeypatch, tmp_path):
    for package in ("onnxscript", "onnxruntime", "tensorboard", "torch.utils.tensorboard"):
        monkeypatch.setitem(sys.modules, package, None)
    X, y, _ = toy("tables")
    with pytest.raises(ValueError, match=r"pip install .*\[export\]"):
        Classifier("poisson").fit(X, y).export(tmp_path / "model.onnx")
    with pytest.raises(ValueError, match=r"pip install .*\[tensorboard\]"):
        Classifier("supervised", steps=2, tensorboard=tmp_path).fit(X, y)
