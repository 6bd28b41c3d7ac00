"""Each episode's `replicate_index`: its pairing key, or else its place within its condition."""

import numpy as np
import polars as pl

from rundelta.base.array_types import Ints
from rundelta.readers.cells import Batch, encode
from rundelta.store.hashes import key_hashes


def pair_keys(batch: Batch, name: str) -> tuple[Ints, bool]:
    """Non-negative integers as they are and anything else as a 63-bit hash, and whether any was hashed."""
    column = batch[name]
    if column.dtype.is_integer() or column.dtype == pl.String:
        keys, plain = _whole(column)
        if plain.all():
            return keys.to_numpy(), False
    cells, codes = encode(column)
    cells = cells.str.replace(r"^(-?\d+)\.0$", "$1")
    batch.forbid(
        cells.is_null().to_numpy()[codes],
        name,
        "so the episode cannot pair: fill it in, or leave out --pair-by",
    )
    keys, plain = _whole(cells)
    hashed = not plain.all()
    return (keys.zip_with(plain, key_hashes(cells)) if hashed else keys).to_numpy()[codes], hashed


def _whole(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The cells as integers, and which are plainly one: with no sign or leading zero, for `007` is not 7."""
    keys = cells.cast(pl.Int64, strict=False)
    plain = (cells >= "1") | (cells == "0") if cells.dtype == pl.String else keys >= 0
    return keys, keys.is_not_null() & plain


def first_repeat(condition: Ints, key: Ints) -> int | None:
    """The place of the first row whose key its condition has already had."""
    if not _may_repeat(condition, key):
        return None
    rows = pl.DataFrame({"condition": condition, "key": key})
    repeats = rows.select(~pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()
    return repeats[0] if len(repeats) else None


def _may_repeat(condition: Ints, key: Ints) -> bool:
    keys = int(key.max()) + 1
    if (slots := (int(condition.max()) + 1) * keys) <= 32 * len(key):  # small keys, such as trial numbers
        taken = np.zeros(slots, np.bool_)
        taken[condition * keys + key] = True
        return int(np.count_nonzero(taken)) < len(key)
    prints = np.sort(key + condition * 0x1E3779B97F4A7C15)
    return bool((prints[1:] == prints[:-1]).any())


class Replicates:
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
        # NumPy sorts a short enough type by radix.
        order = condition.astype(np.min_scalar_type(int(condition.max(initial=0)))).argsort(kind="stable")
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
