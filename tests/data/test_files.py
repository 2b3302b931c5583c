import numpy as np
import pandas as pd
import pytest
from PIL import Image

from semisup.data import cells
from semisup.data.sources import Layout, read_source

pytestmark = pytest.mark.filterwarnings("ignore:.*is not UTF-8")
CLEAN = 'id,size,note,label\n007,1.5,"café, s\'il vous plaît",NA\n008,,"say ""hi""",\n009,3.25,# no comment,None\n'


def read(path, **layout):
    return read_source(path, Layout(**layout), training=True, labeled=True)


def assert_clean(source):
    assert source.names.tolist() == ["007", "008", "009"]
    assert source.y.tolist() == ["NA", None, "None"]
    assert source.X["note"].tolist() == ["café, s'il vous plaît", 'say "hi"', "# no comment"]
    np.testing.assert_array_equal(cells.numbers(source.X["size"])[0], [1.5, np.nan, 3.25])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(",", "\t").replace("é\t", "é,").encode(),
        CLEAN.replace(",", ";").replace("é;", "é,").replace(".", ",").encode(),
        CLEAN.replace("id,size,note,label", " ID ,size, note,Label").encode(),
        ("Survey of 2024\n\n" + CLEAN + "\n\n").encode(),
        ("Survey of 2024,,,\n,,,\n" + CLEAN + ",,,\n").encode(),
    ],
)
def test_text_files_as_people_save_them(content, tmp_path):
    (tmp_path / "a[1].csv").write_bytes(content)
    assert_clean(read(tmp_path / "a[1].csv", id="id"))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "xlsx"])
def test_other_table_files(suffix, tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    frame = pd.read_csv(tmp_path / "a.csv", dtype={"id": str}, keep_default_na=False, na_values=[""])
    path = tmp_path / f"a.{suffix}"
    {
        "parquet": lambda: frame.to_parquet(path),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "xlsx": lambda: frame.to_excel(path, index=False, startrow=2),
    }[suffix]()
    assert_clean(read(path, id="id"))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["1", "1.0", "10", ""], [1, 1, 10, None]), (["01", "1", " 2 "], ["01", "1", "2"]), (["a", "A"], ["a", "A"])],
)
def test_labels_in_a_file(labels, expected, tmp_path):
    (tmp_path / "a.csv").write_text("x,label\n" + "".join(f"0,{label}\n" for label in labels))
    assert read(tmp_path / "a.csv").y.tolist() == expected


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\nhello; world\n"a, b"\nx|y|z\n', ["hello; world", "a, b", "x|y|z"]),
        ("text,label\n'tis so,a\nthe dogs',b\n", ["'tis so", "the dogs'"]),
        ('text\tlabel\n"Hi" he said, ok\ta\n5" long\tb\n', ['"Hi" he said, ok', '5" long']),
        ("text,label\nlabelled,a\nends early\n", ["labelled", "ends early"]),
    ],
)
def test_punctuation_in_texts_loses_no_row(content, texts, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    assert read_source(tmp_path / "a.csv", Layout(), features=["text"]).X["text"].tolist() == texts


@pytest.mark.parametrize(
    ("text", "encoding", "given"),
    [
        ("привет как дела, это плохой фильм", "cp1251", None),
        ("今日はとても良い天気ですね", "cp932", None),
        ("zażółć", "cp1250", "cp1250"),
    ],
)
def test_other_encodings(text, encoding, given, tmp_path):
    (tmp_path / "a.csv").write_text(f'text,label\n"{text}",a\n', encoding=encoding)
    assert read(tmp_path / "a.csv", encoding=given).X["text"].tolist() == [text]


def test_the_row_index_that_pandas_writes_is_no_feature(tmp_path):
    pd.DataFrame({"x": [5, 6], "label": [0, 1]}).to_csv(tmp_path / "a.csv")
    assert list(read(tmp_path / "a.csv").X) == ["x"]


def test_an_empty_text_keeps_its_row(tmp_path):
    (tmp_path / "a.csv").write_text('text,label\n"two\nlines",a\n,\nlast,b\n')
    assert read(tmp_path / "a.csv").X["text"].tolist() == ["two\nlines", "", "last"]


def test_image_folders_and_lists(tmp_path):
    for name in [
        "cat/a.JPG",
        "cat/2023/b.png",
        "dog/c.png",
        "unlabeled/d.png",
        "e.png",
        ".thumbs/f.png",
        "dog/._c.png",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / name)
    (tmp_path / "cat/Thumbs.db").touch()
    (tmp_path / "cat/.DS_Store").touch()
    (tmp_path / "dog/loop").symlink_to(tmp_path)
    source = read(tmp_path)
    found = {path.name: label for path, label in zip(source.X, source.y, strict=True)}
    assert found == {"a.JPG": "cat", "b.png": "cat", "c.png": "dog", "d.png": None, "e.png": None}
    assert len(source.X) == 5

    (tmp_path / "list.csv").write_text("file,camera,label\ndog\\c.png,x,dog\ne.png,y,\n")
    source = read(tmp_path / "list.csv")
    assert [tmp_path / "dog/c.png", tmp_path / "e.png"] == source.X
    assert source.names.tolist() == ["dog\\c.png", "e.png"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "has no rows"),
        ("a.csv", b"x,label\n", "has no rows"),
        ("a.csv", b"x,lable\n1,a\n", "no column 'label'. Did you mean 'lable'"),
        ("a.csv", b"x,x,label\n1,2,a\n", "Several columns"),
        ("a.csv", b"x,y,label\n1,2,a\n3,4,b,c,d\n5,6,a\n", "Row 2 .* has a cell under no header"),
        ("a.csv", b"x,y,label\ncm,kg,class\n1,2,a\n3,4,b\n", "'cm', 'kg' where the others have numbers"),
        ("a.jsonl", b'{"x": 1}\n[2]\n', "Line 2"),
        ("a.parquet", b"nonsense", "cannot be read as a parquet file"),
        ("a.xlsx", b"nonsense", "cannot be read as a xlsx file"),
        ("a.npz", b"nonsense", "damaged or holds Python objects"),
        ("a.docx", b"", "unknown kind"),
    ],
)
def test_bad_files_are_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("units", [",cm,kg/m2,,", "-,[cm],%,-,-", ",cm,,,"])
def test_a_row_of_units_is_left_out(units, tmp_path):
    (tmp_path / "a.csv").write_text(f"id,height,mass,city,label\n{units}\n1,170,20,Rome,a\n2,180,25,Oslo,\n")
    with pytest.warns(UserWarning, match="holds units"):
        source = read(tmp_path / "a.csv", id="id")
    assert (source.names.tolist(), source.y.tolist()) == (["1", "2"], ["a", None])
    assert cells.are_numbers(source.X["height"])


