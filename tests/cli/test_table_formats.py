from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import read

FIT = ["fit", "train.csv", "-o", "model", "--method", "self-training"]
LABELS = np.array(["low", "high"] * 15)


def write_table(name, values, labeled_count=0):
    labels = np.where(np.arange(len(values)) < labeled_count, LABELS, "")
    pd.DataFrame({"x": values, "label": labels}).to_csv(name, sep=";", index=False)


@pytest.mark.parametrize(("training_low", "new_low"), [("1,001", "0,998"), ("0,998", "1,001")])
def test_decimal_comma_is_read_alike_in_training_and_prediction(semisup, training_low, new_low):
    write_table("train.csv", [training_low, "1,213"] * 15, labeled_count=10)
    write_table("new.csv", [new_low, "1,213"] * 15)
    semisup(*FIT)
    semisup("predict", "model", "new.csv", "-o", "out.csv")
    assert read("out.csv")["prediction"].tolist() == LABELS.tolist()


def test_quantities_in_a_compressed_file(semisup):
    write_table("train.csv", [f"{[12, 150][index % 2] + index / 10} cm" for index in range(30)], labeled_count=10)
    write_table("new.csv.gz", ["130 mm", "1.5 m"] * 15)
    semisup(*FIT)
    semisup("predict", "model", "new.csv.gz", "-o", "out.csv")
    assert read("out.csv")["prediction"].tolist() == LABELS.tolist()


def test_extra_cell_late_in_a_file_is_a_usage_error(semisup):
    Path("train.csv").write_text("x,label\n" + "1,a\n2,b\n" * 1500 + "3,a,extra\n")
    assert "Row 3001 of train.csv has a cell under no header" in semisup(*FIT, status=2)
