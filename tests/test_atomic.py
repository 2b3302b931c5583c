"""A kill at any moment of a save leaves a loadable model, and the next save removes what it left."""

import os
import shutil

import numpy as np
import pytest
from toys import toy

import semisup
from semisup.base.atomic import recover_interrupted_writes, write_files_atomically


def snapshot_around_file_operations(monkeypatch, directory, snapshot_root):
    """Copy `directory` before each file operation. A copy holds no lock, so it is what a kill there would leave."""
    snapshots = []

    def wrap(operation):
        def run(*args, **kwargs):
            snapshots.append(shutil.copytree(directory, snapshot_root / str(len(snapshots))))
            return operation(*args, **kwargs)

        return run

    for name in ("replace", "fsync", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, wrap(getattr(os, name)))
    return snapshots


def test_kill_during_save_leaves_the_old_or_the_new_model(tmp_path):
    X, y, _ = toy("tables")
    old, new = (semisup.Classifier("supervised", steps=2, random_state=seed).fit(X, y) for seed in (0, 1))
    old.save(tmp_path / "model")
    with pytest.MonkeyPatch.context() as monkeypatch:
        snapshots = snapshot_around_file_operations(monkeypatch, tmp_path / "model", tmp_path)
        new.save(tmp_path / "model")
    seeds = []
    for directory in snapshots:
        loaded = semisup.load(directory)
        seeds.append(loaded.random_state)
        np.testing.assert_array_equal(loaded.predict_proba(X), (old, new)[seeds[-1]].predict_proba(X))
        old.save(directory)
        assert sorted(path.name for path in directory.iterdir()) == ["model.json", "model.safetensors"]
    assert seeds == sorted(seeds)
    assert set(seeds) == {0, 1}


def test_recovery_is_all_or_nothing_and_spares_a_file_edited_after_the_kill(tmp_path):
    def write_files(content):
        with write_files_atomically(tmp_path / "out") as staging_directory:
            for name in "abc":
                (staging_directory / f"{name}.csv").write_text(content)

    write_files("old")
    with pytest.MonkeyPatch.context() as monkeypatch:
        snapshots = snapshot_around_file_operations(monkeypatch, tmp_path / "out", tmp_path)
        write_files("new")
    outcomes = set()
    for directory in snapshots:
        (directory / "c.csv").write_text("edited")
        recover_interrupted_writes(directory)
        outcomes.add(tuple(path.read_text() for path in sorted(directory.iterdir())))
    assert outcomes == {("old", "old", "edited"), ("new", "new", "edited")}


def test_recovery_spares_a_running_writer_and_a_users_directory(tmp_path):
    (tmp_path / ".writing-projects").mkdir()
    (tmp_path / ".writing-projects/novel.md").write_text("mine")
    with write_files_atomically(tmp_path) as staging_directory:
        (staging_directory / "a.csv").write_text("a")
        recover_interrupted_writes(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".writing-projects", "a.csv", "novel.md"]


def test_interrupt_between_renames_is_completed_by_the_next_write(tmp_path, monkeypatch):
    replace = os.replace

    def interrupt_second_rename(source, target):
        if (tmp_path / "a.csv").exists():
            raise KeyboardInterrupt
        replace(source, target)

    def write_files():
        with write_files_atomically(tmp_path) as staging_directory:
            for name in ("a.csv", "b.csv"):
                (staging_directory / name).write_text("new")

    monkeypatch.setattr(os, "replace", interrupt_second_rename)
    with pytest.raises(KeyboardInterrupt):
        write_files()
    monkeypatch.undo()
    recover_interrupted_writes(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv"]
