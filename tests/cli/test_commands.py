import io
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from cli.helpers import read, write_table
from PIL import Image
from toys import TORCHRUN, toy

from semisup.engine.checkpoint import FILE_NAME
from semisup.estimators.catalogue import METHODS

QUICK = ["--method", "fixmatch", "--steps", "80", "--seed", "0"]


def test_fit_predict_and_evaluate_a_table(semisup, tmp_path):
    truth = write_table("train.csv")
    write_table("test.csv", seed=1, labeled=True)
    columns = ["--label", "kind", "--id", "key", "--drop", "leak"]
    summary = json.loads(
        semisup(
            "fit", "train.csv", "-o", "out", *columns, "--test", "test.csv", "--set", "threshold=0.5", "--json", *QUICK
        )
    )
    assert summary.items() >= {"method": "fixmatch", "n_labeled": 12, "n_unlabeled": 78, "steps": 80}.items()
    assert {path.name for path in (tmp_path / "out").iterdir()} >= {
        "model.json",
        "model.safetensors",
        "predictions.csv",
        "curves.csv",
        "report.html",
        "label_next.csv",
    }
    assert not (tmp_path / "out" / FILE_NAME).exists()
    assert json.loads((tmp_path / "out/model.json").read_text())["settings"]["method_settings"]["threshold"] == 0.5
    assert list(read("out/curves.csv"))[:3] == ["stage", "step", "loss"]

    predictions = read("out/predictions.csv")
    assert list(predictions) == ["key", "prediction", "confidence", "novelty"]
    assert predictions["key"][7] == "007"
    assert (predictions["prediction"] == truth).mean() > 0.95
    assert json.loads(semisup("evaluate", "out", "test.csv", "--json")) == summary["test"]
    assert summary["test"]["accuracy"] > 0.95
    scores = json.loads(semisup("evaluate", "out", "train.csv", "--json"))
    assert scores.items() >= {"n": 12, "accuracy": 1, "balanced_accuracy": 1}.items()

    read("test.csv").drop(columns=["kind", "key", "leak"]).iloc[:, ::-1].assign(prediction="mine").to_csv(
        "new.csv", index=False
    )
    new = read(io.StringIO(semisup("predict", "out", "new.csv", "--proba", "--keep-columns")))
    assert list(new)[1:7] == ["prediction", "confidence", "novelty", "probability_NA", "probability_a", "probability_c"]
    assert (new["prediction"] == truth).mean() == summary["test"]["accuracy"]
    assert new["input_prediction"][0] == "mine"
    for suffix, reader in {"parquet": pd.read_parquet, "jsonl": lambda path: pd.read_json(path, lines=True)}.items():
        semisup("predict", "out", "new.csv", "-o", f"more/p.{suffix}")
        assert reader(f"more/p.{suffix}")["prediction"].tolist() == new["prediction"].tolist()


def test_an_image_folder_with_a_second_one_of_unlabelled_images(semisup, tmp_path):
    X, y, truth = toy("images", rows=30)
    for row, image in enumerate(X):
        folder = tmp_path / (f"photos/{y[row]}" if y[row] >= 0 else "more/anything")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row}.png")
    semisup("fit", "photos", "--unlabeled", "more", "-o", "out", *QUICK, "--batch-size", "8")
    predictions = pd.read_csv("out/predictions.csv")
    assert len(predictions) == 30
    assert (predictions["prediction"] == truth[predictions["path"].str.extract(r"(\d+)\.png")[0].astype(int)]).all()
    assert "accuracy 100.0%" in semisup("evaluate", "out", "photos")
    assert read(io.StringIO(semisup("predict", "out", "photos/2/2.png")))["prediction"].tolist() == ["2"]


def test_texts_and_arrays(semisup):
    texts, y, truth = toy("text")
    pd.DataFrame({"text": texts, "label": np.where(y < 0, np.nan, y)}).to_csv("texts.csv", index=False)
    semisup("fit", "texts.csv", "-o", "out", "--network", "tfidf", "--validation", "texts.csv", *QUICK)
    assert (read("out/predictions.csv")["prediction"] == truth.astype(str)).mean() > 0.95
    X, y, _ = toy("tables")
    np.savez("arrays.npz", X=X, y=y)
    summary = json.loads(semisup("fit", "arrays.npz", "--unlabeled", "arrays.npz", "-o", "out", "--json", *QUICK))
    assert (summary["n_labeled"], summary["n_unlabeled"]) == (12, 168)


def test_minus_one_in_a_file_needs_an_answer(semisup):
    write_table("a.csv", classes=("0", "1", "2"), gap="-1")
    command = ["fit", "a.csv", "-o", "out", "--label", "kind", "--json", *QUICK]
    assert "--unlabeled-value" in semisup(*command, status=2)
    assert json.loads(semisup(*command, "--unlabeled-value", ""))["n_unlabeled"] == 0
    assert json.loads(semisup(*command, "--unlabeled-value", "-1"))["n_unlabeled"] == 78
    assert json.loads(semisup("evaluate", "out", "a.csv", "--json"))["n"] == 12


