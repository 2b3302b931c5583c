"""Entered labels follow their rows when the data or the label file changes."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cli.helpers import read

from semisup.base.errors import InputError, SemisupWarning
from semisup.cli.labelling import LabelFiles, build_label_next
from semisup.cli.outputs import named_rows
from semisup.data.sources import Layout, Source
from semisup.report.tables import write_table

ROW_COUNT = 60
SUGGESTED_ROWS = np.arange(5, 45, 2)
PATH = Path("label_next.csv")


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_table(seed=0):
    rng = np.random.default_rng(seed)
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 3 * 10**7, ROW_COUNT), unit="s")
    columns = {
        "ratio": rng.normal(size=ROW_COUNT),
        "price": [f"{value:.2f}" for value in rng.uniform(1, 99, ROW_COUNT)],
        "code": [f"{value:04}" for value in rng.integers(0, 500, ROW_COUNT)],
        "serial": rng.integers(10**16, 10**17, ROW_COUNT),
        "time": dates.strftime("%Y-%m-%d %H:%M:%S"),
        "flag": rng.choice(["true", "false"], ROW_COUNT),
        "city": rng.choice(["Łódź", "Zürich", "=cmd", "NA", ""], ROW_COUNT),
    }
    return pd.DataFrame(columns).astype(str)


def make_texts():
    return pd.DataFrame({"text": [f'- café "{row}", Łódź;\nsecond line' for row in range(ROW_COUNT)]})


def make_wide_table():
    """Its rows differ only beyond the columns that label_next.csv shows."""
    return pd.DataFrame(np.zeros((ROW_COUNT, 70))).add_prefix("x").assign(last=np.arange(ROW_COUNT))


def make_array():
    return np.random.default_rng(0).normal(size=(ROW_COUNT, 4, 4))


def select_rows(X, rows):
    return X[rows] if isinstance(X, np.ndarray) else X.iloc[rows].reset_index(drop=True)


def write_label_next(source, previous_path=None, suggested_rows=SUGGESTED_ROWS):
    label_files = LabelFiles([], source, Layout(), None)
    estimator = SimpleNamespace(model_=SimpleNamespace(classes="ab"), suggest=lambda count: suggested_rows)
    predictions = named_rows(
        source, pd.DataFrame({"prediction": ["a"] * len(source.X), "confidence": 0.5, "novelty": 0.1})
    )
    previous = previous_path and label_files.read_file(previous_path)
    table = build_label_next(estimator, predictions, label_files, previous)
    write_table(table, PATH, previous.user_columns if previous else [])
    return read(PATH)


def enter_labels(source, is_legacy=False):
    """Label each suggested row with its own original index."""
    table = write_label_next(source).assign(label=[f"was {row}" for row in SUGGESTED_ROWS])
    table = table.drop(columns=["suggested", "row_hash"]) if is_legacy else table
    table.to_csv(PATH, index=False)
    return table


def read_labels(source):
    return LabelFiles([PATH], source, Layout(), None).labels


def list_expected_labels(order):
    return {index: f"was {row}" for index, row in enumerate(order) if row in SUGGESTED_ROWS}


def convert_like_a_spreadsheet(cell, decimal=".", date_format="{0.month}/{0.day}/{0.year} {0.hour}:{0.minute:02}"):
    if re.fullmatch(r"-?[\d.]+(e-\d+)?", cell):
        return f"{float(cell):{'.5E' if abs(float(cell)) > 1e11 else '.9g'}}".replace(".", decimal)
    if re.match(r"\d{4}-\d\d-", cell):
        return date_format.format(pd.Timestamp(cell))
    return cell.upper() if cell in ("true", "false") else cell.removeprefix("'")


def save_as_us_excel(table):
    table.map(convert_like_a_spreadsheet).iloc[::-1].to_csv(
        PATH, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    )


def save_as_german_excel(table):
    converted = table.map(convert_like_a_spreadsheet, decimal=",", date_format="{0:%d.%m.%Y %H:%M}")
    converted.sort_values("label").to_csv(PATH, sep=";", index=False, encoding="cp1252", errors="replace")


def save_with_pandas(table):
    pd.read_csv(PATH).round(3).to_csv(PATH)


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
@pytest.mark.parametrize("save", [None, save_as_us_excel, save_as_german_excel, save_with_pandas])
@pytest.mark.parametrize(
    ("make_data", "is_legacy"),
    [(make, False) for make in (make_table, make_texts, make_wide_table, make_array)]
    + [(make_table, True), (make_texts, True)],
)
def test_labels_follow_rows_that_are_deleted_inserted_and_reordered(make_data, is_legacy, save):
    X = make_data()
    table = enter_labels(Source(select_rows(X, np.arange(50)), None), is_legacy)
    if save:
        save(table)
    for order in (np.arange(50), np.arange(1, 50), np.random.default_rng(0).permutation(ROW_COUNT)):
        label_files = LabelFiles([PATH], Source(select_rows(X, order), None), Layout(), None)
        assert label_files.labels == list_expected_labels(order)
        assert label_files.suggested_indices == list(list_expected_labels(order))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_legacy", [False, True])
def test_labels_follow_rows_when_a_spreadsheet_saved_the_data(is_legacy, seed):
    enter_labels(Source(X := make_table(seed), None), is_legacy)
    order = np.random.default_rng(seed).permutation(ROW_COUNT)
    changed = select_rows(X, order).map(convert_like_a_spreadsheet).iloc[:, ::-1].assign(extra="1")
    assert read_labels(Source(changed, None)) == list_expected_labels(order)


@pytest.mark.parametrize(
    ("make_data", "is_legacy"), [(make_table, True), (make_table, False), (make_wide_table, False), (make_array, False)]
)
def test_label_of_a_deleted_row_stays_in_the_file_and_returns_with_the_row(make_data, is_legacy):
    enter_labels(Source(X := make_data(), None), is_legacy)
    order = np.delete(np.arange(ROW_COUNT), 7)
    source = Source(select_rows(X, order), None)
    for _ in range(2):
        with pytest.warns(SemisupWarning, match="1 row that the data no longer has .*was 7"):
            assert read_labels(source) == list_expected_labels(order)
        table = write_label_next(source, PATH, np.array([0, 1]))
        assert table.set_index("label")["row"][["was 5", "was 7", "was 9"]].tolist() == ["5", "", "8"]
    assert read_labels(Source(X, None)) == list_expected_labels(range(ROW_COUNT))


def test_duplicate_rows_get_one_label_each():
    X = pd.DataFrame({"text": ["first", "copy", "copy", "copy", "last"]})
    labels = pd.Series(["a", "b", "", "", ""], dtype=object)
    write_label_next(Source(X, labels), None, np.array([2, 3, 4])).assign(label=["a", "b", "c"]).to_csv(
        PATH, index=False
    )
    assert read_labels(Source(X, labels)) == {2: "a", 3: "b", 4: "c"}
    order = [4, 3, 1, 2, 0]
    moved = read_labels(Source(select_rows(X, order), select_rows(labels, order)))
    assert (moved[0], {moved[1], moved[3]}) == ("c", {"a", "b"})


def test_ambiguous_legacy_lines_are_refused_only_after_rows_moved():
    X = make_wide_table().assign(x0=np.arange(ROW_COUNT) % 3)
    enter_labels(Source(X, None), is_legacy=True)
    assert read_labels(Source(X, None)) == list_expected_labels(range(ROW_COUNT))
    with pytest.raises(InputError, match="different rows have the cells"):
        read_labels(Source(select_rows(X, np.arange(1, ROW_COUNT)), None))


def test_rescaled_column_is_ignored_and_other_data_is_refused():
    enter_labels(Source(X := make_table(), None))
    rescaled = X.assign(price=X["price"].astype(float) * 1000)
    assert read_labels(Source(rescaled, None)) == list_expected_labels(range(ROW_COUNT))
    with pytest.raises(InputError, match="labels are for other data"):
        read_labels(Source(make_table(seed=1), None))


def test_line_added_by_number_is_no_suggestion_and_is_refused_after_rows_moved():
    table = enter_labels(Source(X := make_table(), None))
    pd.concat([table, pd.DataFrame({"row": ["50"], "label": ["mine"]})]).to_csv(PATH, index=False)
    shifted = Source(select_rows(X, np.arange(1, ROW_COUNT)), None)
    with pytest.raises(InputError, match="by number alone"):
        read_labels(shifted)
    write_label_next(Source(X, None), PATH)
    label_files = LabelFiles([PATH], shifted, Layout(), None)
    assert label_files.labels[49] == "mine"
    assert label_files.suggested_indices == (SUGGESTED_ROWS - 1).tolist()


@pytest.mark.parametrize("template", ["{:04}", "1234567890123456{:02}", "{}-2", "={}"])
def test_ids_decide_although_a_spreadsheet_reformatted_them(template):
    X, ids = make_table(), pd.Series(map(template.format, range(ROW_COUNT)), name="key")
    table = enter_labels(Source(X, None, ids))
    table["key"] = table["key"].str.replace(r"^(\d)-2$", r"\1-Feb", regex=True)
    save_as_us_excel(table)
    order = np.arange(ROW_COUNT)[::-1]
    assert read_labels(Source(select_rows(X, order), None, select_rows(ids, order))) == list_expected_labels(order)


def test_id_keeps_its_label_when_the_row_is_edited_but_not_when_ids_are_reassigned():
    X, ids = make_table(), pd.Series(map(str, range(ROW_COUNT)), name="key")
    enter_labels(Source(X, None, ids))
    edited = X.assign(price=X["price"].mask(X.index == 5, "0.01"))
    assert read_labels(Source(edited, None, ids)) == list_expected_labels(range(ROW_COUNT))
    with pytest.raises(InputError, match="ids were reassigned"):
        read_labels(Source(select_rows(X, np.arange(1, ROW_COUNT)), None, ids[:-1]))


def test_labels_follow_renamed_images():
    def write_images(contents):
        paths = [Path(f"{index}.png") for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(str(content))
        return Source(paths, None, pd.Series(map(str, paths), name="path"))

    enter_labels(write_images(range(ROW_COUNT)))
    order = np.delete(np.arange(ROW_COUNT), 7)
    with pytest.warns(SemisupWarning, match="'was 7' on line 3"):
        assert read_labels(write_images(order)) == list_expected_labels(order)
    converted = write_images([f"converted {row}" for row in range(ROW_COUNT)])
    assert read_labels(converted) == list_expected_labels(range(ROW_COUNT))


@pytest.mark.parametrize(
    ("classes", "entered", "expected"),
    [
        (["01", "02"], "1", "01"),
        (["01", "1"], "1", "1"),
        (["1.10", "2"], "1.1", "1.10"),
        (["1.1", "2"], "1.10", "1.10"),
        (["true", "false"], "TRUE", "true"),
        (["1-2", "3-5"], "2-Jan", "1-2"),
        (["Łódź", "Oslo"], "?ód?", "Łódź"),
        (["a", "b"], "'=new", "=new"),
        (["01", "001"], "1", None),
    ],
)
def test_reformatted_label_goes_to_the_existing_class(classes, entered, expected):
    source = Source(np.eye(3), pd.Series([*classes, ""], dtype=object))
    PATH.write_text(f"row,label\n2,{entered}\n", encoding="utf-8")
    if expected is None:
        with pytest.raises(InputError, match="may be any of the classes '001', '01'"):
            read_labels(source)
    else:
        assert read_labels(source) == {2: expected}


def test_every_entered_cell_survives_rewriting():
    table = write_label_next(Source(X := make_table(), None)).assign(notes="", unused="")
    table.loc[0, ["label", "notes"]] = "007", "- ask Ann"
    table.loc[1, "notes"] = "no label, 0.50"
    table.loc[2, "city"] = "corrected"
    pd.concat([table, pd.DataFrame({"notes": ["about no row"]})]).to_csv(PATH, index=False)
    for _ in range(2):
        table = write_label_next(Source(X.iloc[1:].reset_index(drop=True), None), PATH, np.array([0, 6]))
        assert table[["row", "label", "notes", "unused"]].to_numpy().tolist() == [
            ["0", "", "", ""],
            ["4", "007", "- ask Ann", ""],
            ["6", "", "no label, 0.50", ""],
            ["8", "", "", ""],
            ["", "", "about no row", ""],
        ]
        assert table["city"][3] == "corrected"


def test_features_named_like_the_files_own_columns():
    names = ["row", "prediction", "confidence", "suggested", "row_hash", "label"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 6)), columns=names)
    enter_labels(Source(X, None))
    order = np.arange(ROW_COUNT)[::-1]
    source = Source(select_rows(X, order), None)
    assert list(write_label_next(source, PATH))[5:-2] == [f"input_{name}" for name in names]
    assert read_labels(source) == list_expected_labels(order)


def test_rounded_cells_of_a_deleted_row_match_no_neighbor():
    X = pd.DataFrame({"x": np.arange(ROW_COUNT) // 2 + np.arange(ROW_COUNT) * 1e-5 + 0.25})
    enter_labels(Source(X, None))
    pd.read_csv(PATH).round(2).to_csv(PATH, index=False)
    order = np.delete(np.arange(ROW_COUNT), 7)
    with pytest.warns(SemisupWarning, match="was 7"):
        assert read_labels(Source(select_rows(X, order), None)) == list_expected_labels(order)


def test_embeddings_that_print_alike_are_different_rows():
    vectors = np.zeros((ROW_COUNT, 2000))
    vectors[:, 1000] = np.arange(ROW_COUNT)
    enter_labels(Source(X := pd.DataFrame({"embedding": list(vectors)}), None))
    order = np.arange(ROW_COUNT)[::-1]
    assert read_labels(Source(select_rows(X, order), None)) == list_expected_labels(order)
