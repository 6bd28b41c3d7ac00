"""Tables that are read as one, as batches of rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from rundelta.base.array_types import Ints
from rundelta.base.column_names import SOURCE_FILE
from rundelta.base.errors import InputError, listing
from rundelta.base.text import counted
from rundelta.readers.cells import Batch, blank, text, throughout
from rundelta.readers.columns import Columns
from rundelta.readers.files import reading
from rundelta.readers.files.table import Table, find_column
from rundelta.store.manifest import Stopping


@dataclass(frozen=True)
class Input:
    """Tables that are read as one, under the options that apply to them."""

    name: str | None
    tables: list[Table]
    columns: Columns
    harness: str | None = None
    notes: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # as the user gave them
    stopping: Stopping | None = None  # a log's own rule
    scores: str | None = None  # those that a log's outcomes were made from by a pass mark, as a measure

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
    places = _places(table, columns, everything)
    unseen, done, blanks = {name for name, (_, keys) in places.items() if keys}, 0, 0
    is_partition = bool(table.added.keys() - {SOURCE_FILE})  # then no row is blank: its folder has a value
    for own, rows in _read(table, {place for place, _ in places.values()}):
        # Most columns rule out every row at once: numbers for next to nothing, the outcomes least often.
        order = sorted(own, key=lambda place: (own[place].dtype == pl.String, -place))
        empty = throughout((own[place] for place in order), blank)
        empty &= not is_partition
        if empty.any() and len(own) < table.width and not everything:
            # Only the other columns tell an errored episode from no episode.
            yield from _episodes(table, columns, True, rows[0] - 1)
            return
        added = (pl.repeat(value, len(rows), dtype=pl.String, eager=True) for value in table.added.values())
        cells = own | dict(enumerate(added, table.width))
        named = {name: _member(cells[place], keys) for name, (place, keys) in places.items()}
        unseen = {name for name in unseen if named[name].null_count() == len(rows)}
        done, blanks = done + len(rows), blanks + int(empty.sum())
        if len(kept := Batch(table.origin, pl.DataFrame(named), rows).keep(~empty & (rows > after))):
            yield kept
    if unseen and done:
        raise InputError(
            f"no row of {table.origin} has a value for {listing(sorted(unseen))}: check its keys"
        )
    if blanks and table.width == 1:
        advice = "In a table of one column, write NA for an errored episode."
        table.notes["blank"] = f"Skipped {counted(blanks, 'blank row')}. {advice}"
    elif blanks and table.numbered:  # a sheet has already passed over its empty rows
        table.notes["blank"] = (
            f"Skipped {counted(blanks, 'row')} with values only in columns that have no name."
        )


def _read(table: Table, places: set[int]) -> Iterator[tuple[dict[int, pl.Series], Ints]]:
    """The table's own columns among those places, and the numbers of their rows."""
    wanted, done = sorted(place for place in places if place < table.width) or [0], 0
    for frame in filter(len, table.read(wanted)):
        rows = frame.to_series(-1).to_numpy() if table.numbered else np.arange(done, done + len(frame)) + 1
        yield dict(zip(wanted, frame.get_columns(), strict=False)), rows
        done += len(frame)


def _places(table: Table, columns: Columns, everything: bool) -> dict[str, tuple[int, list[str]]]:
    """For each name, its column's place and the keys to follow within it, as for `config.task`."""
    places = {name: find_column(table.origin, table.names, name) for name in columns.named}
    used = {place for place, keys in places.values() if not keys}
    for place, name in enumerate(name.strip() for name in table.names):
        if place not in used and name and (everything or name in ("case_id", SOURCE_FILE)):
            places[name if name not in places else f"{name}_{place + 1}"] = place, []
    return places


def _member(column: pl.Series, keys: list[str]) -> pl.Series:
    if not keys:
        return column
    return text(column).str.json_path_match("$" + "".join(f"[{json.dumps(key)}]" for key in keys))
