"""Data of other tasks is refused by name, and classification data that resembles it is not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from semisup import Classifier
from semisup.data.labels import read_labels
from semisup.data.schema import read_inputs
from semisup.data.structured_labels import check_single_labels

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
RNG = np.random.default_rng(0)
DATASET = TensorDataset(torch.zeros(4, 3), torch.arange(4))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        *(([f"a{mark}b", "a", "b"], "multi-label") for mark in (";", "; ", "|", ",", ", ")),
        (["a;b", "b;a", "c"], "multi-label"),
        (["a;b", "a;c", "b;c"], "multi-label"),
        (["a", "b", "c", "a b", "b c", "a b c"], "multi-label"),
        (["1", "2", "3", "1,2", "1,2,3"], "multi-label"),
        (["O", "B-PER", "I-PER"], "sequence tagging"),
        (["O O B-LOC", "B-PER I-PER O"], "sequence tagging"),
    ],
)
def test_labels_with_several_tags(labels, message):
    with pytest.raises(ValueError, match=f"{message}.*--task classify"):
        check_single_labels(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["Paris, France", "Lyon, France", "Paris, Texas", "Other"],
        ["Sci/Tech", "World", "Sports"],
        ["hardware", "hardware;printer", "software;mail"],
        ["Yes; fully", "Yes; partly", "No"],
        ["agree", "strongly agree", "disagree", "strongly disagree", "neither agree nor disagree"],
        ["positive", "negative", "positive/negative"],
        ["1", "5", "1,5"],
        ["O", "A", "B", "B-", "O+"],
        ["C", "C++", "C/C++"],
    ],
)
def test_class_names_with_separators_are_classes(labels):
    model = Classifier("poisson").fit(np.eye(len(labels)), labels)
    assert model.classes_.tolist() == sorted(labels)


def test_check_task_accepts_combinations_as_classes():
    X, y = np.eye(3), ["a", "b", "a;b"]
    with pytest.raises(ValueError, match="check_task=False"):
        Classifier("poisson").fit(X, y)
    assert Classifier("poisson", check_task=False).fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match="multi-label"):
        Classifier("poisson").fit(X[:2], y[:2]).score(X, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([["a", "b"], ["a"]], "multi-label"),
        (pd.Series([{"a", "b"}, {"a"}]), "multi-label"),
        ([["O", "B-PER"], ["O"]], "sequence tagging"),
        ([["DET", "NOUN", "DET"], None], "sequence tagging"),
        ([[0, 1], [1, 0]], "one-hot"),
        (np.eye(2), "argmax"),
        (np.zeros((2, 4, 4)), "segmentation"),
        ([np.zeros((4, 4)), None], "segmentation"),
        ([{"boxes": [[0, 0, 1, 1]], "labels": ["a"]}, None], "object detection"),
        ([[{"text": "x", "answer_start": 0}], None], "question answering"),
    ],
)
def test_structured_labels(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y, 2)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (
            ["w w w w w"] * 30,
            [" ".join(RNG.choice(["DET", "NOUN", "VERB"], 5)) for _ in range(30)],
            "one tag per word",
        ),
        (
            [f"Who won the race? The race was won by runner {number}." for number in range(30)],
            [f"runner {number}" for number in range(30)],
            "question answering",
        ),
        (pd.DataFrame({"image_id": 1, "x": [1, 2], "y": 1, "w": 2, "h": 3}), [0, 1], "object detection"),
        (pd.DataFrame({"file": "a.jpg", "bbox": [[1, 2, 3, 4], [2, 3, 4, 5]], "area": 1}), [0, 1], "object detection"),
    ],
    ids=["tags", "answers", "box columns", "box column"],
)
def test_annotations_of_texts_and_images(X, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier("poisson").fit(X, y)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (["a/1.wav", "b/2.WAV"], "audio files"),
        ([Path("1.flac"), Path("2.flac")], "audio files"),
        (pd.DataFrame({"clip": ["1.mp4", "2.mov"], "seconds": [1, 2]}), "'clip' names video files.*--drop"),
        ([["a", "b"], ["c"]], "token lists"),
        ([np.zeros((3, 9)), np.zeros((3, 7))], "Time series"),
        *((np.zeros((5, *shape)), "time series") for shape in [(3, 128), (128, 3), (128, 9), (2, 8), (22, 1000)]),
        (pd.DataFrame({"signal": [np.zeros((3, 9))] * 2}), "'signal' are matrices"),
        (pd.DataFrame({"signal": [pd.Series([1.0, 2.0])] * 2}), "time series"),
        (["caf\udce9.png"], r"not valid Unicode.*pathlib\.Path"),
        (DATASET, "X is a TensorDataset"),
        (DataLoader(DATASET, batch_size=2), "X is a DataLoader"),
        (list(DATASET), r"\(input, label\) pairs"),
    ],
)
def test_unsupported_inputs(X, message):
    with pytest.raises(ValueError, match=message):
        read_inputs(X)


@pytest.mark.parametrize("shape", [(8, 8), (28, 28), (4, 4), (7, 5), (32, 256), (3, 128, 1), (1, 3, 128)])
def test_image_arrays_are_still_images(shape):
    assert read_inputs(np.zeros((5, *shape)))[0].kind == "images"


def test_file_names_are_refused_only_where_the_files_are_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["1.pdf", "2.pdf"]
    assert read_inputs(names)[0].kind == "text"
    for name in names:
        Path(name).touch()
    with pytest.raises(ValueError, match=r"X names files, such as '1\.pdf'"):
        read_inputs(names)
    assert read_inputs(pd.DataFrame({"file": names, "text": "the whole text of the document"}))[0].kind == "tables"
    assert read_inputs(pd.DataFrame(np.eye(2, 20)).assign(file=["1.wav", "2.wav"]))[0].kind == "tables"
