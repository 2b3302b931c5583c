import gzip
import json
import os
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest

from semisup.data.edge_files import NodeNames
from semisup.data.sources import Layout, Source
from semisup.data.table_files import is_table_file, read_table

FRAME = pd.DataFrame({"size": ["1.5", "2", "3"], "note": ["x", "y z", "é"], "label": ["a", "b", "a"]})


def read_text(directory, text, name="a.csv", expected_columns=("label",)):
    (directory / name).write_text(text, encoding="utf-8")
    return read_table(directory / name, list(expected_columns))


def make_rows(count):
    return [[f"review number {index}", ["pos", "neg", ""][index % 3]] for index in range(count)]


def join_rows(rows, delimiter):
    return "".join(delimiter.join(row) + "\n" for row in [["text", "label"][: len(rows[0])], *rows])


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
@pytest.mark.parametrize(("opening", "closing"), [(10, 50), (10, 11), (0, 119), (10, None)])
def test_stray_quotes_do_not_merge_rows(delimiter, opening, closing, tmp_path):
    rows = make_rows(120)
    rows[opening][0] = '"Best purchase ever'
    if closing is not None:
        rows[closing][0] = 'the screen is 12"'
    assert read_text(tmp_path, join_rows(rows, delimiter)).to_numpy().tolist() == rows


@pytest.mark.parametrize("labeled_count", [3, 30])
def test_stray_quotes_in_a_tsv_without_trailing_tabs(labeled_count, tmp_path):
    rows = [[text, label * (index < labeled_count)] for index, (text, label) in enumerate(make_rows(30))]
    rows[3][0], rows[19][0] = '"Best purchase ever', 'the screen is 12"'
    text = join_rows(rows, "\t").replace("\t\n", "\n")
    assert read_text(tmp_path, text, "a.tsv").to_numpy().tolist() == rows


def test_stray_quotes_in_a_single_column(tmp_path):
    rows = [row[:1] for row in make_rows(30)]
    rows[3], rows[19] = ['"Best purchase ever'], ['the screen is 12"']
    assert read_text(tmp_path, join_rows(rows, ""), "a.tsv", ["text"]).to_numpy().tolist() == rows
    rows[19] = ['so they said"']
    with pytest.raises(ValueError, match=r"Lines 5 to 21 .* one quoted text or 17 rows"):
        read_text(tmp_path, join_rows(rows, ""), "a.tsv", ["text"])


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("text", ["Dear Ann, hello\nthanks", "a\tb c d\ne f", "one, two\nthree, four\nfive", "x\n\ny"])
def test_quoted_multiline_text_is_one_cell(delimiter, text, tmp_path):
    rows = make_rows(9)
    rows[4][0] = text
    content = pd.DataFrame(rows, columns=["text", "label"]).to_csv(sep=delimiter, index=False)
    assert read_text(tmp_path, content).to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('"Urgent" text', '"Urgent" text'),
        ('"say "hi" now, please"', 'say "hi" now, please'),
        (r'"say \"hi\""', 'say "hi"'),
        ('"a, b" ', "a, b"),
    ],
)
def test_invalid_quoting_late_in_a_file(written, expected, tmp_path):
    rows = make_rows(3100)
    rows[5][0], rows[3000][0] = '"quoted, properly"', written
    table = read_text(tmp_path, join_rows(rows, ","))
    assert (len(table), *table["text"][[5, 3000]]) == (3100, "quoted, properly", expected)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("one, two", "Row 3001 .* a cell under no header"),
        ('"He said "hi" and\nleft"', "Line 3,002 .* misplaced quotation mark"),
    ],
)
def test_unsplittable_row_late_in_a_file_is_reported(written, message, tmp_path):
    rows = make_rows(3100)
    rows[3000][0] = written
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, join_rows(rows, ","))


@pytest.mark.parametrize(
    "template",
    [
        "```csv\n{}```\n",
        "Here is the table:\n\n```\n{}```\n\nAnything else?\n",
        "{}```",
        "sep=,\n{}",
        "{}  \n# end\n(3 rows)\n",
    ],
)
def test_lines_around_the_table_are_not_rows(template, tmp_path):
    pd.testing.assert_frame_equal(read_text(tmp_path, template.format(FRAME.to_csv(index=False))), FRAME)


def test_markdown_rule_and_repeated_header_are_not_rows(tmp_path):
    text = "| x | label |\n|---|:-:|\n| 1 | a |\n| x | label |\n| 2 | b |\n"
    assert read_text(tmp_path, text).to_dict("list") == {"x": ["1", "2"], "label": ["a", "b"]}


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zip", ".zst"])
def test_compressed_csv(suffix, tmp_path):
    path = tmp_path / f"a.csv{suffix}"
    if suffix == ".zst":
        path.write_bytes(pyarrow.compress(FRAME.to_csv(index=False).encode(), "zstd", asbytes=True))
    else:
        FRAME.to_csv(path, index=False)
    assert is_table_file(path)
    pd.testing.assert_frame_equal(read_table(path, ["label"]), FRAME)
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(ValueError, match="cannot be read as a"):
        read_table(path, ["label"])


