"""Recording a run from the user's own loop."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Mapping
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Never, TypedDict

import polars as pl

from rundelta.base.axis_values import Axis
from rundelta.base.column_names import Labels, Names, salt
from rundelta.base.errors import InputError, StoreError, listing, require_known
from rundelta.base.forks import NeedsThreads
from rundelta.base.secrets import secrets_in, without_secrets
from rundelta.evidence import Capture
from rundelta.evidence.fields import UNKNOWN
from rundelta.evidence.settings import outline
from rundelta.evidence.watched import Files
from rundelta.readers.columns import options_of
from rundelta.readers.files import open_frame, reading
from rundelta.readers.files.records import plain
from rundelta.readers.files.table import BATCH_ROWS
from rundelta.recording.declarations import Declarations, Spellings, named_parameters, positive
from rundelta.recording.episodes import EpisodeReader, axis_json, pair_key
from rundelta.recording.resuming import (
    caution,
    edits,
    own_notes,
    require_same,
    run_to_resume,
    say,
    surviving_termination,
)
from rundelta.recording.sweeping.pool import leave_if_starting_worker
from rundelta.store.appender import Segment, resuming, starting, stored_episodes
from rundelta.store.catalog import Catalog
from rundelta.store.choosing import Reference
from rundelta.store.evidence import read_attempts
from rundelta.store.flusher import Row
from rundelta.store.manifest import Manifest
from rundelta.store.run import Run
from rundelta.store.schema import condition_label, config_hash

_TARGET = "recorded"
_SCALARS = frozenset({str, int, float, bool})


class RecordOptions(TypedDict, total=False):
    """The keywords of `record`, for the functions that pass them on."""

    axes: Names
    outcome: str | None
    measures: Names
    success: Labels
    failures: Labels
    pair_by: str | None
    time: str | None
    horizon: float | None
    time_unit: str | None
    censored: str | None
    parameters: Mapping[str, Any] | None
    inputs: Files
    resume: bool | Reference
    budget: int | None


class Recorder(NeedsThreads):
    """Takes a run's episodes as they finish. Threads may share it."""

    def __init__(
        self, run: Run, declarations: Declarations, segment: Segment | None, secrets: Collection[str] = ()
    ) -> None:
        self._run, self._segment, self._process = run, segment, os.getpid()
        self._axes = {name: Axis(declarations.ids.get(name, set())) for name in declarations.axes}
        self._pair_by = declarations.columns.key
        self._reader = EpisodeReader(declarations.columns, secrets)
        self._spellings = Spellings(declarations, run, self._amended)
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
        given = _rows(episodes)  # outside the lock: a generator may call `count`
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
        ids, spelled = len(axis.ids), axis_json(axis, without_secrets({name: value})[name])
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
        typed, t, horizon, meta, error, case_id, wall_time = self._reader.read(row)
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


def _rows(episodes: Any) -> list[dict[str, Any]]:
    if isinstance(episodes, pl.LazyFrame) or hasattr(episodes, "__arrow_c_stream__"):
        return _frame_rows(episodes)
    rows = list(episodes) if isinstance(episodes, Iterable) else [episodes]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("`extend` takes a frame or a list of mappings: use `add` for one episode")
    return [dict(row) for row in rows]


def _frame_rows(source: Any) -> list[dict[str, Any]]:
    """As an import reads them: with a pandas index as columns, and a 32-bit 0.1 as 0.1."""
    widened = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
    with reading("the frame"):
        table = open_frame(source, "the frame", BATCH_ROWS)
        frames = table.read(list(range(len(table.names))))
        rows = (row for frame in frames for row in frame.with_columns(widened).iter_rows())
        return [dict(zip(table.names, row, strict=True)) for row in rows]


