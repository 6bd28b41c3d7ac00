"""Which rows of a table are episodes, and of which run."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from rundelta.base.errors import InputError
from rundelta.ingest.cells import Batch, Coded, Mask, name_key, text
from rundelta.ingest.columns import Columns
from rundelta.ingest.labels import tidy

_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|average|overall):?")


def all_blank(batch: Batch, columns: Columns, names: list[str]) -> Mask:
    """The rows with no outcome and nothing under any of the names."""
    outcome = batch.frame[columns.outcome_column]
    only_nulls = outcome.dtype == pl.String and not text(outcome.unique().drop_nulls()).has_nulls()
    blank = (
        (outcome if only_nulls or outcome.dtype.is_integer() else text(outcome))
        .is_null()
        .to_numpy(writable=True)
    )
    if blank.any():
        rest = batch.frame[list(dict.fromkeys(names))].filter(pl.Series(blank))
        blank[blank] = np.all([text(column).is_null().to_numpy() for column in rest], axis=0)
    return blank


def without_captions(batch: Batch, columns: Columns) -> Batch:
    """Leave out a sheet's row of units, and the headers that joining files end to end repeats."""
    caption = _repeated_headers(batch.frame)
    if batch.rows[0] == 1 and len(batch) > 1:
        caption[0] |= _is_units(batch.frame.head(2), columns)
    return batch.keep(~caption)


def _repeated_headers(frame: pl.DataFrame) -> Mask:
    """The rows in which every cell is its column's name. Of a lone column, that may be a label."""
    first = frame.to_series()
    repeated = first.str.contains_any([first.name], ascii_case_insensitive=True).fill_null(False)
    mask = repeated.to_numpy(writable=True) & (frame.width > 1)
    for column in frame:
        if mask.any():
            coded = Coded.of(column.filter(pl.Series(mask)))
            mask[mask] = coded.where(
                {own for own in coded.values if name_key(own or "") == name_key(column.name)}
            )
    return mask


def _is_units(top: pl.DataFrame, columns: Columns) -> bool:
    """Whether the first row has no outcome, and words only where the second has numbers."""
    cells = [text(column) for column in top]
    pairs = [
        cell.cast(pl.Float64, strict=False).is_not_null().to_list()
        for cell in cells
        if cell[0] not in (None, "-")
    ]
    outcome = text(top[columns.outcome_column])[0]
    no_outcome = outcome is None or (outcome == "-" and bool(pairs))  # with no unit beside it, "-" is a label
    return no_outcome and all(pair == [False, True] for pair in pairs)


def require_no_totals(batch: Batch) -> None:
    """Refuse a sheet whose last row sums up the others."""
    for column in batch.frame:
        last = text(column.tail(1))[0]
        if last and _SUMMARY.fullmatch(last) and (text(column) == last).sum() == 1:
            raise InputError(
                f"{batch.origin}, row {batch.rows[-1]:,}: {last!r} looks like a row of totals: "
                "remove it, or move it up if it is an episode"
            )


def chosen(batch: Batch, columns: Columns) -> Batch:
    for name, value in columns.choose.items():
        coded = Coded.of(batch.frame[name])
        batch = batch.keep(coded.where({own for own in coded.values if own and tidy(own) == tidy(value)}))
    return batch


def by_run(batch: Batch, run_column: str | None) -> Iterator[tuple[str | None, Batch]]:
    if not len(batch):
        return
    if run_column is None:
        yield None, batch
        return
    coded = Coded.of(batch.frame[run_column])
    batch.forbid(coded.where({None}), run_column, "so the row is in no run: fill it in")
    for name in dict.fromkeys(coded.values):
        yield name, batch.keep(coded.where({name}))
