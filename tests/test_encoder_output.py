"""A fit with a pretrained encoder writes nothing to standard error, up to the interpreter's exit."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from toys import toy

FIT_ARGUMENTS = "-m", "semisup", "fit", "data.csv", "--label", "label", "-o", "model"


def write_training_table(directory, modality):
    X, y, _ = toy(modality, rows=30, labels=6)
    if modality == "images":
        for index, image in enumerate(X):
            Image.fromarray(np.tile(image, (9, 9, 1))).save(directory / f"{index}.png")
        X = [f"{index}.png" for index in range(len(X))]
    labels = np.array(["a", "b", "c", ""])[y]
    pd.DataFrame({"input": X, "label": labels}).to_csv(directory / "data.csv", index=False)


def run_python(directory, *arguments, **variables):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, cwd=directory, env=os.environ | variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_text_fit_exits_without_a_leak_report(text_encoder, tmp_path):
    write_training_table(tmp_path, "text")
    output = run_python(tmp_path, *FIT_ARGUMENTS, "--network", text_encoder)
    assert text_encoder in output


@pytest.mark.download
@pytest.mark.parametrize(("modality", "encoder"), [("text", "e5-"), ("images", "dinov2")])
def test_a_default_fit_is_silent_with_a_cold_and_a_warm_hub_cache(modality, encoder, tmp_path):
    write_training_table(tmp_path, modality)
    hub_cache = str(tmp_path / "hub")
    assert encoder in run_python(tmp_path, *FIT_ARGUMENTS, HF_HUB_CACHE=hub_cache)
    script = (
        "import pandas, pathlib, semisup; table = pandas.read_csv('data.csv'); "
        f"X = [{'pathlib.Path' if modality == 'images' else 'str'}(value) for value in table['input']]; "
        "semisup.Classifier().fit(X, table['label']).predict(X)"
    )
    assert run_python(tmp_path, "-c", script, HF_HUB_CACHE=hub_cache) == ""
