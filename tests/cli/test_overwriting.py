"""No command or method replaces a file unless semisup wrote it and nobody has changed it since."""

import io
import json
import os
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest
from cli.helpers import read, write_table
from toys import toy

import semisup as library
from semisup import Classifier

FIT = ["fit", "a.csv", "-o", "out", "--label", "kind", "--drop", "leak", "--drop", "key", "--method", "poisson"]
OUTPUTS = ["curves.csv", "label_next.csv", "model.json", "model.safetensors", "predictions.csv", "report.html"]
RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def fitted(semisup):
    write_table("a.csv")
    semisup(*FIT)


@pytest.fixture(scope="module")
def model():
    return Classifier("supervised", steps=2, random_state=0).fit(*toy("tables")[:2])


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


def append_newline(path):
    with Path(path).open("ab") as file:
        file.write(b"\n")


def edit_during_fit(monkeypatch, edit):
    fit = Classifier.fit
    monkeypatch.setattr(Classifier, "fit", lambda *args, **kwargs: (edit(), fit(*args, **kwargs))[1])


def test_fit_refuses_each_edited_file_before_training(semisup, fitted, monkeypatch):
    monkeypatch.setattr(Classifier, "fit", lambda *args, **kwargs: pytest.fail("training started"))
    for name, content in read_files("out").items():
        append_newline(f"out/{name}")
        assert f"{name} is not from an earlier" in semisup(*FIT, status=2)
        assert Path("out", name).read_bytes() == content + b"\n"
        Path("out", name).write_bytes(content)


def test_refit_of_a_copied_directory_keeps_permissions_and_adds_no_file(semisup, fitted):
    shutil.copytree("out", "copy", copy_function=shutil.copyfile)
    library.load("copy").save("copy")
    for path in Path("copy").iterdir():
        path.chmod(0o600)
    write_table("a.csv", classes=("x", "y", "z"))
    semisup(*FIT, "-o", "copy")
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path("copy").iterdir()} == dict.fromkeys(
        OUTPUTS, 0o600
    )
    assert read_files("copy")["predictions.csv"] != read_files("out")["predictions.csv"]


@pytest.mark.parametrize(
    "name", ["report.html", "predictions.csv", "curves.csv", "label_next.csv", "semisup-checkpoint.pt"]
)
def test_users_file_beside_a_saved_model_is_kept(name, semisup, model):
    write_table("a.csv")
    model.save("out")
    Path("out", name).write_text("row,prediction\n0,mine\n")
    assert name in semisup(*FIT, status=2)
    assert Path("out", name).read_text() == "row,prediction\n0,mine\n"


def test_file_edited_during_the_fit_is_kept_beside_the_new_one(semisup, fitted, monkeypatch):
    edit_during_fit(
        monkeypatch, lambda: [Path("out", name).write_text("mine") for name in ("predictions.csv", "label_next.csv")]
    )
    semisup(*FIT)
    assert Path("out/predictions.csv").read_text() == Path("out/label_next.csv").read_text() == "mine"
    assert (len(read("out/predictions-2.csv")), len(read("out/label_next-2.csv"))) == (90, 20)


def test_predictions_given_as_labels_keep_their_cells_and_follow_rows(semisup, fitted):
    table = read("out/predictions.csv").assign(label="", notes="")
    table.loc[50, "label"], table.loc[60, "notes"] = "new", "check"
    table.to_csv("out/predictions.csv", index=False)
    assert "pass --labels" in semisup(*FIT, status=2)
    data, command = read("a.csv"), [*FIT, "--labels", "out/predictions.csv", "--json"]
    data.drop(index=40).to_csv("a.csv", index=False)
    assert "by number alone" in semisup(*command, status=2)
    for deleted_rows in ([], [40], [40]):
        data.drop(index=deleted_rows).to_csv("a.csv", index=False)
        assert json.loads(semisup(*command))["n_labeled"] == 13
        table, shift = read("out/predictions.csv"), len(deleted_rows)
        assert table.query("label != ''")[["row", "prediction"]].to_numpy().tolist() == [[str(50 - shift), "new"]]
        assert table.query("notes != ''")["row"].tolist() == [str(60 - shift)]
    semisup(*FIT, status=2)
    semisup("predict", "out", "a.csv", "-o", "out/predictions.csv", status=2)


def test_labels_typed_over_predictions_are_not_lost(semisup, fitted):
    table = read("out/label_next.csv")
    table.assign(prediction="a").to_csv("out/label_next.csv", index=False)
    assert "prediction column" in semisup(*FIT, "--labels", "out/label_next.csv", status=2)


def test_predict_replaces_only_its_own_unchanged_output(semisup, fitted):
    write_table("b.csv", seed=1)
    for target in ("a.csv", "out/label_next.csv", "out/curves.csv"):
        before = Path(target).read_bytes()
        assert "not from an earlier predict" in semisup("predict", "out", "b.csv", "-o", target, status=2)
        assert Path(target).read_bytes() == before
    for target in ("p.csv", "p.jsonl", "p.parquet", "out/predictions.csv"):
        semisup("predict", "out", "a.csv", "-o", target)
        semisup("predict", "out", "b.csv", "-o", target)
    shutil.copyfile("p.csv", "copy.csv")
    semisup("predict", "out", "a.csv", "-o", "copy.csv")
    semisup(*FIT)
    read("p.csv").assign(prediction="mine").to_csv("p.csv", index=False)
    semisup("predict", "out", "b.csv", "-o", "p.csv", status=2)
    assert sorted(path.name for path in Path().iterdir()) == [
        "a.csv",
        "b.csv",
        "copy.csv",
        "out",
        "p.csv",
        "p.jsonl",
        "p.parquet",
    ]