@pytest.mark.parametrize(
    "first", [",NA,?,,", "first,,,,", ",<5,about 20,,", ",tall,22,,", ",refused,refused,Rome,", ",tall,,Paris,b"]
)
def test_an_odd_first_row_is_still_data(first, tmp_path):
    (tmp_path / "a.csv").write_text(f"id,height,mass,city,label\n{first}\n1,170,20,Rome,a\n2,180,25,Oslo,\n")
    assert len(read(tmp_path / "a.csv", id="id").X) == 3


@pytest.mark.parametrize("title", ["Survey of 2024\n\n", "Survey, with a comma\n", "Survey;;\n;;\n"])
def test_a_title_is_skipped_in_a_file_with_no_label_column(title, tmp_path):
    (tmp_path / "a.csv").write_text(f"{title}x;y;city\n1,5;2;Rome\n3;4;Oslo\n")
    source = read_source(tmp_path / "a.csv", Layout(), training=True)
    assert source.X.to_dict("list") == {"x": ["1,5", "3"], "y": ["2", "4"], "city": ["Rome", "Oslo"]}


@pytest.mark.parametrize("rows", [["well, yes", "no, thanks", "so, what"], ["1,5", "2,25", "3,75"]])
def test_one_column_with_commas_is_no_table_under_a_title(rows, tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(["only", *rows]))
    assert read_source(tmp_path / "a.csv", Layout(), training=True).X.to_dict("list") == {"only": rows}


def test_labels_that_numpy_wrote_are_whole_numbers(tmp_path):
    np.savetxt(tmp_path / "a.csv", [[0.5, 1], [2, 0], [3, -12]], delimiter=",", header="x,label", comments="")
    assert read(tmp_path / "a.csv").y.tolist() == [1, 0, -12]


def test_an_encoding_that_one_file_needs_does_not_spoil_a_utf_8_one(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nzażółć,a\n", encoding="utf-8")
    assert read(tmp_path / "a.csv", encoding="cp1250").X["text"].tolist() == ["zażółć"]


def test_a_file_with_too_many_columns_is_refused_before_it_is_parsed(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"x{column}," for column in range(100_001)) + "label\n")
    with pytest.raises(ValueError, match="100,001 columns"):
        read(tmp_path / "a.csv")


@pytest.mark.full
def test_an_endless_row_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(f"text,label\n{'a ' * 9_000_000},a\n")
    with pytest.raises(ValueError, match="over 16 MB"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_file_of_vectors_and_words_keeps_its_first_row(suffix, tmp_path):
    frame = pd.DataFrame({"vector": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], "label": ["a", None, "b"]})
    path = tmp_path / f"a.{suffix}"
    frame.to_parquet(path) if suffix == "parquet" else frame.to_json(path, orient="records", lines=True)
    assert read(path).y.tolist() == ["a", None, "b"]
