"""One run's counts, condition by condition. They do not depend on the run that it is compared with."""

from collections import Counter
from collections.abc import Sequence, Sized
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.base.errors import StoreError
from rundelta.store.engine import cursor, literal, query
from rundelta.store.held import held
from rundelta.store.run import Run, Source
from rundelta.store.schema import condition_label
from rundelta.store.summaries import read_summary, write_summary

MOST_STORED_LABELS = 64
_OUTCOMES = {"outcome": pl.String, "episodes": pl.Int64}
EVENTS = pl.col("^event_.*$")
CUT = ""  # the label of an episode that ran past the horizon; no real outcome is empty


class Tally(NamedTuple):
    """The columns `event_0`, `event_1` and so on follow the labels asked for."""

    conditions: pl.DataFrame  # sql/summaries/tally.sql
    blocks: pl.DataFrame | None = None  # sql/summaries/blocks.sql, for pairing


class Summary:
    """A run, read as seldom as can be: hold on to it to compare the run again."""

    def __init__(self, run: Source) -> None:
        self.run = run
        self._source: Source | None = None
        self._tallies: dict[tuple[tuple[str, ...], bool], tuple[pl.DataFrame | None, Tally]] = {}
        self._in_turn = Lock()  # the run may be on both sides, which are read at once

    @property
    def members(self) -> "Sequence[Summary]":
        return [self]

    @property
    def source(self) -> Source:
        """The run, in the form that is quickest to scan."""
        if self._source is None:  # in Python 3.11 a cached property would make the two sides take turns
            self._source = held(self.run) if isinstance(self.run, Run) else self.run
        return self._source

    @cached_property
    def outcomes(self) -> Counter[str]:
        """How often each outcome occurs, in order of name."""
        found = self._stored_outcomes
        return Counter(dict((self._scan("outcomes") if found is None else found).sort("outcome").rows()))

    @cached_property
    def keys(self) -> pl.DataFrame:
        """Its `pair_by` keys, in the order of the bits that stand for them."""
        return self._scan("keys") if (found := self._stored("keys")) is None else found

    def tally(self, labels: Sequence[str], paired: bool, keys: pl.DataFrame | None = None) -> Tally:
        """With `keys`, its episodes are numbered by those, which are usually its own too."""
        with self._in_turn:
            numbered_by, found = self._tallies.get((tuple(labels), paired), (None, None))
            if found is None or not _same(numbered_by, keys):
                found = self._stored_tally(labels, paired, keys) or tally(
                    self.source, labels, paired, None, keys
                )
                self._tallies[tuple(labels), paired] = keys, found
            return found

    def store(self) -> None:
        """Keep the counts of every outcome beside a stored run, so that comparing it opens no part."""
        run = self.run
        if not isinstance(run, Run) or len(self.outcomes) > MOST_STORED_LABELS:
            return
        keys = self.keys if run.manifest.own.pair_by else None
        if self._stored_tally([], True, keys) is None:
            conditions, blocks = tally(self.source, [*self.outcomes] or [CUT], True, None, keys)
            outcomes = pl.DataFrame(list(self.outcomes.items()), _OUTCOMES, orient="row")
            frames = {"outcomes": outcomes, "conditions": conditions, "keys": keys}
            frames["blocks"] = (
                None if blocks is None else blocks.select("block", "present", "ended", "seeds", EVENTS)
            )
            write_summary(run, {name: frame for name, frame in frames.items() if frame is not None})
            self._stored_outcomes = outcomes

    @cached_property
    def _stored_outcomes(self) -> pl.DataFrame | None:
        return self._stored("outcomes")

    def _stored(self, name: str) -> pl.DataFrame | None:
        run = self.run  # it may be read as it was before it grew
        return read_summary(run, name) if isinstance(run, Run) and run.first_parts is None else None

    def _stored_tally(self, labels: Sequence[str], paired: bool, keys: pl.DataFrame | None) -> Tally | None:
        if self._stored_outcomes is None or (keys is not None and not keys.equals(self.keys)):
            return None
        columns = dict(zip(self.outcomes, event_columns(self.outcomes), strict=True))
        frames = []
        for name, kind in [("conditions", pl.Int64), ("blocks", pl.UInt64)][: 1 + paired]:
            if (frame := self._stored(name)) is None:
                return None
            events = (pl.col(columns[label]) if label in columns else pl.lit(0, kind) for label in labels)
            frames.append(
                frame.select(
                    pl.exclude("^event_.*$"), **dict(zip(event_columns(labels), events, strict=True))
                )
            )
        return Tally(*frames)

    def _scan(self, name: str) -> pl.DataFrame:
        with cursor() as connection:
            pieces = {"episodes": self.source.relation(connection), "weight": weight_of(self.run)}
            return connection.sql(query(f"summaries/{name}", **pieces)).pl()


