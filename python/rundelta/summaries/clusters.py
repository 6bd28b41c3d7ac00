"""Totals by cluster: by run of a group, or by a column whose episodes share their luck."""

from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.store.engine import cursor, literal, query
from rundelta.summaries.counts import Bools, Counts, Floats, Ints
from rundelta.summaries.events import ERRORED
from rundelta.summaries.sides import RUN
from rundelta.summaries.study import Study
from rundelta.summaries.summary import Summary, event_columns, weight_of


class Totals(NamedTuple):
    """An entry for some episodes of one cluster, side and condition."""

    cluster: Ints
    after: Bools
    condition: Ints  # among those that the measure covers
    n: Floats
    total: Floats  # shape (events, entries)
    squares: Floats


def numbered(values: pl.Series) -> Ints:
    """Each value's place among the distinct ones, in order. Null is a value."""
    return values.rank("dense").fill_null(0).to_numpy().astype(np.int64) - (not values.has_nulls())


def outcome_totals(study: Study, counts: Counts) -> Totals:
    """Of the events of `counts`, in its conditions."""
    labels = study.labels
    sides = (_by_cluster(summary, str(study.cluster), labels) for summary in study.summaries)
    wanted = counts.conditions[["config_hash"]].with_row_index("condition")
    table = pl.concat(side.with_columns(after=bool(at)) for at, side in enumerate(sides))
    table = table.join(wanted, "config_hash").sort("after", "cluster", "condition")
    rows, n = table["rows"].to_numpy(), table["n"].to_numpy()
    ended = {label: table[name].to_numpy() for label, name in zip(labels, event_columns(labels), strict=True)}
    total = np.array(
        [
            sum(
                (ended[label] for label in event.labels),
                (rows - n) * (counts.errors_fail and event == ERRORED),
            )
            for event in counts.events
        ],
        np.float64,
    )
    condition, size = (
        table["condition"].to_numpy().astype(np.int64),
        (rows if counts.errors_fail else n) * 1.0,
    )
    return Totals(numbered(table["cluster"]), table["after"].to_numpy(), condition, size, total, total)


def _by_cluster(summary: Summary, cluster: str, labels: tuple[str, ...]) -> pl.DataFrame:
    columns = ["cluster", "config_hash", "rows", "n", *event_columns(labels)]
    if cluster == RUN:
        tallies = (member.tally(labels, False).conditions for member in summary.members)
        return pl.concat(one.with_columns(cluster=pl.lit(str(at)))[columns] for at, one in enumerate(tallies))
    events = (
        f"outcome = {literal(label)} AS {name}" for label, name in zip(labels, columns[4:], strict=True)
    )
    with cursor() as connection:
        pieces = {"episodes": summary.run.relation(connection, [cluster]), "events": ", ".join(events)}
        text = query("summaries/clusters", weight=weight_of(summary.run), **pieces)
        return connection.sql(text).pl()[columns]
