"""The object that `record` yields."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import polars as pl

from rundelta.base.errors import InputError, StoreError, listing
from rundelta.readers.conditions import Axis
from rundelta.readers.files import open_frame, reading
from rundelta.readers.files.records import plain
from rundelta.readers.files.table import BATCH_ROWS
from rundelta.recording.keys import axis_json, pair_key
from rundelta.recording.setup import Declarations, Spellings
from rundelta.store.appender import Segment, stored_episodes
from rundelta.store.catalog import Catalog
from rundelta.store.flusher import Row
from rundelta.store.run import Run
from rundelta.store.schema import condition_label, config_hash

_SCALARS = frozenset({str, int, float, bool})


class Recorder:
    """Takes a run's episodes as they finish. Threads may share it."""

    def __init__(self, run: Run, declarations: Declarations, segment: Segment | None) -> None:
        self._run, self._segment, self._process = run, segment, os.getpid()
        self._axes = {name: Axis(declarations.ids.get(name, set())) for name in declarations.axes}
        self._pair_by = declarations.columns.pair_by
        self._endings, self._spellings = declarations.endings(), Spellings(declarations, run, self._amended)
        self._conditions: dict[object, tuple[str, str]] = {}
        self._lock = threading.Lock()
        stored = segment.stored if segment else stored_episodes(run)
        rows = stored.select("config_hash", "replicates").iter_rows()
        # By condition: the pair keys that are taken, or else the next replicate's number.
        self._keys = defaultdict[str, set[int]](set)
        self._next: dict[str, int] = {}
        if self._pair_by:
            self._keys |= {condition: set(keys) for condition, keys in rows}
        else:
            self._next = {condition: max(numbers) + 1 for condition, numbers in rows}

    @property
    def run(self) -> Run:
        """The run as it is stored now."""
        return Catalog.read(self._run.root).find(self._run)

    def add(self, row: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Record one episode, given as keywords or a mapping: its axes, and its outcome or an `error`."""
        with self._lock:
            self._open().flusher.add(self._stored({**row, **values} if row else values))

    def extend(self, episodes: Any) -> None:
        """Record a Polars, pandas or Arrow frame, or some mappings: all rows, or none if one is bad."""
        given = _rows(episodes, self._endings.outcome)  # outside the lock: a generator may call `count`
        with self._lock:
            segment, rows = self._open(), list[Row]()
            try:
                rows.extend(map(self._stored, given))
            except BaseException:
                self._forget(rows)
                raise
            segment.flusher.add([*chain.from_iterable(rows)])

    def count(self, row: Mapping[str, Any] | None = None, /, **values: Any) -> int:
        """How many episodes the run has with these axis values and, if it is given, this pair key."""
        values = {**(row or {}), **values}
        key = values.get(self._pair_by) if self._pair_by else None
        with self._lock:
            condition, _ = self._condition(values)
        if not self._pair_by:
            return self._next.get(condition, 0)
        keys = self._keys.get(condition, ())
        return len(keys) if key is None else int(pair_key(key) in keys)

    def note(self, sentence: str) -> None:
        """Add a remark to the run's event log."""
        with self._lock:
            self._open().note(str(sentence))

    def flush(self) -> None:
        """Return when every episode so far is on the disk, which otherwise takes up to a second."""
        with self._lock:  # or the block could end meanwhile, and leave no one to answer
            self._open().flusher.flush()

    def close(self) -> None:
        """Take no more episodes. The end of the `with` block does this."""
        with self._lock:
            self._segment = None

    def _open(self) -> Segment:
        if not self._segment:
            raise StoreError(f"run {self._run.name!r} is complete or closed: record into a new run")
        if os.getpid() != self._process:
            raise StoreError(
                "a recorder works only in its own process: send results back to it, or use sweep"
            )
        return self._segment

    def _amended(self) -> None:
        if self._segment:
            self._segment.amended()

    def _condition(self, row: dict[str, Any]) -> tuple[str, str]:
        """Take the axes out of a row, and give their `config_hash` and `config`."""
        try:
            values = [*map(row.pop, self._axes)]
        except KeyError as error:
            raise InputError(
                f"an episode lacks the axis {error}: give all of {listing(self._axes)}"
            ) from None
        # True equals 1, so the types are part of the key. Lists and the like go by their spelling.
        types = (*map(type, values),)
        key = (types, *values) if _SCALARS.issuperset(types) else repr(values)
        if not (condition := self._conditions.get(key)):
            members = [self._member(name, value) for name, value in zip(self._axes, values, strict=True)]
            config = "{" + ",".join(members) + "}"
            condition = self._conditions[key] = config_hash(config), config
        return condition

    def _member(self, name: str, value: Any) -> str:
        axis, types = self._axes[name], self._run.manifest.axis_types
        ids, spelled = len(axis.ids), axis_json(axis, value)
        if len(axis.ids) > ids:
            own = self._run.manifest.own
            own.ids = own.ids | {name: sorted(axis.ids)}
            self._amended()
        if types[name] == "continuous" and len(axis.numbers) < len(axis.spelled):
            types[name] = "categorical"
            self._amended()
        return f"{json.dumps(name)}:{spelled}"

    def _stored(self, row: dict[str, Any]) -> Row:
        condition, config = self._condition(row)
        number = self._free_key(row, condition, config) if self._pair_by else self._next.get(condition, 0)
        typed, t, horizon, meta, error, case_id, wall_time = self._endings.read(row)
        outcome = self._spellings[typed]
        if self._pair_by:
            self._keys[condition].add(number)
        else:
            self._next[condition] = number + 1
        return condition, config, number, number, "{}", outcome, t, horizon, meta, error, case_id, wall_time

    def _free_key(self, row: dict[str, Any], condition: str, config: str) -> int:
        name = self._pair_by or ""
        if (key := pair_key(given := row.get(name))) is None:
            raise InputError(f"an episode has no {name!r} to pair by: give it one")
        if key in self._keys[condition]:
            raise InputError(
                f"{name} {given!r} is already recorded for {condition_label(config)}: "
                "skip what `count` finds, or add the axis that tells them apart"
            )
        # A hashed key stays in `meta`, where it can be read.
        if key == (given if type(given) is int else plain(given)):
            del row[name]
        return key

    def _forget(self, rows: list[Any]) -> None:
        for condition, _, _, number, *_ in reversed(rows):
            if self._pair_by:
                self._keys[condition].discard(number)
            else:
                self._next[condition] = number


def _rows(episodes: Any, outcome: str) -> list[dict[str, Any]]:
    if isinstance(episodes, pl.LazyFrame) or hasattr(episodes, "__arrow_c_stream__"):
        return [_errored_if_blank(row, outcome) for row in _frame_rows(episodes)]
    rows = list(episodes) if isinstance(episodes, Iterable) else [episodes]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("`extend` takes a frame or a list of mappings: use `add` for one episode")
    return [dict(row) for row in rows]


def _errored_if_blank(row: dict[str, Any], outcome: str) -> dict[str, Any]:
    value = row.get(outcome, True)
    if value is None or value == "" or value != value:
        row["error"] = row.get("error") or "no outcome"
    return row


def _frame_rows(source: Any) -> list[dict[str, Any]]:
    """As an import reads them: with a pandas index as columns, and a 32-bit 0.1 as 0.1."""
    widened = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
    with reading("the frame"):
        table = open_frame(source, "the frame", BATCH_ROWS)
        frames = table.read(list(range(len(table.names))))
        rows = (row for frame in frames for row in frame.with_columns(widened).iter_rows())
        return [dict(zip(table.names, row, strict=True)) for row in rows]
