"""Reading cells as text and as numbers, the same whatever type a file gave their column."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow.compute as pc
from numpy.typing import NDArray

from rundelta.base.errors import InputError

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]

# How R, pandas, databases and spreadsheets write that a cell has no value.
MISSING = re.compile(r"(?i)^(nan|na|n/a|null|<na>|#n/a|#(div/0|value|ref|num|null)!|#name\?)$")
_PADDING = " \t\r\n\0\xa0\u3000\u200b\ufeff"


def text(column: pl.Series) -> pl.Series:
    """Cells as trimmed text, null where blank."""
    if is_opaque(column.dtype):
        column = pl.Series(column.name, map(_spelled, column.to_list()), pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String)
    if column.dtype.is_nested():
        wrapped = column.to_frame("v").to_struct().struct.json_encode()
        return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)
    if column.dtype == pl.Datetime:
        return column.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    return column.cast(pl.String).str.strip_chars(_PADDING).replace("", None)


def is_opaque(dtype: Any) -> bool:
    """Whether Polars cannot write this type as text or as JSON."""
    if isinstance(dtype, pl.List | pl.Array):
        return is_opaque(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return any(is_opaque(field.dtype) for field in dtype.fields)
    return isinstance(dtype, pl.Binary | pl.Object | pl.Duration | pl.BaseExtension)


def _spelled(value: object) -> str | None:
    if not isinstance(value, bytes):
        return None if value is None else str(value)
    try:
        return value.decode()
    except UnicodeDecodeError:  # a UUID column reaches Polars as bare bytes
        return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


def name_key(name: str) -> str:
    """What is left of a column's name without its case, spaces and underscores."""
    return re.sub(r"[\s_\-\"\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Coded:
    """A column as its distinct texts and each row's place among them, so that Python sees a text once."""

    values: list[str | None]
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        if isinstance(column.dtype, pl.Enum | pl.Categorical):
            present = column.unique()
            physical, places = column.to_physical(), present.to_physical()
            top = int(np.max(places.fill_null(0).to_numpy(), initial=0)) + 1
            lookup = np.zeros(top + 1, np.int32)
            lookup[places.cast(pl.Int64).fill_null(top).to_numpy()] = np.arange(len(present))
            return cls(_clean(present), lookup[physical.cast(pl.Int64).fill_null(top).to_numpy()])
        if column.dtype not in (pl.String, pl.Int64, pl.Int32, pl.Float64, pl.Boolean):
            column = text(column)
        coded = pc.call_function(
            "dictionary_encode",
            [column.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())],
            pc.DictionaryEncodeOptions("encode"),
        )
        return cls(_clean(pl.Series(coded.dictionary)), pl.Series(coded.indices).to_numpy())

    def where(self, wanted: set[str | None]) -> Mask:
        return np.array([value in wanted for value in self.values], np.bool_)[self.codes]


def _clean(values: pl.Series) -> list[str | None]:
    return text(values).str.normalize("NFC").to_list()


@dataclass(frozen=True)
class Batch:
    """Some rows of one table, which know where they came from."""

    origin: str
    frame: pl.DataFrame
    rows: Ints  # counted from 1, below the header

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, mask: Mask) -> Self:
        if mask.all():
            return self
        return replace(self, frame=self.frame.filter(pl.Series(mask)), rows=self.rows[mask])

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of numbers, NaN where it has none. Anything else in it is refused."""
        column = self.frame[name]
        if column.dtype == pl.Duration:
            return column.dt.total_seconds(fractional=True).to_numpy()
        if column.dtype == pl.Float32 or not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            column = column if column.dtype == pl.String else text(column)
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            cells = text(column).str.to_lowercase().replace({"true": "1", "false": "0"})
            numbers = cells.cast(pl.Float64, strict=False)
            wrong = (numbers.is_null() & ~cells.str.contains(MISSING.pattern)).fill_null(False).to_numpy()
            self.forbid(wrong, name, "which is not a plain number: write it like 1234.5, or leave it blank")
        return numbers.to_numpy()

    def forbid(self, wrong: Mask, name: str, why: str) -> None:
        if wrong.any():
            self.refuse(int(wrong.argmax()), name, why)

    def refuse(self, place: int, name: str, why: str) -> NoReturn:
        value = text(self.frame[name].slice(place, 1))[0]
        found = "blank" if value is None else repr(value[:60])
        raise InputError(f"{self.origin}, row {self.rows[place]:,}: {name!r} is {found}, {why}")
