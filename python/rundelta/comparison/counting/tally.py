"""One scan of one run."""

from collections.abc import Sequence, Sized
from typing import NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.base.errors import StoreError
from rundelta.store.engine import cursor, literal, query
from rundelta.store.run import Source
from rundelta.store.schema import condition_label

EVENTS = pl.col("^event_.*$")
CUT = ""  # the label of an episode that ran past the horizon; no real outcome is empty


class Tally(NamedTuple):
    """The columns `event_0`, `event_1` and so on follow the labels asked for."""

    conditions: pl.DataFrame  # sql/counts/tally.sql
    blocks: pl.DataFrame | None = None  # sql/counts/blocks.sql, for pairing


def event_columns(events: Sized) -> list[str]:
    return [f"event_{i}" for i in range(len(events))]


def episodes(connection: DuckDBPyConnection, run: Source, cut_at: pl.DataFrame | None) -> str:
    """The run's episodes as far as a comparison sees them."""
    if cut_at is None:
        return run.relation(connection)
    connection.register("horizons", cut_at)
    return f"({query('counts/cut', episodes=run.relation(connection))})"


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
            text = query("counts/blocks", episodes=_positioned(connection, seen, keys), events=events)
        else:
            text = query("counts/tally", episodes=seen, events=events)
        scanned = connection.sql(text).pl()
        found = Tally(_per_condition(scanned), scanned) if paired else Tally(scanned)
        _refuse_repeated_keys(connection, run, found.conditions)
    return found


def outcomes(run: Source) -> pl.DataFrame:
    with cursor() as connection:
        return connection.sql(query("counts/outcomes", episodes=run.relation(connection))).pl()


def keys_of(run: Source) -> pl.DataFrame:
    with cursor() as connection:
        return connection.sql(query("counts/keys", episodes=run.relation(connection))).pl()


def _positioned(connection: DuckDBPyConnection, episodes: str, keys: pl.DataFrame | None) -> str:
    if keys is None:
        return f"(SELECT *, replicate_index AS position FROM {episodes})"
    connection.register("keys", keys.with_row_index("position"))
    return f"({query('counts/numbered', episodes=episodes)})"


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
    repeated = connection.sql(query("counts/repeated_key", episodes=run.relation(connection)))
    for config, replicate in repeated.fetchall():
        if replicate is None:
            raise StoreError(
                f"run {run.name!r} has an episode of {condition_label(config)} without a replicate_index: "
                "restore the part that rundelta verify names"
            )
        raise StoreError(
            f"run {run.name!r} holds replicate {replicate} of {condition_label(config)} more than once: "
            "remove the part that was copied in twice"
        )
