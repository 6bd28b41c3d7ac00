"""Tables that are read as one, as batches of rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from rundelta.base.errors import InputError, listing
from rundelta.readers.cells import Batch, blank, text, throughout
from rundelta.readers.columns import Columns
from rundelta.readers.files import reading
from rundelta.readers.files.table import Table, find_column


@dataclass(frozen=True)
class Input:
    """Tables that are read as one, under the options that apply to them."""

    name: str | None
    tables: list[Table]
    columns: Columns
    harness: str | None = None
    notes: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # as the user gave them

    @property
    def origin(self) -> str:
        return self.tables[0].origin + (" and the other files" if len(self.tables) > 1 else "")

    def batches(self, *, everything: bool) -> Iterator[Batch]:
        """The rows that are episodes, with columns called as the options call them.

        Without `everything`, columns that no option names may be left out.
        """
        for table in self.tables:
            with reading(table.origin):
                yield from _episodes(table, self.columns, everything)


def _episodes(table: Table, columns: Columns, everything: bool, after: int = 0) -> Iterator[Batch]:
    """The rows that are not wholly blank, from a given one on."""
    for batch in _read(table, columns, everything):
        # Most columns rule out every row at once: numbers for next to nothing, the outcomes least often.
        empty = throughout(sorted(batch.frame[:, ::-1], key=lambda column: column.dtype == pl.String), blank)
        if empty.any() and not everything:  # only the other columns tell an errored episode from no episode
            yield from _episodes(table, columns, True, batch.rows[0] - 1)
            return
        if len(kept := batch.keep(~empty & (batch.rows > after))):
            yield kept


def _read(table: Table, columns: Columns, everything: bool) -> Iterator[Batch]:
    places, done = _places(table, columns, everything), 0
    distinct = sorted({place for place, _ in places.values()})
    unseen = {name for name, (_, keys) in places.items() if keys}
    for frame in filter(len, table.read(distinct)):
        series = dict(zip(distinct, frame, strict=False))
        named = {name: _member(series[place], keys) for name, (place, keys) in places.items()}
        rows = frame.to_series(-1).to_numpy() if table.numbered else np.arange(done, done + len(frame)) + 1
        yield Batch(table.origin, pl.DataFrame(named), rows)
        done += len(frame)
        unseen = {name for name in unseen if named[name].null_count() == len(frame)}
    if unseen and done:
        raise InputError(
            f"no row of {table.origin} has a value for {listing(sorted(unseen))}: check its keys"
        )


def _places(table: Table, columns: Columns, everything: bool) -> dict[str, tuple[int, list[str]]]:
    """For each name, its column's place and the keys to follow within it, as for `config.task`."""
    places = {name: find_column(table.origin, table.names, name) for name in columns.named}
    used = {place for place, keys in places.values() if not keys}
    for place, name in enumerate(name.strip() for name in table.names):
        if place not in used and name and (everything or name == "case_id"):
            places[name if name not in places else f"{name}_{place + 1}"] = place, []
    return places


def _member(column: pl.Series, keys: list[str]) -> pl.Series:
    if not keys:
        return column
    return text(column).str.json_path_match("$" + "".join(f"[{json.dumps(key)}]" for key in keys))
