"""The data behind a page's tables of conditions, and behind its view of one condition."""

from typing import Any, NamedTuple

import orjson
import polars as pl

from rundelta.base.text import printable
from rundelta.report.charts.subject import as_text, axis_keys, binned, labelled_cells
from rundelta.report.content import Content, episodes_command
from rundelta.report.picking import BAD_NEWS, FLAGGED, bad_news_first, most_telling
from rundelta.report.prose.details import MOST_NAMED
from rundelta.report.words import Row, limit, measures, relative, shared_start, shortened_apart, word
from rundelta.summaries.events import ERRORED, Event
from rundelta.summaries.filters import condition_filter

MOST_CELLS, MOST_COLUMNS, MOST_PLAIN, LONGEST_VALUE, LONGEST_CONFIG = 16_000, 3, 50, 160, 1_000
_FIELDS = (
    *("before", "after", "change", "interval", "q", "percent", "verdict"),
    *("countBefore", "countAfter", "flips", "rise", "fall", "blind"),
)


class Table(NamedTuple):
    headings: list[str]
    shown: int
    total: int
    flagged_out: int  # conditions with a flag that the page has no room for
    plain: dict[str, list[dict[str, Any]]]  # each event's first rows, for a reader without scripts
    json: str  # safe inside a script element


def conditions_table(result: Content, events: list[Event], drawn: list[str]) -> Table:
    """Every event of as many conditions as a page can hold."""
    keys, flagged_out = _kept(result, drawn, MOST_CELLS // len(events))
    cells, axes = labelled_cells(result, pl.col("config_hash").is_in(keys)), axis_keys(result)
    conditions = cells.unique("config_hash", maintain_order=True)
    places = {key: place for place, key in enumerate(conditions["config_hash"])}
    labels, merged = _labels(conditions, axes), not 0 < len(axes) <= MOST_COLUMNS
    by_event = {
        event: [[places[row["config_hash"]], *_fields(row, event)] for row in _in_order(cells, event, axes)]
        for event in events
    }
    outcomes, endings = _endings(result, cells, conditions)
    commands = _commands(result, conditions, [any(counts[-2:]) for counts in endings])
    start = commands[0][: shared_start(commands)]
    rests = (command[len(start) :] for command in commands)
    document = {
        "axes": [printable(axis) for axis in axes.values()],
        "merged": merged,
        "outcomes": outcomes,
        "command": start,
        "conditions": [*zip(places, labels, endings, rests, strict=True)],
        "fields": _FIELDS,
        "events": [
            {"name": printable(event.title), "unit": event.unit, "cells": rows}
            for event, rows in by_event.items()
        ],
    }
    plain = {
        event.name: [
            dict(zip(_FIELDS, fields, strict=True))
            | {
                "labels": [" · ".join(labels[place])] if merged else labels[place],
                "errored": endings[place][-2:],
            }
            for place, *fields in rows[:MOST_PLAIN]
        ]
        for event, rows in by_event.items()
    }
    headings = (
        [" · ".join(shortened_apart([*axes.values()], 30)) or "Condition"] if merged else [*axes.values()]
    )
    text = orjson.dumps(document).decode().replace("<", "\\u003c")
    return Table(headings, len(places), result.cells.height // len(events), flagged_out, plain, text)


def _kept(result: Content, drawn: list[str], most: int) -> tuple[list[str], int]:
    """The named, then the flagged, the drawn, the errored and the clearest; and how many flagged miss out."""
    cells = result.cells.select("config_hash", "verdict", "counted", "p", "delta")
    ranked = most_telling(cells, MOST_CELLS)
    errored = result.coverage.filter("comparable", pl.col("no_outcome_b") > pl.col("no_outcome_a"))
    in_turn = [
        result.findings["config_hash"].drop_nulls(),
        *(_named_cases(result, sign) for sign in (1, -1)),
        ranked.filter(FLAGGED)["config_hash"],
        pl.Series(drawn, dtype=pl.String),
        errored.top_k(most // 10, by=["no_outcome_b", "config_hash"])["config_hash"],
        ranked["config_hash"],
    ]
    keys = pl.concat(in_turn).unique(maintain_order=True).head(most).to_list()
    return keys, cells.filter(FLAGGED, ~pl.col("config_hash").is_in(keys))["config_hash"].n_unique()


def _named_cases(result: Content, sign: int) -> pl.Series:
    """The conditions that the line on cases takes its names from: those where most changed this way."""
    flipped = pl.col("n01" if sign > 0 else "n10").fill_null(sign * (pl.col("events_b") - pl.col("events_a")))
    cells = result.cells.lazy().filter(flipped > 0, (pl.col("n_a") == 1) | pl.col("pairs").is_not_null())
    first = cells.sort(-flipped, *map(pl.selectors.by_name, result.axes.values()), "config_hash")
    named = first.select("event", "config_hash").group_by("event", maintain_order=True).head(MOST_NAMED)
    return named.collect(engine="in-memory")["config_hash"]


def _labels(conditions: pl.DataFrame, axes: dict[str, str]) -> list[tuple[str, ...]]:
    if not axes:
        return [("all episodes",)] * conditions.height
    values = conditions.select(as_text(key, conditions.schema).fill_null("–") for key in axes)
    return [*zip(*(shortened_apart(column.to_list(), LONGEST_VALUE) for column in values), strict=True)]


def _in_order(cells: pl.DataFrame, event: Event, axes: dict[str, str]) -> list[Row]:
    own = cells.filter(event=event.name).sort(*axes, "config_hash")
    return (
        own.sort(BAD_NEWS, maintain_order=True) if binned(cells) else bad_news_first(own, event.harm)
    ).to_dicts()


def _fields(row: Row, event: Event) -> list[Any]:
    """The script places these texts, and spells no statistic itself."""
    blind = not row["can_tell"] and row["verdict"] == "unchanged"
    counts, limits = (_count(row, arm) for arm in "ab"), (limit(row, way) for way in ("rise", "fall"))
    percent = relative(row) if event.unit == "number" else ""
    return [*measures(row, "q"), percent, word(row), *counts, _flips(row, event), *limits, int(blind)]


def _count(row: Row, arm: str) -> str:
    """The episodes behind a value: in a paired test, only those with a partner."""
    n = (row[f"n_{arm}"] if row["pairs"] is None else row["pairs"]) or 0
    if row["value_unit"] == "number":
        return f"from {n:,}"
    seen = f"{round((row[f'share_{arm}'] or 0) * n):,} of {n:,}"
    return f"estimate; {seen} seen" if row[f"share_{arm}_differs"] else seen


def _flips(row: Row, event: Event) -> str:
    if row["n10"] is None:
        return ""
    lost, gained = (row["n01"], row["n10"]) if event.harm > 0 else (row["n10"], row["n01"])
    return f"{lost:,} broke, {gained:,} fixed" if event.harm else f"{lost:,} lost, {gained:,} gained"


def _endings(
    result: Content, cells: pl.DataFrame, conditions: pl.DataFrame
) -> tuple[list[str], list[tuple[int, ...]]]:
    """Ways to end that do not overlap, with errors last; and each condition's episodes in them, before and after."""
    told, labels = list[Event](), set[str]()
    for event in sorted(result.events, key=lambda event: len(event.labels)):
        if event.labels and event.name != ERRORED.name and labels.isdisjoint(event.labels):
            told.append(event)
            labels.update(event.labels)

    def of(frame: pl.DataFrame, stem: str) -> pl.DataFrame:
        found = conditions.select("config_hash").join(frame, "config_hash", "left", maintain_order="left")
        return found.select(a=f"{stem}_a", b=f"{stem}_b").fill_null(0)

    ended = [of(cells.filter(event=event.name), "events") for event in told]
    errored = of(result.coverage, "no_outcome")
    other = of(result.coverage, "rows") - sum(ended, errored)
    names = [
        *(printable(event.title) for event in told),
        "any other outcome" if told else "finished",
        "errored",
    ]
    return names, [*zip(*(column for part in (*ended, other, errored) for column in part), strict=True)]


def _commands(result: Content, conditions: pl.DataFrame, errored: list[bool]) -> list[str]:
    """What lists each condition's cases that changed, or else all its episodes. Blank if its filter is too long."""
    changed = (pl.col("n10") + pl.col("n01") > 0).fill_null(False) & ~pl.Series(errored)
    return [
        printable(episodes_command(result, condition_filter(config), flipped) or "")
        * (len(config) <= LONGEST_CONFIG)
        for config, flipped in conditions.select("config", changed).iter_rows()
    ]
