"""Spreadsheet workbooks to DataFrames."""

import datetime
import io
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from semisup.base.errors import InputError
from semisup.data import cells
from semisup.data.grids import Grid
from semisup.data.headers import count_matches, match_column
from semisup.data.labels import as_text
from semisup.data.text_files import read_bytes

_FORMULA_CELL = re.compile(rb"<c\b([^>]*)>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>|(<is>))?")
_MAX_DICTIONARY_COLUMNS = 30


def read_workbook(path: Path, expected_columns: list[str], encoding: str | None) -> pd.DataFrame:
    """Return the first sheet with most of `expected_columns`, skipping sheets that only describe another one."""
    content = io.BytesIO(read_bytes(path))
    with CalamineWorkbook.from_filelike(content) as workbook:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        grids = {name: _convert_to_grid(workbook.get_sheet_by_name(name, load_merged_cells=False)) for name in names}
    tables = {name: grid.extract_table(expected_columns) for name, grid in grids.items() if len(grid.column_indices)}
    if not tables:
        return pd.DataFrame()

    def rank_sheet(name: str) -> tuple[bool, int, bool, bool]:
        table, others = tables[name], [other for other_name, other in tables.items() if other_name != name]
        return (
            not any(_is_data_dictionary(grids[name], other) for other in others),
            count_matches(list(table), expected_columns),
            not any(_is_lookup_table(table, other, expected_columns) for other in others),
            table.shape[1] > 1 and not table.empty,
        )

    sheet_name = max(tables, key=rank_sheet)
    _check_formulas(content, sheet_name, path)
    return tables[sheet_name]


def _convert_to_grid(sheet: CalamineSheet) -> Grid:
    rows = sheet.to_python()
    return Grid(([_format_cell(cell) for cell in row] for row in rows), max(map(len, rows), default=0))


def _format_cell(cell: object) -> str:
    """Spell dates and durations as pandas does, so that they match categories learnt from a DataFrame."""
    if isinstance(cell, datetime.date):
        return str(pd.Timestamp(cell))
    return str(pd.Timedelta(cell)) if isinstance(cell, datetime.timedelta) else as_text(cell)


def _is_data_dictionary(grid: Grid, table: pd.DataFrame) -> bool:
    """Return whether a column of `grid` mostly lists the column names of `table`."""
    names = {name.casefold() for name in table.columns} - {""}
    if len(grid.column_indices) > _MAX_DICTIONARY_COLUMNS or len(grid.is_filled) > 2 * len(names) + 20:
        return False
    for index in grid.column_indices.tolist():
        column = [cell.casefold() for cell in grid.values[index :: grid.width].to_pylist() if cell]
        match_count = len(names.intersection(column))
        if match_count >= 2 and (2 * match_count >= len(column) or 2 * match_count > len(names)):
            return not any(cells.hold_numbers(pd.Series([name])) for name in names.intersection(column))
    return False


def _is_lookup_table(table: pd.DataFrame, other: pd.DataFrame, expected_columns: list[str]) -> bool:
    """Return whether `table` has one row per value of an expected column, and `other` is a longer table using it."""
    if len(expected_columns) != 1 or len(table) >= len(other) or list(table) == list(other):
        return False
    index, other_index = (match_column(list(frame), expected_columns[0]) for frame in (table, other))
    if index is None or other_index is None:
        return False
    return table.iloc[:, index].is_unique and not cells.filled(other.iloc[:, other_index]).is_unique


def _check_formulas(content: io.BytesIO, sheet_name: str, path: Path) -> None:
    """Raise if the sheet has formulas that were never calculated. calamine returns those as empty cells or zeros."""
    if not zipfile.is_zipfile(content):
        return
    with zipfile.ZipFile(content) as archive:
        if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
            return
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == sheet_name)
        relation_id = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == relation_id)
        formulas = _FORMULA_CELL.findall(archive.read(target[1:] if target.startswith("/") else f"xl/{target}"))
    # XlsxWriter stores 0 for every formula, and requests a calculation on load. t="str" marks a calculated string.
    has_placeholders = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None and all(
        value == b"0" for _, value, _ in formulas
    )
    uncalculated = [
        attributes
        for attributes, value, inline_string in formulas
        if has_placeholders or not (value or inline_string or b't="str"' in attributes)
    ]
    if uncalculated:
        reference = re.search(r'\br="(\w+)"', uncalculated[0].decode())
        raise InputError(
            f"The sheet {sheet_name!r} of {path} has {len(uncalculated):,} formulas with no cached value"
            f"{f', such as cell {reference[1]}' if reference else ''}. Open and save the workbook in Excel or "
            "LibreOffice to calculate them, or write values instead of formulas."
        )
