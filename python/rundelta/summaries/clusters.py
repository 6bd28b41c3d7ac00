"""Totals by cluster: by run of a group, or by a column whose episodes share their luck."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.store.engine import cursor, literal, query
from rundelta.summaries.counts import Counts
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
    events = [(event.labels, event == ERRORED) for event in counts.events]
    a, b = totals_of(
        study.summaries, str(study.cluster), study.labels, counts.conditions, events, counts.errors_fail
    )
    return joined([a, b._replace(after=~b.after)])


def joined(parts: Sequence[Totals]) -> Totals:
    return Totals._make(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))


def totals_of(
    summaries: Sequence[Summary],
    cluster: str,
    labels: tuple[str, ...],
    conditions: pl.DataFrame,
    events: Sequence[tuple[Sequence[str], bool]],
    errors_fail: bool,
) -> list[Totals]:
    """Each run's, as a before side. An event is some of the `labels`, and whether failing errors are part of it."""
    wanted = conditions[["config_hash"]].with_row_index("condition")
    sides = (_by_cluster(one, cluster, labels).with_columns(side=at) for at, one in enumerate(summaries))
    table = pl.concat(sides).join(wanted, "config_hash").sort("side", "cluster", "condition")
    rows, n, condition = (table[name].to_numpy().astype(np.int64) for name in ("rows", "n", "condition"))
    # A condition in which every episode errored has null for its events.
    ended = dict(zip(labels, table[event_columns(labels)].fill_null(0).to_numpy().T, strict=True))
    total = np.array(
        [sum((ended[label] for label in own), (rows - n) * (errors_fail and errs)) for own, errs in events],
        np.float64,
    )
    size = (rows if errors_fail else n) * 1.0
    whole = Totals(numbered(table["cluster"]), np.zeros(len(n), np.bool_), condition, size, total, total)
    edges = np.searchsorted(table["side"].to_numpy(), np.arange(len(summaries) + 1))
    return [Totals._make(column[..., start:stop] for column in whole) for start, stop in pairwise(edges)]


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
