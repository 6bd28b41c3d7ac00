"""A frame as CSV, JSON or Parquet."""

import io
from collections.abc import Callable
from pathlib import Path

import polars as pl

from rundelta.base.durable import write_file
from rundelta.base.errors import InputError, listing

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?[0-9.]+([eE][+-]?[0-9]+)?$"


def _as_text(column: pl.Series) -> pl.Series:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if column.dtype.is_nested():
        encoded = column.to_frame("v").select(pl.struct("v").struct.json_encode()).to_series()
        return encoded.str.strip_prefix('{"v":').str.strip_suffix("}").set(column.is_null(), None)
    if not isinstance(column.dtype, pl.String | pl.Enum | pl.Categorical):
        return column
    text = column.cast(pl.String)
    runs = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(runs, text)


def csv(frame: pl.DataFrame, separator: str = ",", spell: Callable[[str], str] | None = None) -> str:
    """`spell` rewrites each piece of text, for a reader that cannot be given it as it is."""
    # The header is written as a row, since two names can become equal once they are guarded.
    header = pl.DataFrame([frame.columns], orient="row")
    tables = (
        pl.DataFrame({str(i): _as_text(column.alias("")) for i, column in enumerate(t)})
        for t in (header, frame)
    )
    if spell:
        tables = (table.with_columns(pl.col(pl.String).map_elements(spell, pl.String)) for table in tables)
    return "".join(table.write_csv(separator=separator, include_header=False) for table in tables)


_WRITERS: dict[str, Callable[[pl.DataFrame, io.BytesIO], object]] = {
    ".parquet": pl.DataFrame.write_parquet,
    ".csv": lambda frame, file: file.write(csv(frame).encode()),
    ".tsv": lambda frame, file: file.write(csv(frame, "\t").encode()),
    ".json": pl.DataFrame.write_json,
    ".jsonl": pl.DataFrame.write_ndjson,
}


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    """In the format that the file's ending names."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"cannot tell the format of {path}: end its name in {listing(_WRITERS)}")
    # Through memory, since Polars would report a full disk as an error of its own.
    _WRITERS[path.suffix.lower()](frame, data := io.BytesIO())
    write_file(path, data.getvalue())
