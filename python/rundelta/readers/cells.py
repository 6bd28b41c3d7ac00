"""Reading cells as text and as numbers, the same whatever type a file gave their column."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from rundelta.base.array_types import Bools, Ints
from rundelta.base.arrays import coded
from rundelta.base.errors import InputError

# How R, pandas, databases and spreadsheets write that a cell has no value.
MISSING = re.compile(r"(?i)^(nan|na|n/a|null|<na>|#n/a|#(div/0|value|ref|num|null)!|#name\?)$")
_MOST_PADDED = 200
_WHOLE = r"^(0|-?[1-9][0-9]{0,14})$"
_SHORTEST = r"^-?(0|[1-9][0-9]{0,14})(\.0|\.[0-9]{0,20}[1-9])?(e-[0-9]{1,2})?$"
_PADDING = " \t\r\n\0\xa0\u3000\u200b\ufeff"


def nameless(column: pl.Series) -> pl.Series:
    """Most of a Series' methods look it up by its name, and take a name like `^a.*$` for a pattern."""
    return column.alias("")


def text(column: pl.Series) -> pl.Series:
    """Cells as trimmed text, null where blank."""
    column = nameless(column)
    if is_opaque(column.dtype):
        column = pl.Series(map(_spelled, column.to_list()), dtype=pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String)
    if column.dtype.is_nested():
        wrapped = column.to_frame("v").to_struct().struct.json_encode()
        return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)
    if column.dtype == pl.Datetime:
        return column.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    return column.cast(pl.String).str.strip_chars(_PADDING).replace("", None)


def typed(column: pl.Series) -> pl.Series:
    """Text as numbers where that loses nothing, as it would of `007`, or of `1.10` beside `1.9`."""
    if column.dtype == pl.Binary:
        return column.bin.encode("base64")
    if is_opaque(column.dtype):
        return text(column)
    if column.dtype != pl.String:
        return column
    column = column.replace("", None)
    first = next(iter(column.head(1_000).drop_nulls()), "")
    fixed = rf"^-?(0|[1-9][0-9]{{0,8}})\.[0-9]{{{min(len(first.partition('.')[2]), 6) or 1}}}$"
    for kind, pattern in [(pl.Int64, _WHOLE), (pl.Float64, _SHORTEST), (pl.Float64, fixed)]:
        if column.head(16).str.contains(pattern).all() and column.str.contains(pattern).all():
            return column.cast(kind)
    is_boolean = first in ("true", "false") and column.is_in(["true", "false"]).all()
    return column == "true" if is_boolean else column


def padded(column: pl.Series) -> list[str]:
    """Spellings such as `1.10` that `typed` may take for numbers, in a column with few enough values to be ids."""
    if column.dtype != pl.String or not column.head(16).str.contains(r"^\d+\.\d\d+$").all():
        return []
    values = column.head(10_000).unique()
    values = values if len(values) > _MOST_PADDED else column.unique()
    return (
        []
        if len(values) > _MOST_PADDED
        else values.filter(values.str.contains(r"^\d+\.\d*[1-9]0+$")).to_list()
    )


def blank(column: pl.Series) -> Bools:
    """The cells that `text` makes null, found without spelling the others."""
    column = nameless(column)
    if column.dtype == pl.String:
        padded = ~column.is_between(pl.lit("!"), pl.lit("~")).fill_null(False)
        mask = padded.to_numpy(writable=True)
        if mask.any():
            mask[mask] = text(column.filter(padded)).is_null().to_numpy()
        return mask
    if isinstance(column.dtype, pl.Enum | pl.Categorical):
        return Coded.of(column).where({None})
    if column.dtype.is_float():
        column = column.fill_nan(None)
    return (column if _is_primitive(column.dtype) else text(column)).is_null().to_numpy()


