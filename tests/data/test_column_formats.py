import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import semisup
from semisup.base.clock import Clock
from semisup.base.placement import Placement
from semisup.data.columns import CategoryColumn, DateColumn, NumberColumn, fit_column
from semisup.data.schema import read_inputs
from semisup.data.table_files import read_table
from semisup.data.tables import fit_table
from semisup.export.inputs import intake_of

FORMAT_1_MODEL = Path(__file__).parents[1] / "saved_models" / "format-1" / "redetected-column-formats"


def fit_cells(values):
    return fit_column(pd.Series(values, name="x"), np.arange(len(values)))


def encode_cells(training_values, values=None):
    return fit_cells(training_values).encode(pd.Series(training_values if values is None else values, name="x"))[:, 0]


def fit_features(frame):
    features, rows = fit_table(read_inputs(frame)[1], np.arange(len(frame)), Clock())
    return features, rows.values.numpy()


def read_semicolon_column(directory, values):
    (directory / "a.csv").write_text("x;label\n" + "".join(f"{value};a\n" for value in values))
    return read_table(directory / "a.csv", ["label"])[["x"]]


def count_days(*dates):
    return np.array(dates, "datetime64[m]").astype(float) / (24 * 60)


@pytest.mark.parametrize(
    ("training_values", "values", "expected"),
    [
        (["1,013", "1,020"], ["0,998", "1,013"], [0.998, 1.013]),
        (["0,998", "1,020"], ["1,013"], [1.013]),
        (["1,013", "998", "750"], ["1,200"], [1200]),
        (["1.013", "998", "750"], ["1.200"], [1200]),
        (["1.013", "1.020"], ["1.200"], [1.2]),
    ],
)
def test_decimal_separator_of_a_semicolon_file(training_values, values, expected, tmp_path):
    features, _ = fit_features(read_semicolon_column(tmp_path, training_values))
    assert features.columns[0].column.encode(pd.Series(values))[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("training_values", "values", "expected"),
    [
        (["1.5", "2.5"], ["0,998", "1,013"], [0.998, 1.013]),
        ([1.5, 2.5], ["0,998"], [0.998]),
        (["1,5", "2,5"], ["0.998", "1.013"], [0.998, 1.013]),
        (["1,013.5", "2"], ["1,013", "2.5", "3.5", "0,5"], [1013, 2.5, 3.5, 0.5]),
        (["1,5", "2.000,5"], pd.Series([1.013, None, "1.013"], dtype=object), [1.013, np.nan, 1013]),
    ],
)
def test_unambiguous_numbers_in_another_format(training_values, values, expected):
    np.testing.assert_array_equal(encode_cells(training_values, values), expected)


@pytest.mark.parametrize(
    ("training_values", "values", "message"),
    [
        (["1,013", "1,020"], ["0,998"], "'0,998', but in training its ',' was read as a thousands separator"),
        (["1,013.5", "2"], ["0,998", "1,013"], "'1,013' may have a decimal or a thousands separator"),
        (["1.5", "2.5"], ["998,5", "1.013"], "'1.013' may have a decimal or a thousands separator"),
        (["$5", "$6"], ["€5"], "mixes the currencies"),
        (["1/13/2021", "1/14/2021"], ["13/02/2021", "01/02/2021"], "'01/02/2021' may have the day or the month first"),
        (["2021-01-13", "2021-01-14"], ["01/02/2021"], "may have the day or the month first"),
        (["5 cm", "6 cm"], ["5 kg"], "but also '5 kg'"),
        (["5 cm", "6 m"], ["5"], "but also '5'"),
    ],
)
def test_cells_that_contradict_the_saved_format_are_rejected(training_values, values, message):
    with pytest.raises(ValueError, match=message):
        encode_cells(training_values, values)


@pytest.mark.parametrize(("training_values", "value"), [(["0.998", "1.020"], "1,013"), (["0,998", "1,020"], "1.013")])
def test_number_that_is_plausible_only_in_the_other_format_is_rejected(training_values, value):
    features, _ = fit_features(pd.DataFrame({"x": training_values * 5}))
    with pytest.raises(ValueError, match="may have a decimal or a thousands separator"):
        features.prepare(read_inputs(pd.DataFrame({"x": [value]}))[1], Placement(), Clock())


@pytest.mark.parametrize(
    "values",
    [
        ["02-Jan-21", "13-Feb-21"],
        ["2 January 21", "13 February 21"],
        ["02JAN21", "13FEB21"],
        ["02Jan2021", "13Feb2021"],
        ["02-Jan-2021", "13-Feb-2021"],
        ["Jan 2, 21", "Feb 13, 21"],
        ["02.01.21", "13.02.21"],
        ["02-01-21", "13-02-21"],
        ["21-01-02", "21-02-13"],
        ["1/2/21 0:00", "2/13/21 0:00"],
        ["02-Jan-21 12:00:00 AM", "13-Feb-21 12:00:00 AM"],
    ],
)
def test_date_layouts(values):
    assert isinstance(fit_cells(values), DateColumn)
    np.testing.assert_allclose(encode_cells(values), count_days("2021-01-02", "2021-02-13"))


