"""Counts that the caller made: a row per condition and event."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from rundelta.base.array_types import Ints
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings
from rundelta.stats.arrays.arguments import MOST_TRIALS
from rundelta.store.manifest import AxisType
from rundelta.store.schema import condition_label
from rundelta.summaries.counts import Arm, Counts
from rundelta.summaries.events import choose
from rundelta.summaries.pairs import Pairs
from rundelta.summaries.study import Study

COUNTS = ("n_a", "events_a", "n_b", "events_b")
PAIR_COUNTS = ("pairs", "n10", "n01")
PAIRED_EVENTS = "paired_events_a"


def count_columns(columns: list[str]) -> list[str]:
    """The counts that a table with these columns must hold."""
    paired = PAIR_COUNTS if set(columns) & {*PAIR_COUNTS, PAIRED_EVENTS} else ()
    if missing := [name for name in ("event", *COUNTS, *paired) if name not in columns]:
        raise InputError(f"the counts lack {listing(missing)}: their columns are {listing(columns, 20)}")
    return [*COUNTS, *paired, *([PAIRED_EVENTS] if PAIRED_EVENTS in columns else [])]


def count_table(table: pl.DataFrame, axis_types: dict[str, AxisType], settings: Settings) -> Study:
    """`table` holds `config_hash`, `config`, `event` and the counts."""
    if settings.horizon:
        raise InputError("a horizon needs times, and counts have none: cut the episodes before counting")
    if table["event"].has_nulls():
        raise InputError("a row of the counts has no event: name it, or drop the row")
    present = table["event"].unique(maintain_order=True).to_list()
    choice = choose(replace(settings, events=settings.events or present), [], Counter)
    if unknown := [name for name in choice.must_occur if name not in present]:
        raise InputError(f"the counts have no event {listing(unknown)}: they have {listing(present)}")

    conditions = table.select("config_hash", "config").unique("config_hash").sort("config_hash")
    ordered = pl.concat(_rows_of(event.name, table, conditions) for event in choice.events)
    cell = {
        name: _whole(ordered, name).reshape(len(choice.events), -1) for name in count_columns(table.columns)
    }

    def require(holds: np.ndarray, rule: str) -> None:
        if not holds.all():
            config = conditions["config"][int(np.argmin(holds)) % conditions.height]
            raise InputError(f"the counts of {condition_label(config)} are impossible: {rule}")

    for name in cell.keys() & {"n_a", "n_b", "pairs"}:
        require(cell[name] == cell[name][0], f"{name} must be the same for every event")
    a, b = (
        Arm(n[0], np.zeros_like(n[0]), n[0], x)
        for n, x in ((cell["n_a"], cell["events_a"]), (cell["n_b"], cell["events_b"]))
    )
    require(
        (a.events.sum(0) <= a.n) & (b.events.sum(0) <= b.n), "the events add up to more than the episodes"
    )
    pairs = _pairs(cell, a) if "pairs" in cell else None
    if pairs:
        require(pairs.n <= np.minimum(a.n, b.n), "there are more pairs than episodes")
        require(
            (pairs.n10 <= pairs.events_a) & (pairs.events_a + pairs.n01 <= pairs.n),
            "n10 and n01 do not fit the pairs",
        )
        for arm, paired in (a, pairs.events_a), (b, pairs.events_b):
            fits = (paired <= arm.events) & (arm.events - paired <= arm.n - pairs.n)
            require(fits, "n10 (before only) and n01 (after only) do not agree with the events")
    return Study(Counts(conditions, choice.events, a, b, pairs), choice, axis_types)


def _rows_of(event: str, table: pl.DataFrame, conditions: pl.DataFrame) -> pl.DataFrame:
    rows = table.filter(event=event).sort("config_hash")
    if not rows["config_hash"].equals(conditions["config_hash"]):
        repeated = rows.filter(pl.col("config_hash").is_duplicated())
        odd = (
            repeated
            if repeated.height
            else conditions.join(rows, "config_hash", "anti", maintain_order="left")
        )
        cause, way_out = (
            ("several rows", "add them up, or add an axis") if repeated.height else ("no row", "add one")
        )
        raise InputError(
            f"the counts have {cause} for {event!r} in {condition_label(odd['config'][0])}: {way_out}"
        )
    return rows


def _whole(table: pl.DataFrame, name: str) -> Ints:
    values = table[name].cast(pl.Float64, strict=False).to_numpy()
    wrong = ~((values >= 0) & (values <= MOST_TRIALS) & (values == np.floor(values)))
    if wrong.any():
        raise InputError(
            f"{name} must hold whole numbers from 0 to {MOST_TRIALS:,}, not {table[name][int(wrong.argmax())]!r}"
        )
    return values.astype(np.int64)


def _pairs(cell: dict[str, Ints], a: Arm) -> Pairs:
    pairs, n10, n01 = (cell[name] for name in PAIR_COUNTS)
    if PAIRED_EVENTS in cell:
        return Pairs(pairs[0], cell[PAIRED_EVENTS], n10, n01)
    # The before run's events among the pairs: exact when every episode has a partner, else the likeliest count.
    gain, unmatched_b = n01 - n10, cell["n_b"] - pairs
    least = np.maximum.reduce([n10, a.events - (a.n - pairs), cell["events_b"] - unmatched_b - gain])
    most = np.minimum.reduce([pairs - n01, a.events, cell["events_b"] - gain])
    likeliest = np.rint(a.events * pairs / np.maximum(a.n, 1)).astype(np.int64)
    return Pairs(pairs[0], np.maximum(least, np.minimum(likeliest, most)), n10, n01)
