"""A bundle's frame as a table file."""

from pathlib import Path
from typing import BinaryIO

import polars as pl

from rundelta.base.durable import staged_file
from rundelta.bundles.errors import BundleError

# A spreadsheet runs a cell that opens with one of these, unless an apostrophe comes first.
_FORMULA = r"^[=+\-@\t\r]"


def export_frame(frame: pl.DataFrame, output: Path) -> None:
    """Write Parquet or CSV, by the file's ending."""
    writers = {".parquet": pl.DataFrame.write_parquet, ".csv": _write_csv}
    if output.suffix.lower() not in writers:
        raise BundleError(f"cannot tell the format of {output}; end its name in .parquet or .csv")
    with staged_file(output) as stage, stage.open("wb") as file:
        writers[output.suffix.lower()](frame, file)


def _write_csv(frame: pl.DataFrame, file: BinaryIO) -> None:
    # The header is written as a row, since two names can become equal once they are guarded.
    header = {str(index): _cells(pl.Series([name])) for index, name in enumerate(frame.columns)}
    body = {str(index): _cells(column.alias("")) for index, column in enumerate(frame)}
    for part in (header, body):
        pl.DataFrame(part).write_csv(file, include_header=False)


def _cells(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        wrapped = column.alias("v").to_frame().to_struct().struct.json_encode()
        text = wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
        return text.set(column.is_null(), None)
    if column.dtype in (pl.String, pl.Enum, pl.Categorical):
        return column.cast(pl.String).str.replace(_FORMULA, "'$0")
    return column