@pytest.mark.parametrize("years", [range(1935, 2005), range(1990, 2060)])
def test_two_digit_years_stay_in_order(years):
    values = [f"13-Jan-{year % 100:02}" for year in years]
    np.testing.assert_allclose(encode_cells(values), count_days(*(f"{year}-01-13" for year in years)))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01/02/2021"], ["2021-02-01"]),
        (
            ["01/02/2021", "2021-03-04", "5 Jun 2021", "13-Jan-21"],
            ["2021-02-01", "2021-03-04", "2021-06-05", "2021-01-13"],
        ),
        (["02/13/2021"], ["2021-02-13"]),
        (["01/02/2021 12:00"], ["2021-02-01T12:00"]),
    ],
)
def test_saved_date_layout_is_applied(values, expected):
    np.testing.assert_allclose(encode_cells(["13/01/2021", "14/01/2021"], values), count_days(*expected))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["12.3 cm", "14cm", "", "15"], [12.3, 14, np.nan, 15]),
        (["12,5 cm", "14 CM", "1,2 m", "30 mm"], [12.5, 14, 120, 3]),
        (["2 kg", "3 kg", "500 g"], [2, 3, 0.5]),
        (["30s", "45s", "5m", "1 hour"], [30, 45, 300, 3600]),
        (["1 star", "5 stars"], [1, 5]),
        (["-3 °C", "21.5°C"], [-3, 21.5]),
        (["$1.5k", "$2k", "$1M", "$500"], [1.5, 2, 1000, 0.5]),
    ],
)
def test_quantities_are_converted_to_one_unit(values, expected):
    np.testing.assert_allclose(encode_cells(values), expected)


def test_saved_unit_is_applied():
    np.testing.assert_allclose(encode_cells(["12.3 cm", "14 cm"], ["1.2 m", "10 in"]), [120, 25.4])


@pytest.mark.parametrize("units", [("cm", "kg"), ("°C", "°F"), ("USD", "EUR"), ("furlong", "chain")])
def test_inconvertible_units_are_rejected(units):
    with pytest.raises(ValueError, match="cannot be converted"):
        fit_cells([f"{index}.5 {units[index % 2]}" for index in range(30)])


@pytest.mark.parametrize(
    "values",
    [["5 mg", "10 ml"], ["3G", "4G", "5G"], ["12A", "14C"], ["1.2.10", "1.3.11"], ["0420", "420"], ["02134", "10001"]],
)
def test_codes_are_distinct_categories(values):
    assert isinstance(column := fit_cells(values * 10), CategoryColumn)
    assert len(np.unique(column.encode(pd.Series(values)), axis=0)) == len(values)


def test_codes_of_one_length_match_without_their_leading_zeros():
    column = fit_cells(["02134", "10001"] * 10)
    assert column.encode(pd.Series([2134, 10001])).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("values", [[f"{month:02}" for month in range(1, 13)] * 5, [*map(str, range(60)), "07"]])
def test_zero_padded_numbers_stay_numbers(values):
    assert isinstance(fit_cells(values), NumberColumn)


@pytest.mark.parametrize(("sentinel", "count"), [(999999999, 2), (-999, 20), (9999.9, 40)])
def test_sentinels_are_missing_values(sentinel, count):
    values = np.random.default_rng(0).normal(size=(60, 1))
    values[:count] = sentinel
    _, features = fit_features(values)
    assert features[:count].tolist() == [[0, 1]] * count
    assert features[count:, 0].std() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("outliers", [[999999999], [888888] * 9, [1e30, -1e12, 123456]])
def test_outliers_do_not_set_the_scale(outliers):
    values = np.random.default_rng(0).normal(size=60)
    values[: len(outliers)] = outliers
    assert fit_features(values[:, None])[1][len(outliers) :].std() == pytest.approx(1, abs=0.01)


def test_nines_within_the_range_are_values():
    assert fit_cells([99, 99, 40, 120, 999, 999, 600]).sentinels == []


def test_embedding_column_round_trips_through_csv_and_a_saved_model(tmp_path):
    labels = np.arange(40) % 2
    vectors = np.random.default_rng(0).normal(size=(40, 12)) + 3 * labels[:, None]
    frame = pd.DataFrame({"embedding": list(vectors)})
    written = pd.read_csv(io.StringIO(frame.to_csv(index=False)))
    semisup.Classifier("self-training").fit(written, [*labels[:10], *[None] * 30]).save(tmp_path)
    for X in (written, frame, vectors):
        assert semisup.load(tmp_path).predict(X).tolist() == labels.tolist()


def test_format_1_model_detects_formats_in_each_table():
    ratio, day = (scaled.column for scaled in semisup.load(FORMAT_1_MODEL).model_.preparation.columns[:2])
    assert ratio.encode(pd.Series(["1,013"])).tolist() == [[1013]]
    assert ratio.encode(pd.Series(["1,013", "0,998"])).tolist() == [[1.013], [0.998]]
    assert day.encode(pd.Series(["2/7/60", "13/1/55"]))[0, 0] == count_days("2060-07-02")


def test_exported_preprocessing_treats_sentinels_and_vectors_alike():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 3)).astype(np.float32)
    values[:3, 0], values[3:6, 0] = 999999999, -999
    frame = pd.DataFrame({"amount": values[:, 0], "vector": values[:, 1:].tolist()})
    features, expected = fit_features(frame)
    intake = intake_of(read_inputs(frame)[0], features)
    assert intake.convention["columns"] == ["amount", "vector_0", "vector_1"]
    assert expected[:, 1].sum() == 6
    np.testing.assert_allclose(intake.module(torch.from_numpy(values)), expected, atol=1e-6)
