"""Splits, label markers and other tasks' files, through the commands."""

import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import read, write_table
from PIL import Image

from semisup.data.sources import Layout, read_source

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
FAST_OPTIONS = "-o", "out", "--method", "poisson", "--json"


def write_images(counts):
    """Images are dark if their directory's name contains "cat"."""
    for directory, count in counts.items():
        rng = np.random.default_rng(list(os.fsencode(directory)))
        Path(directory).mkdir(parents=True)
        for index in range(count):
            pixels = rng.integers(0, 60, (6, 6)) + (0 if "cat" in directory.lower() else 190)
            Image.fromarray(pixels.astype(np.uint8)).save(f"{directory}/{index}.png")


def test_split_directories_in_every_command(semisup):
    write_images({"d/train/cat": 6, "d/train/dog": 6, "d/train/unsup": 5, "d/val/cat": 1, "d/val/dog": 2})
    write_images({"d/test/Cat": 2, "d/test/Dog": 2, "other/cat": 3, "other/dog": 4})
    summary = json.loads(semisup("fit", "d", *FAST_OPTIONS))
    assert (summary["n_labeled"], summary["n_unlabeled"], summary["test"]["n"]) == (12, 5, 4)
    assert summary["test"]["accuracy"] == 1
    assert read("out/predictions.csv")["prediction"].tolist() == ["cat"] * 6 + ["dog"] * 11
    assert json.loads(semisup("evaluate", "out", "d", "--json"))["n"] == 4
    assert len(read(io.StringIO(semisup("predict", "out", "d")))) == 24
    assert json.loads(semisup("fit", "d", "--test", "other", *FAST_OPTIONS))["test"]["n"] == 7
    assert json.loads(semisup("fit", "other", "--test", "d", "--validation", "d", *FAST_OPTIONS))["test"]["n"] == 4
    assert json.loads(semisup("fit", "d", "--task", "cluster", "-o", "clusters", "--json"))["test"]["n"] == 4
    records = json.loads(semisup("compare", "d", "--methods", "poisson", "--seeds", 1, "--steps", 5, "--json"))
    assert (records[1]["n_labels"], records[1]["mean"]) == (12, 1)


def test_the_validation_split_chooses_the_state_and_a_flat_test_split_is_labelled(semisup):
    write_images({"d/train/cat": 3, "d/train/dog": 3, "d/valid/cat": 1, "d/valid/dog": 1, "d/test": 4})
    summary = json.loads(semisup("fit", "d", "-o", "out", "--method", "supervised", "--steps", 20, "--json"))
    assert (summary["n_labeled"], summary["n_unlabeled"], "test" in summary) == (6, 4, False)
    assert any("validation" in name for name in read("out/curves.csv"))
    assert read("out/predictions.csv")["path"].str.startswith(str(Path("d/test"))).sum() == 4
    assert json.loads(semisup("evaluate", "out", "d", "--json"))["n"] == 2


def test_held_out_images_stay_nodes_of_a_graph(semisup):
    write_images({"d/train/cat": 2, "d/train/dog": 2, "d/test/cat": 1, "d/test/dog": 1})
    Path("edges.csv").write_text("source,target\ntrain/cat/0.png,test/cat/0.png\ntrain/dog/0.png,test/dog/0.png\n")
    summary = json.loads(semisup("fit", "d", "--edges", "edges.csv", *FAST_OPTIONS))
    assert (summary["n_labeled"], summary["test"]["n"], summary["test"]["accuracy"]) == (4, 2, 1)


def test_directories_without_classes_or_a_training_split(semisup):
    write_images({"flat/train": 2, "flat/test": 2, "held/val/cat": 1, "held/test/cat": 1})
    assert "no class directory" in semisup("fit", "flat", *FAST_OPTIONS, status=2)
    assert "no training split" in semisup("fit", "held", *FAST_OPTIONS, status=2)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems reject such names")
def test_file_names_that_are_not_utf_8(semisup):
    name = os.fsdecode(b"caf\xe9")
    write_images({"d/cat": 3, f"d/{name}": 3, f"d/unlabeled/{name}": 2})
    semisup("fit", "d", "-o", "out")
    assert read("out/predictions.csv")["prediction"].tolist()[-2:] == [r"caf\xe9"] * 2
    read("out/label_next.csv").assign(label="cat").to_csv("out/label_next.csv", index=False)
    assert json.loads(semisup("fit", "d", "--labels", "out/label_next.csv", *FAST_OPTIONS))["n_labeled"] == 8
    assert json.loads(semisup("evaluate", "out", "d", "--json"))["n"] == 6
    semisup("predict", "out", f"d/{name}/0.png", "-o", "new.parquet")
    assert pd.read_parquet("new.parquet")["path"].tolist() == [r"d/caf\xe9/0.png"]


@pytest.mark.parametrize("marker", ["unknown", "None", "-", "N/A", "?", "-1"])
def test_a_marker_in_a_file_with_one_empty_cell(semisup, marker):
    write_table("a.csv", classes=("0", "1", "2"), gap=marker)
    table = read("a.csv").drop(columns=["key", "leak"]).rename(columns={"kind": "label"})
    table.loc[89, "label"] = ""
    table.to_csv("a.csv", index=False)
    assert "--unlabeled-value=''" in semisup("fit", "a.csv", *FAST_OPTIONS, status=2)
    assert "--unlabeled-value=''" in semisup("compare", "a.csv", "--methods", "poisson", status=2)
    assert json.loads(semisup("fit", "a.csv", "--unlabeled-value=", *FAST_OPTIONS))["n_unlabeled"] == 1
    assert json.loads(semisup("fit", "a.csv", f"--unlabeled-value={marker}", *FAST_OPTIONS))["n_unlabeled"] == 78
    assert json.loads(semisup("evaluate", "out", "a.csv", "--json"))["n"] == 12


