"""The data behind a page's table of conditions, and behind its view of one condition."""

from typing import Any, NamedTuple

import orjson
import polars as pl

from rundelta.base.text import printable
from rundelta.comparison.events import Event
from rundelta.comparison.prose.numbers import p_value, signed, span
from rundelta.comparison.result import Result
from rundelta.render.charts.subject import as_text, axis_keys, bad_news_first, labelled_cells, most_telling
from rundelta.render.charts.words import limit, percent, word

MOST_CELLS, LONGEST_VALUE = 16_000, 160

# The script places these texts and spells no number itself.
_FIELDS = {
    "before": lambda row: percent(row["before"]),
    "after": lambda row: percent(row["after"]),
    "change": lambda row: "" if row["delta"] is None else signed(row["delta"]),
    "interval": lambda row: "" if row["ci_lo"] is None else span(row["ci_lo"], row["ci_hi"]),
    "q": lambda row: "" if row["q"] is None else p_value(row["q"]),
    "verdict": word,
    "countBefore": lambda row: _count(row, "a"),
    "countAfter": lambda row: _count(row, "b"),
    "rise": lambda row: limit(row, "rise"),
    "fall": lambda row: limit(row, "fall"),
    "blind": lambda row: int(not row["can_tell"] and row["verdict"] == "unchanged"),
}


class Table(NamedTuple):
    axes: list[str]
    shown: int
    total: int
    json: str  # safe inside a script element


def conditions_table(result: Result, events: list[Event], drawn: list[str]) -> Table:
    """Every event of the conditions that are `drawn`, and of as many of the clearest as a page can hold."""
    ranked = most_telling(result.cells.select("config_hash", "verdict", "counted", "p", "delta"), MOST_CELLS)
    clearest = ranked["config_hash"].unique(maintain_order=True).to_list()
    keys = list(dict.fromkeys([*clearest[:200], *drawn, *clearest]))[: MOST_CELLS // len(events)]
    cells, axes = labelled_cells(result, pl.col("config_hash").is_in(keys)), axis_keys(result)
    cells = bad_news_first(cells)
    values = (as_text(key, cells.schema).fill_null("–") for key in axes)
    conditions = cells.select("config_hash", *values).unique("config_hash", maintain_order=True).rows()
    places = {key: place for place, (key, *_) in enumerate(conditions)}
    by_event: dict[str, list[Any]] = {event.name: [] for event in events}
    for row in cells.iter_rows(named=True):
        by_event[row["event"]].append(
            [places[row["config_hash"]], *(spell(row) for spell in _FIELDS.values())]
        )
    document = {
        "axes": [printable(axis) for axis in axes.values()],
        "conditions": [[key, *map(_short, values)] for key, *values in conditions],
        "fields": [*_FIELDS],
        "events": [{"name": printable(name), "cells": rows} for name, rows in by_event.items()],
    }
    text = orjson.dumps(document).decode().replace("<", "\\u003c")
    return Table([*axes.values()], len(conditions), result.cells.height // len(events), text)


def _count(row: dict[str, Any], arm: str) -> str:
    """The episodes behind a share: in a paired test, only those with a partner."""
    n = row[f"n_{arm}"] if row["pairs"] is None else row["pairs"]
    return f"{round((row[f'share_{arm}'] or 0) * n):,} of {n:,}"


def _short(value: str) -> str:
    half = LONGEST_VALUE // 2
    return printable(value if len(value) <= LONGEST_VALUE else f"{value[:half]}…{value[-half:]}")
