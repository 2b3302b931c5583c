"""What holds for any input, on examples that Hypothesis makes up. They are the same in every run."""

import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import semisup
from semisup.augment.choice import choose_views
from semisup.data import cells
from semisup.data.labels import as_text, find_classes
from semisup.data.rows import Rows
from semisup.data.table_files import read_table
from semisup.report.tables import as_spreadsheet_text

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
quick = settings(
    max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
words = st.text("ab é;,\"'|\t\n=-#0中", max_size=8).map(str.strip)
label_sets = st.one_of(
    *(
        st.lists(kind, min_size=2, max_size=4, unique=True)
        for kind in (st.integers(), words.filter(bool), st.booleans())
    )
)


@quick
@example([("", "éé")], ",", "utf-8")
@given(
    st.lists(st.tuples(words, words), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_come_back_from_a_csv_file(rows, mark, encoding):
    rows = [(str(number), *row) for number, row in enumerate(rows)]
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "a.csv").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=mark).writerows([("n", "text", "label"), *rows])
        assert list(read_table(Path(folder, "a.csv"), ["label"]).itertuples(index=False, name=None)) == rows


@quick
@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=6), st.booleans(), st.booleans())
def test_numbers_are_read_in_either_convention(values, thousands, comma):
    texts = [
        f"{value:{',' * thousands}.2f}".translate(str.maketrans(".,", ",." if comma else ".,")) for value in values
    ]
    np.testing.assert_allclose(cells.numbers(pd.Series(texts))[0], values, atol=0.006)


@quick
@given(label_sets, st.data())
def test_labels_come_back_as_they_were_given(classes, data):
    y = [*data.draw(st.lists(st.sampled_from([*classes, None, "", np.nan]), max_size=10)), *classes, None]
    found, codes = find_classes(y, len(y), None)
    assert [found.array[code] if code >= 0 else None for code in codes] == [
        label if label in classes else None for label in y
    ]


@quick
@given(words)
def test_no_cell_starts_a_formula(text):
    (written,) = as_spreadsheet_text(pd.Series([text], dtype=object))
    assert written.removeprefix("'") in (text, text.removeprefix("'"))
    assert written[:1] not in ("=", "-") or np.isfinite(cells.numbers(pd.Series([written]))[0][0])


@quick
@given(
    st.integers(1, 5),
    st.sampled_from([1, 3, 4]),
    st.integers(1, 20),
    st.integers(1, 20),
    st.sampled_from(["auto", "randaugment", "distort", "simclr+erasing", "autoaugment+gridmask"]),
)
def test_views_of_any_image_are_images_and_leave_it_alone(count, channels, height, width, augment):
    torch.manual_seed(0)
    images = torch.rand(count, channels, height, width)
    views, before = choose_views(Rows(images, "pixels"), augment), images.clone()
    for view in ("weak", "strong", "mixed"):
        seen = views(view, images)
        assert seen.shape == images.shape
        assert -1e-5 <= seen.min() <= seen.max() <= 1 + 1e-5
    assert torch.equal(images, before)


@settings(quick, max_examples=12)
@given(label_sets, st.lists(st.tuples(st.floats(width=32), words), min_size=8, max_size=12), words)
def test_any_table_and_labels_survive_saving(classes, rows, name):
    frame = pd.DataFrame(rows, columns=[name + "x", name + "y"]).assign(order=np.arange(len(rows)) / 2)
    model = semisup.Classifier("self-training").fit(frame, [*classes, *[None] * (len(rows) - len(classes))])
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        loaded = semisup.load(folder)
    assert sorted(map(as_text, loaded.classes_)) == sorted(map(as_text, classes))
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))


@settings(quick, max_examples=60)
@given(st.lists(st.text('ab 1,"', min_size=1, max_size=6).map(str.strip).filter(bool), min_size=2, max_size=8))
def test_unquoted_tsv_keeps_every_row(texts):
    labels = [["yes", "no"][index % 2] for index in range(len(texts))]
    lines = [f"{text}\t{label}\n" for text, label in zip(texts, labels, strict=True)]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "a.tsv").write_text("".join(["text\tlabel\nfirst\tyes\n", *lines]))
        assert read_table(Path(directory, "a.tsv"), ["label"])["label"].tolist() == ["yes", *labels]
