"""Workbooks. Every cell arrives as text, so that no id is taken for a number or a date."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from rundelta.base.errors import InputError, listing
from rundelta.readers.columns import Columns
from rundelta.readers.files.sheets import HEADER_WITHIN, Sheet, header_fit
from rundelta.readers.files.table import Table, named_among

if TYPE_CHECKING:
    from fastexcel import ExcelReader

MOST_WORKBOOK_BYTES = 2**30  # unpacked


def open_workbook(path: Path, columns: Columns) -> Table:
    """The sheet that is named, or else the one that has the columns asked for."""
    sheets = _sheets(path, columns.sheet)
    rows = [
        (header_fit(row, columns), name, number, row)
        for name, cells in sheets.items()
        for number, row in enumerate(cells.head(HEADER_WITHIN).rows(), 1)
    ]
    if not rows:
        raise InputError(f"{path} is empty: export it again")
    best, name, number, header = max(rows, key=lambda row: row[0])
    fitting = dict.fromkeys(name for fit, name, _, _ in rows if fit == best)
    if len(fitting) > 1 and named_among(header, columns):
        raise InputError(
            f"{path} has a table on each of the sheets {listing(fitting)}: name one with --sheet"
        )
    sheet, cells = Sheet(path, [cell or "" for cell in header], columns), sheets[name][number:].to_arrow()
    return sheet.table(lambda places: sheet.episodes([cells], places))


def _sheets(path: Path, only: str | None) -> dict[str, pl.DataFrame]:
    import fastexcel

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
                raise InputError(f"{path} unpacks to over {MOST_WORKBOOK_BYTES >> 30} GiB: save it as CSV")
        book = fastexcel.read_excel(path)
        if only is not None and only not in book.sheet_names:
            raise InputError(f"{path} has no sheet {only!r}: use one of {listing(book.sheet_names)}")
        return {name: _cells(book, name) for name in book.sheet_names if only in (None, name)}
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise ValueError(error) from error


def _cells(book: "ExcelReader", sheet: str) -> pl.DataFrame:
    """fastexcel rounds numbers to nine decimals as text, so those it changes are spelled afresh."""
    texts = book.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
    floats = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    return pl.DataFrame(
        number.cast(pl.String)
        .zip_with((cell.cast(pl.Float64, strict=False) != number).fill_null(False), cell)
        .str.strip_suffix(" 00:00:00")  # a date, as CSV has it
        for cell, number in zip(texts, floats, strict=True)
    )
