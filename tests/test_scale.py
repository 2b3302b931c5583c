"""Data beyond memory, approximate neighbours, and work that processes share."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from toys import TORCHRUN, toy

import semisup
from semisup import Classifier
from semisup.graphs.neighbors import Search, nearest, nearest_others


@pytest.fixture
def little_memory(monkeypatch):
    def shrink():
        monkeypatch.setattr("semisup.base.disk.MOST_BYTES_IN_MEMORY", 100)
        monkeypatch.setattr("semisup.data.tables._VALUES_PER_CHUNK", 200)
        monkeypatch.setattr("semisup.data.pixels._PIXELS_PER_CHUNK", 1000)

    return shrink


@pytest.mark.parametrize("grey", [False, True])
def test_images_mapped_from_disk_give_the_same_model(grey, little_memory, monkeypatch):
    X, y, _ = toy("images")
    images = [Image.fromarray(image).convert("L" if grey else "RGB") for image in X]
    model, mapped, memmap = Classifier("fixmatch", steps=5, random_state=0), [], np.memmap
    expected = model.fit(images, y).label_distributions_
    little_memory()
    monkeypatch.setattr(np, "memmap", lambda *given, **more: mapped.append(more["shape"]) or memmap(*given, **more))
    np.testing.assert_array_equal(model.fit(images, y).label_distributions_, expected)
    assert mapped[-1] == (90, 1 if grey else 3, 8, 8)
    assert not os.listdir(os.environ["SEMISUP_CACHE"])  # noqa: PTH208


def test_a_parquet_file_mapped_from_disk_gives_the_same_predictions(semisup, little_memory):
    X, y, _ = toy("tables")
    frame = pd.DataFrame(X).add_prefix("x").assign(label=pd.Series(y, dtype="Int64").mask(y < 0))
    frame = frame.assign(flag=X[:, 0] > 1, kind=["p", None] * 45, day=pd.date_range("2024-01-01", periods=90))
    frame.assign(x1=frame["x1"].mask(frame.index % 7 == 0)).to_parquet("data.parquet", row_group_size=25)
    outputs = []
    for _ in range(2):
        semisup("fit", "data.parquet", "-o", "model", "--seed", 0, "--method", "self-training")
        outputs.append(semisup("predict", "model", "data.parquet", "--proba"))
        little_memory()
    assert outputs[0] == outputs[1]


@pytest.mark.skipif(sys.platform == "darwin", reason="the search stays exact there")
def test_approximate_search_finds_nearly_all_neighbours_and_enough_for_an_outlier(monkeypatch):
    torch.manual_seed(0)
    points = torch.randn(4000, 5) @ torch.randn(5, 20)
    queries = torch.cat([points[:200], torch.full((1, 20), 100.0)])
    exact = nearest(queries, points, 10)[1]
    monkeypatch.setattr("semisup.graphs.approximate.MOST_EXACT", 1000)
    assert (search := Search(points, 10)).index is not None
    assert (search(queries)[1][:, :, None] == exact[:, None]).any(2).float().mean() > 0.97
    assert all(len(row.unique()) == 3000 for row in nearest(queries[-2:], points, 3000)[1])


def test_curves_are_logged_for_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    Classifier("mean-teacher", steps=7, tensorboard=tmp_path).fit(*toy("tables")[:2])
    assert EventAccumulator(str(tmp_path)).Reload().Scalars("mean-teacher/consistency")[-1].step == 7


@pytest.mark.full
def test_processes_share_encoding_and_predicting(tmp_path, text_encoder):
    X, y, _ = toy("text")
    pd.DataFrame({"text": X, "label": np.array(["a", "b", "c", ""])[y]}).to_csv(tmp_path / "a.csv", index=False)
    for command in (["fit", "a.csv", "-o", "out", "--network", text_encoder], ["predict", "out", "a.csv", "--proba"]):
        printed = subprocess.run(
            [*TORCHRUN, "-m", "semisup", *command],
            cwd=tmp_path,
            check=True,
            capture_output=True,
            text=True,
            timeout=300,
        ).stdout
    rows = [line.split(",")[-3:] for line in printed.splitlines()[1:]]
    np.testing.assert_allclose(np.array(rows, float), semisup.load(tmp_path / "out").predict_proba(X), atol=2e-3)


DYING = """
import os, sys
from pathlib import Path
from semisup.cli.main import run
from semisup.engine.checkpoint import Checkpoint
from semisup.engine.loop import Loop

advance, Checkpoint.due = Loop.advance, True

def dying(loop, skip_to=0):
    with open(f"steps-{os.environ['RANK']}", "a") as steps:
        print(loop.at.step, file=steps)
    if loop.at.step == 10 and os.environ["RANK"] == "1" and not Path("died").exists():
        Path("died").touch()
        os.kill(os.getpid(), 9)
    advance(loop, skip_to)

Loop.advance = dying
run()
"""


@pytest.mark.full
def test_two_launchers_go_on_from_the_checkpoint_after_a_worker_is_killed(tmp_path):
    X, y, truth = toy("tables")
    np.savez(tmp_path / "a.npz", X=X, y=y)
    (tmp_path / "dying.py").write_text(DYING)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--nproc-per-node=1",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    fit = ["dying.py", "fit", "a.npz", "-o", "out", "--method", "fixmatch", "--steps", "40", "--resume"]
    for succeeds in (False, True):
        launchers = [subprocess.Popen([*launch, f"--node-rank={rank}", *fit], cwd=tmp_path) for rank in range(2)]
        try:
            assert [launcher.wait(timeout=300) == 0 for launcher in launchers] == [succeeds] * 2
        finally:
            for launcher in launchers:
                launcher.kill()
    assert list(map(int, (tmp_path / "steps-1").read_text().split())) == [*range(11), *range(10, 40)]
    assert json.loads((tmp_path / "out/model.json").read_text())["training"]["processes"] == 2
    assert semisup.load(tmp_path / "out").score(X, truth) > 0.9


@pytest.mark.skipif(sys.platform == "darwin", reason="the search stays exact there")
def test_a_graph_turns_approximate_sooner_than_a_prediction(monkeypatch):
    torch.manual_seed(0)
    points = torch.randn(3000, 5) @ torch.randn(5, 20)
    exact = nearest_others(points, 10)[1]
    monkeypatch.setattr("semisup.graphs.approximate.MOST_PRODUCTS_FOR_A_GRAPH", 1e6)
    assert Search(points, 10).index is None and Search(points, 10, for_graph=True).index is not None
    assert (nearest_others(points, 10)[1][:, :, None] == exact[:, None]).any(2).float().mean() > 0.97