@contextmanager
def record(
    root: str | os.PathLike[str],
    name: str | None = None,
    *,
    axes: Names = None,
    outcome: str | None = None,
    measures: Names = None,
    success: Labels = None,
    failures: Labels = None,
    pair_by: str | None = None,
    time: str | None = None,
    horizon: float | None = None,
    time_unit: str | None = None,
    censored: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    inputs: Files = (),
    resume: bool | Reference = False,
    budget: int | None = None,
    **unknown: Never,
) -> Generator[Recorder]:
    """Write a run while it happens. It is complete when the block ends, and resumable if anything stops it.

    Args:
        root: The store's folder.
        name: What to call the run.
        axes: The keys that make up a condition.
        outcome: The key that holds the outcome; "outcome" by default.
        measures: Keys that hold numbers to compare, as "cost_usd:lower". With any, the outcome is optional.
        success: The outcomes that are good.
        failures: The outcomes that are bad.
        pair_by: The key, such as a seed, that pairs an episode with its twin in another run.
        time: The key that holds when the episode ended.
        horizon: The time that an episode is allowed.
        time_unit: The unit of time; by default the name of its key.
        censored: The outcome that means "still going when we stopped looking".
        parameters: Settings to keep as evidence. Secrets are withheld.
        inputs: Files to fingerprint as evidence.
        resume: A run to go on with; or True, for the run called `name` if there is one.
        budget: The most episodes that the run will get. It may then be looked at, and ended, at any time.
    """
    leave_if_starting_worker()
    require_known(unknown, options_of(record))
    root = Path(root).absolute()
    earlier = run_to_resume(root, resume, name, "record", lambda run: run.manifest.target_id == _TARGET)
    columns = {"axes": axes, "outcome": outcome, "success": success, "failures": failures, "pair_by": pair_by}
    times = {"time": time, "horizon": horizon, "time_unit": time_unit, "censored": censored}
    declarations = Declarations.of(root, columns | times | {"measures": measures}, earlier)
    size = {} if budget is None else {"budget": positive("budget", budget)}
    if parameters is None:
        parameters = _first_parameters(earlier, {}) if earlier else {}
    outlines = {key: outline(key, value) for key, value in named_parameters(parameters).items()}
    if earlier:
        declarations.require_as_in(earlier)
        require_same(earlier, _first_parameters(earlier, outlines), outlines, "parameter")
        require_same(earlier, {key: own_notes(earlier).get(key) for key in size}, size)
        if earlier.manifest.status == "complete":
            yield Recorder(earlier, declarations, None)
            return
    capture = Capture.of_caller(kind="record", parameters=parameters, inputs=inputs)
    cautions = list(edits(earlier, capture)) if earlier else []
    if earlier:
        writing = resuming(earlier, earlier.manifest.model_copy(deep=True), capture)
    else:
        rule = {"stopping": size | {"rounds": 1}} if size else {}  # it may end at any moment
        notes = size | rule | {"parameters": outlines}
        writing = starting(root, _manifest(name, declarations, notes), capture)
    with surviving_termination(), writing as segment:
        for sentence in caution(segment, cautions):
            say(sentence)
        with closing(Recorder(segment.run, declarations, segment, set(secrets_in(parameters)))) as recorder:
            yield recorder


def _first_parameters(run: Run, given: Mapping[str, Any]) -> dict[str, Any]:
    """From the evidence, if the manifest lacks them. What that does not know is taken to be as `given`."""
    if (stored := own_notes(run).get("parameters")) is not None:
        return stored
    return {
        one.name: given.get(one.name) if one.origin is UNKNOWN else one.value
        for attempt in read_attempts(run.folder)[:1]
        for one in attempt.plan.parameters
        if one.origin is not UNKNOWN or one.name in given
    }


def _manifest(name: str | None, declarations: Declarations, notes: dict[str, Any]) -> Manifest:
    pair_by = declarations.columns.key
    salted = {"run_salt": salt(pair_by)} if pair_by else {}
    axis_types = dict.fromkeys(declarations.axes, "continuous")  # until an episode shows otherwise
    return declarations.manifest(
        name, notes | {"written_by": "record"}, target_id=_TARGET, axis_types=axis_types, **salted
    )