def test_users_text_stays_text_in_a_spreadsheet(semisup):
    write_table("a.csv", classes=("=1+1", "-5", "<=50K"))
    semisup("fit", "a.csv", "-o", "out", "--label", "kind", *QUICK)
    assert read("out/predictions.csv")["prediction"][:3].tolist() == ["'=1+1", "-5", "<=50K"]


def test_bad_input_is_one_message_and_leaves_the_earlier_result(semisup, tmp_path):
    write_table("a.csv")
    write_table("none.csv", classes=("", "", ""))
    write_table("one.csv", classes=("a", "a", "a"))
    fit = ["-o", "out", "--label", "kind", *QUICK]
    semisup("fit", "a.csv", *fit)
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    for arguments, message in [
        (["fit", "gone.csv", *fit], "no file or directory gone.csv"),
        (["fit", "none.csv", *fit], "No row has a label"),
        (["fit", "one.csv", *fit], "only one class"),
        (["fit", "a.csv", *fit, "--label", "kin"], "Did you mean 'kind'"),
        (["fit", "a.csv", *fit, "--drop", "x9"], "no column 'x9'"),
        (["fit", "a.csv", *fit, "--method", "fix"], "no method 'fix'"),
        (["fit", "a.csv", *fit, "--set", "tau=1"], "no fixmatch setting 'tau'"),
        (["fit", "a.csv", *fit, "--set", "threshold=high"], "threshold must be a number"),
        (["fit", "a.csv", *fit, "--test", "none.csv"], "None of the rows to score has a label"),
        (["fit", "a.csv", *fit, "-o", "a.csv"], "is a file"),
        (["fit", "out/predictions.csv", *fit], "would overwrite the input"),
        (["predict", "out", "a.csv", "-o", "a.csv"], "would overwrite the input"),
        (["predict", "out", "out/curves.csv"], "no column 'x0'"),
        (["predict", ".", "a.csv"], "no model in"),
        (["evaluate", "out", "a.csv", "--label", "other"], "no column 'other'"),
    ]:
        assert message in semisup(*arguments, status=2)
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_a_users_own_predictions_file_is_not_overwritten(semisup, tmp_path):
    write_table("a.csv")
    (tmp_path / "predictions.csv").write_text("mine")
    assert "not from an earlier fit" in semisup("fit", "a.csv", "-o", ".", "--label", "kind", status=2)


def test_methods_come_from_the_classes(semisup):
    entries = {entry["name"]: entry for entry in json.loads(semisup("methods", "--json"))}
    assert entries.keys() == METHODS.keys()
    assert entries["fixmatch"].keys() >= {"name", "family", "tasks", "inputs", "paper", "parameters"}
    assert entries["fixmatch"]["parameters"]["threshold"]["default"] == METHODS["fixmatch"]().threshold
    assert all(name in semisup("methods") for name in METHODS)
    assert "The confidence that a guess needs" in semisup("methods", "fixmatch")


def test_the_demo_shows_a_gain(semisup, tmp_path):
    alone, helped = (float(line.split()[-1][:-1]) for line in semisup("demo", "-o", "out").splitlines()[1:3])
    assert helped > alone > 80
    assert len(read(tmp_path / "out/predictions.csv")) == 1797


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_process_resumes_to_the_same_result(ending, status, semisup, tmp_path):
    write_table("a.csv")
    command = ["fit", "a.csv", "--label", "kind", "--method", "noisy-student", "--steps", "1200", "--seed", "0", "-o"]
    program = "import torch, semisup.cli.main as cli; torch.set_num_threads(1); cli.run()"
    with subprocess.Popen([sys.executable, "-c", program, *command, "stopped"], stderr=subprocess.PIPE) as process:
        while not (tmp_path / "stopped" / FILE_NAME).exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(ending)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == status
    assert "steps=1200, not 7" in semisup(*command, "stopped", "--resume", "--steps", "7", status=2)
    semisup(*command, "stopped", "--resume")
    semisup(*command, "unbroken")
    assert (tmp_path / "stopped/model.safetensors").read_bytes() == (
        tmp_path / "unbroken/model.safetensors"
    ).read_bytes()


def test_torchrun_writes_one_result_within_a_budget(tmp_path):
    write_table(tmp_path / "a.csv")
    command = ["-m", "semisup", "fit", "a.csv", "--label", "kind", "-o", "out", "--time", "5m", "--json", *QUICK]
    printed = subprocess.run(
        [*TORCHRUN, *command], cwd=tmp_path, check=True, stdout=subprocess.PIPE, timeout=300
    ).stdout
    assert json.loads(printed)["steps"] == 80
    assert json.loads((tmp_path / "out/model.json").read_text())["training"]["processes"] == 2