@pytest.mark.parametrize(
    "content",
    [
        *(FRAME.to_json(orient=orient, indent=2) for orient in ["records", "columns", "index", "split", "table"]),
        FRAME.to_json(orient="records", lines=True),
        json.dumps(FRAME.to_dict("list")),
        json.dumps({"version": 1, "rows": FRAME.to_dict("records")}),
    ],
)
def test_json_layouts(content, tmp_path):
    assert read_text(tmp_path, content, "a.json").to_dict("list") == FRAME.to_dict("list")


def test_json_lists_stay_lists(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b'{"x": 1, "label": ["a"]}\n{"x": 2, "label": []}\n'))
    assert read_table(tmp_path / "a.jsonl.gz", ["label"])["label"].tolist() == [["a"], []]


@pytest.mark.parametrize(
    "first_sheet",
    [
        [["column", "meaning"], ["label", "the class"], ["size", "in cm"], ["note", "free text"]],
        [["size", "in cm"], ["note", "free text"], ["label", "the class"]],
        [["Variable", "Label", "Type"], ["size", "Size in cm", "number"], ["note", "Free text", "text"]],
        [["label", "meaning"], ["a", "accepted"], ["b", "blocked"]],
        [["Exported in March"]],
    ],
)
def test_sheet_that_describes_the_data_is_skipped(first_sheet, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame(first_sheet).to_excel(writer, sheet_name="About", header=False, index=False)
        FRAME.to_excel(writer, sheet_name="Data", index=False)
        FRAME[::-1].to_excel(writer, sheet_name="Copy", index=False)
    for expected_columns in (["label"], ["size", "note"]):
        pd.testing.assert_frame_equal(read_table(tmp_path / "a.xlsx", expected_columns), FRAME)


@pytest.mark.parametrize(("cached_value", "expected"), [("", None), ("0", None), ("4", "4")])
def test_formulas_need_a_cached_value(cached_value, expected, tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["x", "double", "label"], [2, "=A2*2", "a"]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "source.xlsx")
    with zipfile.ZipFile(tmp_path / "source.xlsx") as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as target:
        for name in source.namelist():
            content = re.sub(rb"</f>.*?</c>", f"</f><v>{cached_value}</v></c>".encode(), source.read(name))
            target.writestr(name, content if cached_value else source.read(name))
    if expected is None:
        with pytest.raises(ValueError, match="no cached value, such as cell B2"):
            read_table(tmp_path / "a.xlsx", ["label"])
    else:
        assert read_table(tmp_path / "a.xlsx", ["label"])["double"].tolist() == [expected]


def make_nodes(names):
    return NodeNames(Source(pd.DataFrame(index=range(len(names))), None, pd.Series(names, name="id")), Layout())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "1,2\n2,3\n"),
        ("a.txt", "1 2\n2   3\n"),
        ("a.cites", "1\t2\n2\t3\n"),
        ("a.txt", "# Directed graph, 3 nodes\n# FromNodeId\tToNodeId\n1\t2\n% note\n2\t3\n"),
        ("a.edgelist", "1 2 {}\n2 3 {}\n"),
        ("a.txt", "source target\n1 2\n2 3\n"),
        ("a.csv", "from,to\n1,2\n2,3\n"),
        ("a.csv", ",0,1\n0,1,2\n1,2,3\n"),
        ("a.json", "[[1, 2], [2, 3]]"),
    ],
)
def test_edge_lists_and_pair_files(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    nodes = make_nodes(["1", "2", "3"])
    assert nodes.pairs(tmp_path / name).tolist() == [[0, 1], [1, 2]]
    assert nodes.edges(tmp_path / name).toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    "content", ["1 2 0.5\n2 3 2\n", "1;2;0,5\n2;3;2\n", "1 2 {'weight': 0.5}\n2 3 {'color': 'red', 'weight': 2}\n"]
)
def test_third_column_of_a_headerless_edge_list_is_the_weight(content, tmp_path):
    (tmp_path / "a.txt").write_text(content)
    np.testing.assert_array_equal(make_nodes(["1", "2", "3"]).edges(tmp_path / "a.txt").toarray()[1], [0.5, 0, 2])


def test_node_names_may_contain_spaces_and_comment_characters(tmp_path):
    (tmp_path / "a.csv").write_text("# tags\n#ai,New York\nNew York,#ml\n")
    assert make_nodes(["#ai", "New York", "#ml"]).pairs(tmp_path / "a.csv").tolist() == [[0, 1], [1, 2]]


def test_parquet_file_name_need_not_be_utf_8(tmp_path):
    path = tmp_path / os.fsdecode(b"d\xe9.parquet")
    path.write_bytes(FRAME.to_parquet())
    assert read_table(path, ["label"]).to_dict("list") == FRAME.to_dict("list")