def throughout(columns: Iterable[pl.Series], test: Callable[[pl.Series], Bools]) -> Bools:
    """The rows whose every cell passes a test. A column is taken only while some row still can."""
    rest = iter(columns)
    mask = test(next(rest)).copy()
    while mask.any() and (column := next(rest, None)) is not None:
        mask[mask] = test(column.filter(pl.Series(mask)))
    return mask


def _is_primitive(dtype: Any) -> bool:
    """Whether each value is a machine word, which Arrow can hash."""
    words = pl.Boolean, pl.Date, pl.Float32, pl.Float64, pl.Enum, pl.Categorical
    return dtype in words or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128))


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


@dataclass(frozen=True)
class Coded:
    """A column as its distinct texts and each row's place among them, so that Python sees a text once."""

    values: list[str | None]
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        values, codes = encode(column)
        return cls(values.to_list(), codes)

    def where(self, wanted: set[str | None]) -> Bools:
        return np.array([value in wanted for value in self.values], np.bool_)[self.codes]


def encode(column: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """The text of each distinct cell, and each row's place among those."""
    column = nameless(column) if column.dtype == pl.String or _is_primitive(column.dtype) else text(column)
    values, codes = coded(column.to_physical())
    if values.dtype != column.dtype:  # the numbers behind dates or categories
        examples = np.empty(len(values), np.int64)
        examples[codes] = np.arange(len(codes))
        values = column.gather(examples)
    values = text(values)
    is_ascii = (values.str.len_bytes() == values.str.len_chars()).all()
    return values if is_ascii else values.str.normalize("NFC"), codes


def arrow_dictionary(codes: NDArray[np.integer] | pl.Series, values: list[str] | pl.Series) -> pa.Array:
    """A column of text that costs no more than its codes. By way of Polars, as `pa.array` imports pandas."""
    return pa.DictionaryArray.from_arrays(
        pl.Series(codes).to_arrow(), pl.Series(values, dtype=pl.String).to_arrow(), safe=False
    )


@dataclass(frozen=True)
class Batch:
    """Some rows of one table, which know where they came from."""

    origin: str
    frame: pl.DataFrame
    rows: Ints  # counted from 1, below the header

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> pl.Series:
        return nameless(self.frame[name])

    def keep(self, mask: Bools) -> Self:
        if mask.all():
            return self
        return replace(self, frame=self.frame.filter(pl.Series(mask)), rows=self.rows[mask])

    def take(self, places: Ints) -> Self:
        return replace(self, frame=self.frame[places], rows=self.rows[places])

    def with_column(self, name: str, cells: pl.Series) -> Self:
        return replace(self, frame=pl.DataFrame(self.frame.to_dict() | {name: cells}))

    def without(self, name: str, unwanted: Bools) -> Self:
        """The same rows, with some cells of one column made blank."""
        return self.with_column(name, pl.select(pl.when(pl.Series(~unwanted)).then(self[name])).to_series())

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of numbers, NaN where it has none. Anything else in it is refused."""
        column = self[name]
        if column.dtype == pl.Duration:
            return column.dt.total_seconds(fractional=True).to_numpy()
        if column.dtype == pl.Float32 or not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            column = column if column.dtype == pl.String else text(column)  # a 32-bit 0.7 is 0.7
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            cells = text(column).str.to_lowercase().replace({"true": "1", "false": "0"})
            numbers = cells.cast(pl.Float64, strict=False)
            wrong = (numbers.is_null() & ~cells.str.contains(MISSING.pattern)).fill_null(False).to_numpy()
            self.forbid(wrong, name, "which is not a plain number: write it like 1234.5, or leave it blank")
        return numbers.to_numpy()

    def forbid(self, wrong: Bools, name: str, why: str) -> None:
        if wrong.any():
            self.refuse(int(wrong.argmax()), name, why)

    def refuse(self, place: int, name: str, why: str) -> NoReturn:
        value = text(self[name].slice(place, 1))[0]
        found = "blank" if value is None else repr(value[:60])
        raise InputError(f"{self.origin}, row {self.rows[place]:,}: {name!r} is {found}, {why}")
