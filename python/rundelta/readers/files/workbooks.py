"""Workbooks. Every cell arrives as text, so that no id is taken for a number or a date."""

import posixpath
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from string import digits
from typing import TYPE_CHECKING
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import polars as pl

from rundelta.base.array_types import Bools, Ints
from rundelta.base.errors import InputError, listing
from rundelta.readers.cells import blank
from rundelta.readers.columns import Columns
from rundelta.readers.files.sheets import HEADER_WITHIN, Sheet, header_fit
from rundelta.readers.files.table import File, Table, named_among

if TYPE_CHECKING:
    from fastexcel import ExcelReader

MOST_WORKBOOK_BYTES = 2**30  # unpacked
MOST_SPARSE_CELLS = 2_000_000  # the span of a sheet that is over nine tenths empty


def open_workbook(file: File, columns: Columns) -> Table:
    """The sheet that is named, or else the one that has the columns asked for."""
    sheets, given = _sheets(file, columns.sheet), columns.header_row
    first, last = (given or 1) - 1, given or HEADER_WITHIN
    rows = [
        (header_fit(row, columns), name, above, row)
        for name, cells in sheets.items()
        for above, row in enumerate(cells[first:last].rows(), first)
        if any(row)
    ]
    if not rows:
        why = f"has nothing in row {given}: check --header-row" if given else "is empty: export it again"
        raise InputError(f"{file.origin} {why}")
    best, name, above, header = max(rows, key=lambda row: row[0])
    fitting = dict.fromkeys(name for fit, name, _, _ in rows if fit[0] == best[0])
    if len(fitting) > 1 and named_among(header, columns):
        raise InputError(
            f"{file.origin} has a table on each of the sheets {listing(fitting)}: name one with --sheet"
        )
    sheet, cells = Sheet(file, [cell or "" for cell in header], above, columns), sheets[name][above + 1 :]
    if sum(map(bool, map(len, sheets.values()))) > 1:
        sheet.notes["sheet"] = f"Read only the sheet {name!r} of {file.name}."
    return sheet.table(lambda places: sheet.episodes([cells.to_arrow()], places))


def _sheets(file: File, only: str | None) -> dict[str, pl.DataFrame]:
    import fastexcel

    try:
        with zipfile.ZipFile(file.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
                raise InputError(
                    f"{file.origin} unpacks to over {MOST_WORKBOOK_BYTES >> 30} GiB: save it as CSV"
                )
            members = _members(archive)
            if only is not None and only not in members:
                raise InputError(f"{file.origin} has no sheet {only!r}: use one of {listing(members)}")
            layouts = {name: _Layout.of(archive, members[name]) for name in members if only in (None, name)}
        for name, layout in layouts.items():
            if layout.height * layout.width > max(MOST_SPARSE_CELLS, 10 * layout.filled):
                raise InputError(
                    f"{file.origin}: the sheet {name!r} has {layout.filled:,} values spread over {layout.height:,} "
                    f"rows and {layout.width:,} columns: clear the stray cells, or name another with --sheet"
                )
        book = fastexcel.read_excel(file.path)
        return {name: _cells(book, name, layout.merged) for name, layout in layouts.items() if layout.filled}
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, expat.ExpatError, SyntaxError) as error:
        raise ValueError(error) from error


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where in the archive each sheet is (ECMA-376 part 1, 18.2.19)."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: posixpath.join("/xl", link.attrib["Target"]) for link in links}
    return {
        sheet.attrib["name"]: posixpath.normpath(targets[link])[1:]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


@dataclass
class _Layout:
    """What fastexcel does not tell: the merged cells, and how far the values reach before it makes room for all."""

    height: int = 0
    width: int = 0
    filled: int = 0
    merged: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, archive: zipfile.ZipFile, member: str) -> "_Layout":
        layout, row, column, at = cls(), 0, 0, (0, 0)

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal row, column, at
            match tag.rpartition(":")[2]:
                case "c":  # a row or a cell with no address follows the one before it
                    at = _address(attributes["r"]) if "r" in attributes else (row, column + 1)
                    column = at[1]
                case "v" | "is":
                    layout.height, layout.width = max(layout.height, at[0]), max(layout.width, column)
                    layout.filled += 1
                case "row":
                    row, column = int(attributes.get("r", row + 1)), 0
                case "mergeCell":
                    layout.merged.append(attributes["ref"])

        parser = expat.ParserCreate()
        parser.StartElementHandler = start
        with archive.open(member) as xml:
            parser.ParseFile(xml)
        return layout


def _address(cell: str) -> tuple[int, int]:
    """`B7` as its row and column, counted from 1."""
    letters = cell.rstrip(digits)
    return int(cell[len(letters) :]), _column(letters)


@lru_cache(2**14)
def _column(letters: str) -> int:
    return sum((int(letter, 36) - 9) * 26**power for power, letter in enumerate(reversed(letters)))


def _cells(book: "ExcelReader", name: str, merged: list[str]) -> pl.DataFrame:
    """fastexcel rounds numbers to nine decimals as text, so those it changes are spelled afresh."""
    texts, floats = (
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind) for kind in ("string", "float")
    )
    cells = texts.to_polars()
    if cells.is_empty():
        return cells
    flat, numbers = (pl.concat(frame.get_columns(), rechunk=True) for frame in (cells, floats.to_polars()))
    flat = numbers.cast(pl.String).zip_with(
        (flat.cast(pl.Float64, strict=False) != numbers).fill_null(False), flat
    )
    flat = flat.str.strip_suffix(" 00:00:00")  # a date, as CSV has it
    if merged:
        empty = np.logical_and.reduce(blank(flat).reshape(cells.width, -1))
        flat = flat.gather(_filled_down(merged, texts.selected_columns[0].absolute_index, cells.width, empty))
    used = np.flatnonzero(flat.is_not_null().to_numpy().reshape(cells.width, -1).any(axis=1)).tolist()
    return pl.DataFrame({str(at): flat.slice(at * len(cells), len(cells)) for at in used})


def _filled_down(merged: list[str], left: int, width: int, empty: Bools) -> Ints:
    """For each cell, column by column, the one whose value it shows. A row that is otherwise empty stays so."""
    own = np.arange(width * len(empty)).reshape(width, -1)
    shown = own.copy()
    for first, _, last in (cells.partition(":") for cells in merged):
        (top, column), (bottom, _) = _address(first), _address(last or first)
        if left < column <= left + width and top <= len(empty):
            shown[column - left - 1, top:bottom] = own[column - left - 1, top - 1]
    return np.where(empty, own, shown).ravel()