@pytest.mark.parametrize("classes", [("yes", "no"), ("0", "1", "2")])
def test_a_rare_minus_one_beside_names_or_indices_is_ambiguous(semisup, classes):
    labels = [*classes * 5, "-1", *[""] * 20]
    pd.DataFrame({"x": [index % 7 for index in range(len(labels))], "label": labels}).to_csv("a.csv", index=False)
    assert "--unlabeled-value=-1" in semisup("fit", "a.csv", *FAST_OPTIONS, status=2)
    assert json.loads(semisup("fit", "a.csv", "--unlabeled-value=-1", *FAST_OPTIONS))["n_unlabeled"] == 21


def test_minus_one_stays_a_class_once_every_row_is_labelled(semisup):
    Path("a.csv").write_text("id,x,label\na,0,-1\nb,5,0\nc,9,1\nd,1,\ne,8,\n")
    Path("more.csv").write_text("id,label\nd,-1\ne,1\n")
    assert json.loads(semisup("fit", "a.csv", "--id", "id", "--labels", "more.csv", *FAST_OPTIONS))["n_labeled"] == 5


def test_several_markers_and_markers_in_evaluate(semisup):
    Path("a.csv").write_text("x,label\n0,a\n9,b\n1,?\n8,N/A\n2,unlabeled\n")
    markers = "--unlabeled-value", "?", "--unlabeled-value", "N/A"
    assert json.loads(semisup("fit", "a.csv", *markers, *FAST_OPTIONS))["n_unlabeled"] == 3
    Path("b.csv").write_text("x,label\n0,A\n9,b\n1,?\n8,-\n")
    assert "label '-'" in semisup("evaluate", "out", "b.csv", status=2)
    assert json.loads(semisup("evaluate", "out", "b.csv", "--unlabeled-value=-", "--json"))["n"] == 2


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_lists_of_one_label(semisup, suffix):
    def write_labels(labels):
        table = pd.DataFrame({"x": [0, 9, 1, 8], "label": labels})
        options = {"orient": "records", "lines": True} if suffix == "jsonl" else {"index": False}
        getattr(table, f"to_{suffix.removesuffix('l')}")(f"a.{suffix}", **options)

    write_labels([["billing"], ["tech"], [], None])
    assert json.loads(semisup("fit", f"a.{suffix}", *FAST_OPTIONS))["n_unlabeled"] == 2
    assert read("out/predictions.csv")["prediction"][:2].tolist() == ["billing", "tech"]
    write_labels([["billing"], ["tech", "billing"], [], None])
    assert "multi-label" in semisup("fit", f"a.{suffix}", *FAST_OPTIONS, status=2)
    assert len(read(io.StringIO(semisup("predict", "out", f"a.{suffix}")))) == 4


def test_intervals_are_classes(semisup):
    Path("a.csv").write_text('x,label\n0,"[0, 10]"\n9,"[10, 20]"\n')
    semisup("fit", "a.csv", *FAST_OPTIONS)
    assert read("out/predictions.csv")["prediction"].tolist() == ["[0, 10]", "[10, 20]"]


def test_naming_the_task_accepts_tags_masks_and_boxes(semisup):
    write_images({"d/images": 2, "d/masks": 2})
    Path("tags.csv").write_text("x,label\n0,a\n1,b\n2,a;b\n3,b;a\n")
    Path("boxes.csv").write_text(
        "file,x1,y1,x2,y2,label\n" + "d/images/0.png,0,0,2,2,a\nd/images/1.png,1,1,3,3,b\n" * 2
    )
    for data, message in (("d", "segmentation"), ("tags.csv", "multi-label"), ("boxes.csv", "object detection")):
        assert message in semisup("fit", data, *FAST_OPTIONS, status=2)
        assert message in semisup("compare", data, "--methods", "poisson", status=2)
        assert json.loads(semisup("fit", data, "--task", "classify", *FAST_OPTIONS))["n_labeled"] == 4


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "path,label\nyes/1.wav,yes\nno/2.wav,no\n", "audio files"),
        ("a.wav", "", "audio files"),
        ("a.conll", "EU B-ORG\n", "sequence tagging"),
        ("a.txt", "The DT O\nEU NNP B-ORG\n\nYes UH O\n", "sequence tagging"),
        ("a.jsonl", '{"tokens": ["EU", "says"], "ner_tags": [3, 0]}\n', "sequence tagging"),
        ("a.json", '{"data": [{"title": "t", "paragraphs": [{"context": "c", "qas": []}]}]}', "question answering"),
        ("a.json", '{"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [{"bbox": [1]}]}', "detection"),
        ("a.tsv", ("1" + "\t0.5" * 30 + "\n") * 3, "time series"),
    ],
    ids=lambda value: value[:12],
)
def test_files_of_other_tasks_are_named(semisup, name, content, message):
    Path(name).write_text(content)
    assert message in semisup("fit", name, "--task", "classify", *FAST_OPTIONS, status=2)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_corrupt_npz_is_read_or_named(save, tmp_path):
    path = tmp_path / "a.npz"
    save(path, X=np.eye(4), y=np.arange(4))
    content, messages = path.read_bytes(), []
    for index in range(0, len(content), 3):
        for damaged in (content[:index], content[:index] + b"\xf7" + content[index + 1 :]):
            path.write_bytes(damaged)
            try:
                assert read_source(path, Layout(), labeled=True).X.tolist() == np.eye(4).tolist()
            except ValueError as error:
                messages.append(str(error))
    assert messages
    assert all(message.startswith(str(path)) for message in messages)
