"""Rows that start with `#`. Some are comments; others are episodes, of an id like `#12` or a Markdown prompt."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.readers.cells import Coded, Mask, blank, throughout

# Over a row's first two cells, joined by NUL: `# a`, `#model a`, `#TODO, b` and `#---`, but not `#12` or `#general`.
_WORDED = r"^ *#([^\w\x00]*\x00|([^\d\x00][^\x00]*)?\x00?\s)"


def is_worded(row: Sequence[str | None]) -> bool:
    """Whether a row starts as a comment would."""
    return bool(re.match(_WORDED, "".join(f"{cell or ''}\0" for cell in row[:2])))


def worded(column: Callable[[int], pl.Series], width: int) -> Mask:
    """`is_worded` for many rows."""
    mask = (column(0) < "$").fill_null(False).to_numpy(writable=True)
    if mask.any():
        cells = [column(place).filter(pl.Series(mask)).fill_null("") + "\0" for place in range(min(width, 2))]
        mask[mask] = pl.select(pl.concat_str(cells).str.contains(_WORDED)).to_series().to_numpy()
    return mask


class Reading(NamedTuple):
    """What worded rows are taken for. Those that are neither are episodes."""

    comments: Mask
    doubtful: Mask


def judge(rows: pl.DataFrame, outcome: int, is_outcome: Callable[[str], bool], *, spaced: bool) -> Reading:
    """Worded rows are comments if their other cells are empty or go on as prose, as in `# model a, run 2`.

    Once one of them ends in an outcome, the table has such episodes, and only prose is left out. In a
    `spaced` table every cell starts with a space, so that nothing can be told for prose.
    """
    ends = Coded.of(rows.to_series(outcome))
    known = ends.where({value for value in ends.values if value and is_outcome(value)})
    empty = _later(rows, blank)
    prose = _later(rows, _is_continued) & ~(empty | known | spaced)
    if known.any():
        return Reading(prose, np.zeros_like(prose))
    return Reading(prose | empty, ~(prose | empty | ends.where({None})))


def _later(rows: pl.DataFrame, test: Callable[[pl.Series], Mask]) -> Mask:
    later = rows.get_columns()[1:]
    return throughout(later, test) if later else np.ones(len(rows), np.bool_)


def _is_continued(cells: pl.Series) -> Mask:
    return blank(cells) | cells.str.starts_with(" ").fill_null(False).to_numpy()
