"""What the commands print: metrics beside accuracy, escaped text, and exhausted memory."""

import errno
import io
import sys

import pyarrow
import pytest
import torch
from cli.helpers import read, write_table

from semisup import Classifier
from semisup.base.errors import InputError
from semisup.base.memory import is_out_of_memory
from semisup.cli.main import main

FIT = ["fit", "a.csv", "-o", "out", "--label", "kind", "--drop", "leak", "--drop", "key", "--method", "poisson"]
CLASSES = ("\x1b[31mred", "bell\x07\x9b", "line\nbreak")


def test_control_characters_reach_files_and_pipes_but_no_terminal(semisup, capsys, monkeypatch):
    write_table("a.csv", classes=CLASSES)
    write_table("b.csv", seed=1, labeled=True, classes=CLASSES)
    semisup(*FIT)
    assert set(read(io.StringIO(semisup("predict", "out", "b.csv")))["prediction"]) == set(CLASSES)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    with pytest.raises(SystemExit):
        main(["methods", "poisson", "\x1b[31m"])
    usage_error = capsys.readouterr().err
    for text in (
        usage_error,
        semisup(*FIT, "-o", "\x1b[31mout", "--test", "b.csv"),
        semisup("predict", "out", "b.csv", "--proba"),
        semisup("predict", "out", "\x1b[31m\udcff.csv", status=2),
        evaluation := semisup("evaluate", "out", "b.csv"),
    ):
        assert r"\x1b[31m" in text
        assert not set(text) & set("\x1b\x07\x9b")
    assert r"line\nbreak" in evaluation


def test_accuracy_comes_with_the_majority_baseline_and_recall(semisup):
    write_table("a.csv")
    write_table("b.csv", seed=1, labeled=True, classes=("a", "a", "c"))
    for text in (semisup(*FIT, "--test", "b.csv"), semisup("evaluate", "out", "b.csv")):
        assert "majority baseline 66.7%" in text
        assert "no better than always predicting" in text
        assert "recall" in text.lower()
    text = semisup("compare", *FIT[1:-2], "-o", "comparison", "--methods", "poisson", "--steps", 2, "--test", "b.csv")
    assert "Lowest recall  Majority baseline" in text
    assert "poisson is no better than always predicting the majority class" in text


def test_test_rows_that_are_training_rows_are_counted(semisup):
    write_table("a.csv")
    text = semisup(*FIT, "--test", "a.csv")
    assert "Test: no row could be scored. Test rows left out because they are also training rows: 12." in text


def raise_while_reading():
    try:
        raise pyarrow.ArrowMemoryError("realloc failed")
    except pyarrow.ArrowException:
        raise InputError("a.csv cannot be read.") from None


@pytest.mark.parametrize(
    "allocate",
    [lambda: bytearray(2**60), lambda: torch.empty(2**58), lambda: pyarrow.allocate_buffer(2**60), raise_while_reading],
)
def test_exhausted_memory_is_one_message(allocate, semisup, monkeypatch):
    write_table("a.csv")
    monkeypatch.setattr(Classifier, "fit", lambda *args, **kwargs: allocate())
    assert semisup(*FIT, status=1).startswith("semisup: Out of memory.")


def test_other_errors_are_not_taken_for_exhausted_memory():
    assert is_out_of_memory(torch.OutOfMemoryError("CUDA"))
    assert is_out_of_memory(OSError(errno.ENOMEM, "mmap"))
    assert not is_out_of_memory(InputError("There is no column 'out of memory'."))
    assert not is_out_of_memory(RuntimeError("shapes cannot be multiplied"))


def test_fit_and_export_say_when_the_model_holds_training_rows(semisup, capsys):
    pytest.importorskip("onnxruntime")
    write_table("a.csv")
    for command in (FIT, ["export", "out", "-o", "model.onnx"]):
        assert main(command) == 0
        assert "training rows" in capsys.readouterr().err
    assert main([*FIT, "--method", "supervised", "--steps", "2"]) == 0
    assert "training rows" not in capsys.readouterr().err
