"""Each episode's `replicate_index`: its pairing key, or else its place within its condition."""

import numpy as np
import polars as pl

from rundelta.base.canonical import digest
from rundelta.ingest.cells import Batch, Ints, name_key, text
from rundelta.store.engine import cursor


def salt(pair_by: str) -> str:
    """Equal salts are what says that two runs pair."""
    return digest(f"rundelta pair_by {name_key(pair_by)}")[:16]


def pair_keys(batch: Batch, name: str) -> tuple[Ints, bool]:
    """Non-negative integers as they are and anything else as a 63-bit hash, and whether any was hashed."""
    column = batch.frame[name]
    if column.dtype.is_integer() or column.dtype == pl.String:
        keys = column.cast(pl.Int64, strict=False)
        if (
            not keys.has_nulls()
            and (keys >= 0).all()
            and (column.dtype != pl.String or _same_width(keys, column))
        ):
            return keys.to_numpy(), False
    cells = text(column).str.replace(r"^(-?\d+)\.0$", "$1")
    batch.forbid(
        cells.is_null().to_numpy(), name, "so the episode cannot pair: fill it in, or leave out --pair-by"
    )
    keys = cells.cast(pl.Int64, strict=False)
    whole = ((keys >= 0) & (keys.cast(pl.String) == cells)).fill_null(False)
    if whole.all():
        return keys.to_numpy(), False
    return keys.zip_with(whole, _hashes(cells)).to_numpy(), True


def _same_width(keys: pl.Series, cells: pl.Series) -> bool:
    """Whether no cell has a sign or a leading zero: `007` is not 7."""
    return not (
        cells.str.starts_with("+")
        | cells.str.starts_with("-")
        | (cells.str.starts_with("0") & (cells != "0"))
    ).any()


def _hashes(cells: pl.Series) -> pl.Series:
    keys = cells.unique()
    with cursor() as connection:
        connection.register("keys", keys.str.normalize("NFC").to_frame("key").to_arrow())
        hashes = connection.sql("SELECT (md5_number_lower(key) >> 1)::BIGINT FROM keys").pl().to_series()
    return cells.replace_strict(keys, hashes, return_dtype=pl.Int64)


def first_repeat(condition: Ints, key: Ints) -> int | None:
    """The place of the first row whose key its condition has already had."""
    prints = np.sort(key + condition * 0x1E3779B97F4A7C15)
    if not (prints[1:] == prints[:-1]).any():
        return None
    rows = pl.DataFrame({"condition": condition, "key": key})
    repeats = rows.select(~pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()
    return repeats[0] if len(repeats) else None


class Tally:
    """What each condition has had in the batches so far."""

    def __init__(self) -> None:
        self.next = np.zeros(0, np.int64)  # one past its highest replicate_index
        self.may_repeat = False

    def _grow(self, conditions: int) -> None:
        self.next = np.pad(self.next, (0, conditions - len(self.next)))

    def count(self, condition: Ints, conditions: int) -> Ints:
        """Number the episodes of each condition from 0."""
        self._grow(conditions)
        sizes = np.bincount(condition, minlength=conditions)
        order = _stable_order(condition, conditions)
        index = np.empty(len(condition), np.int64)
        index[order] = np.arange(len(condition)) + np.repeat(self.next + sizes - sizes.cumsum(), sizes)
        self.next += sizes
        return index

    def note(self, condition: Ints, conditions: int, key: Ints) -> None:
        """Keys that only rise from batch to batch cannot repeat, which spares a search of the whole run."""
        if not self.may_repeat:
            self._grow(conditions)
            self.may_repeat = bool((key < self.next[condition]).any() or key.max() == 2**63 - 1)
            np.maximum.at(self.next, condition, key + 1)


def _stable_order(condition: Ints, conditions: int) -> Ints:
    if conditions <= 2**16:
        return np.argsort(condition.astype(np.uint16), kind="stable")  # a radix sort
    return np.sort(condition << 32 | np.arange(len(condition))) & 0xFFFFFFFF