def test_output_paths_need_not_be_utf8(semisup):
    write_table("a.csv")
    directory = os.fsdecode(b"d\xe9")
    for _ in range(2):
        assert r"d\udce9" in semisup(*FIT, "-o", directory)
        semisup("predict", directory, "a.csv", "-o", f"{directory}.parquet")
    assert len(pd.read_parquet(io.BytesIO(Path(f"{directory}.parquet").read_bytes()))) == 90


def test_predict_keeps_every_digit(semisup, fitted):
    values = [3e-12, 0.1 + 0.2, 1e300] * 30
    pd.read_csv("a.csv").assign(extra=values, large=2**62 + 1).to_parquet("b.parquet")
    readers = {
        "jsonl": lambda path: pd.DataFrame(map(json.loads, Path(path).read_text().splitlines())),
        "csv": lambda path: read(path).astype({"extra": float, "large": int}),
        "parquet": pd.read_parquet,
    }
    for suffix, read_output in readers.items():
        semisup("predict", "out", "b.parquet", "--keep-columns", "-o", f"p.{suffix}")
        table = read_output(f"p.{suffix}")
        assert (table["extra"].tolist(), table["large"][0]) == (values, 2**62 + 1)


@pytest.mark.parametrize(
    "name", ["report.html", "model.onnx", "model.json", "model.safetensors", "results.csv", "plot.svg"]
)
def test_python_writers_replace_only_their_own_unchanged_output(name, model, tmp_path):
    X, _, labels = toy("tables")
    path = tmp_path / name

    def write():
        if name == "report.html":
            library.write_report(model, X, path)
        elif name == "model.onnx":
            pytest.importorskip("onnxruntime")
            model.export(path)
        elif name.startswith("model"):
            model.save(tmp_path)
        else:
            library.compare(X, labels, ["poisson"], n_labels=6, seeds=1, steps=2, output=tmp_path)

    write()
    write()
    for content in (path.read_bytes() + b"\n", b"mine"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"would be overwritten|not semisup's"):
            write()
        assert path.read_bytes() == content


class TestOutputsOfVersion03:
    """`released/` has the files of `fit`, `predict` and `compare` on its `data.csv`, less the report's CSS."""

    COMMAND = ("fit", "data.csv", "-o", "out", "--method", "poisson", "--json")

    @pytest.fixture(autouse=True)
    def copy_files(self, semisup):
        shutil.copytree(RELEASED, ".", copy_function=shutil.copyfile, dirs_exist_ok=True)

    def test_same_commands_run_again(self, semisup):
        for name in ("predicted.csv", "predicted.jsonl"):
            semisup("predict", "out", "data.csv", "-o", name)
        semisup("compare", "data.csv", "--methods", "poisson", "--folds", "2", "--steps", "2", "-o", "comparison")
        semisup(*self.COMMAND)
        assert sorted(read_files("out")) == OUTPUTS
        assert "row_hash" in read("out/label_next.csv")

    def test_labels_follow_their_rows(self, semisup):
        table, data = read("out/label_next.csv"), read("data.csv")
        table.loc[0, "label"] = "new"
        table.to_csv("out/label_next.csv", index=False)
        data[::-1].to_csv("data.csv", index=False)
        assert "would be lost" in semisup(*self.COMMAND, status=2)
        semisup(*self.COMMAND, "--labels", "out/label_next.csv")
        assert read("out/predictions.csv")["prediction"][len(data) - 1 - int(table["row"][0])] == "new"
        assert list(read("out/label_next.csv")) == [*table, "suggested", "row_hash"]

    @pytest.mark.parametrize(
        ("name", "old", "new", "delay_seconds"),
        [
            ("predictions.csv", ",a,", ",mine,", 0),
            ("predictions.csv", "novelty", "notes", 0),
            ("predictions.csv", ",a,", ",b,", 60),
            ("report.html", "<h1>", "<h1>Mine: ", 3600),
        ],
    )
    def test_edited_files_are_refused(self, name, old, new, delay_seconds, semisup):
        path = Path("out", name)
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))
        os.utime(path, (modified := path.stat().st_mtime + delay_seconds, modified))
        assert f"{name} is not from" in semisup(*self.COMMAND, status=2)

    def test_row_numbers_without_features_are_refused_after_a_change(self, semisup):
        read("out/label_next.csv").iloc[:, :5].assign(label="a").to_csv("out/label_next.csv", index=False)
        data, command = read("data.csv"), [*self.COMMAND, "--labels", "out/label_next.csv"]
        for changed in (data.drop(index=20), data[::-1], pd.concat([data[-1:], data])):
            changed.to_csv("data.csv", index=False)
            assert "by number alone" in semisup(*command, status=2)
        pd.concat([data, data[-1:]]).to_csv("data.csv", index=False)
        assert json.loads(semisup(*command))["n_labeled"] == 24

    def test_save_that_was_killed_between_renames_loads_and_is_replaced(self, semisup):
        Path("out/.writing-abcd1234").mkdir()
        Path("out/model.safetensors").rename("out/.writing-abcd1234/model.safetensors")
        Path("out/model.safetensors").write_bytes(b"weights of the previous model")
        assert library.load("out").classes_.tolist() == ["a", "b"]
        semisup(*self.COMMAND)
        assert sorted(path.name for path in Path("out").iterdir()) == OUTPUTS