def _same(one: pl.DataFrame | None, other: pl.DataFrame | None) -> bool:
    return one is other or (one is not None and other is not None and one.equals(other))


def event_columns(events: Sized) -> list[str]:
    return [f"event_{i}" for i in range(len(events))]


def ends_in(labels: Sequence[str]) -> str:
    """SQL for whether an episode did."""
    return f"outcome IN ({', '.join(map(literal, labels)) or 'NULL'})"


def is_weighted(run: Source) -> bool:
    """Whether each of its rows stands for `weight` episodes, as in a table of counts."""
    return getattr(run, "weighted", False)


def weight_of(run: Source) -> str:
    return "weight" if is_weighted(run) else "1"


def episodes(connection: DuckDBPyConnection, run: Source, cut_at: pl.DataFrame | None) -> str:
    """The run's episodes as far as a comparison sees them."""
    if cut_at is None:
        return run.relation(connection)
    connection.register("horizons", cut_at)
    return f"({query('summaries/cut', episodes=run.relation(connection), weight=weight_of(run))})"


def tally(
    run: Source,
    labels: Sequence[str],
    paired: bool,
    cut_at: pl.DataFrame | None = None,
    keys: pl.DataFrame | None = None,
) -> Tally:
    """Episodes pair by their place among `keys`, or without those by their replicate."""
    events = ", ".join(
        f"outcome = {literal(label)} AS {name}"
        for label, name in zip(labels, event_columns(labels), strict=True)
    )
    with cursor() as connection:
        seen = episodes(connection, run, cut_at)
        if paired:
            text = query("summaries/blocks", episodes=_positioned(connection, seen, keys), events=events)
        else:
            text = query(
                "summaries/weighted" if is_weighted(run) else "summaries/tally", episodes=seen, events=events
            )
        scanned = connection.sql(text).pl()
        found = Tally(_per_condition(scanned), scanned) if paired else Tally(scanned)
        _refuse_repeated_keys(connection, run, found.conditions)
    return found


def _positioned(connection: DuckDBPyConnection, episodes: str, keys: pl.DataFrame | None) -> str:
    if keys is None:
        return f"(SELECT *, replicate_index AS position FROM {episodes})"
    connection.register("keys", keys.with_row_index("position"))
    return f"({query('summaries/numbered', episodes=episodes)})"


def _per_condition(blocks: pl.DataFrame) -> pl.DataFrame:
    def ones(masks: pl.Expr) -> pl.Expr:
        return masks.bitwise_count_ones().cast(pl.Int64)

    counted = blocks.lazy().with_columns(ones(EVENTS), n=ones(pl.col("ended")), keys=ones(pl.col("present")))
    totals = (
        counted.set_sorted("config_hash")
        .group_by("config_hash", maintain_order=True)
        .agg(
            pl.first("config"),
            pl.min("first_case"),
            pl.max("horizon", "last_case"),
            pl.sum("rows", "n", "keys"),
            EVENTS.sum(),
            blocks=pl.len(),
        )
    )
    return totals.with_columns(may_repeat=pl.col("keys") < pl.col("rows")).collect(engine="in-memory")


def _refuse_repeated_keys(connection: DuckDBPyConnection, run: Source, conditions: pl.DataFrame) -> None:
    if conditions["config_hash"].has_nulls() or conditions["config"].has_nulls():
        raise StoreError(
            f"run {run.name!r} has a part without conditions: remove the file that is not its own"
        )
    if not conditions["may_repeat"].any():
        return
    connection.register("suspects", conditions.filter("may_repeat").select("config_hash"))
    repeated = connection.sql(query("summaries/repeated_key", episodes=run.relation(connection)))
    for config_hash, replicate in repeated.fetchall():
        config = conditions.filter(config_hash=config_hash)["config"][0]
        if replicate is None:
            raise StoreError(
                f"run {run.name!r} has an episode of {condition_label(config)} without a replicate_index: "
                "restore the part that rundelta verify names"
            )
        raise StoreError(
            f"run {run.name!r} holds replicate {replicate} of {condition_label(config)} more than once: "
            "remove the part that was copied in twice"
        )
