"""The data behind a page's table of conditions, and behind its view of one condition."""

from typing import NamedTuple

import orjson
import polars as pl

from rundelta.base.text import printable
from rundelta.report.charts.subject import as_text, axis_keys, labelled_cells
from rundelta.report.content import Content
from rundelta.report.picking import bad_news_first, most_telling
from rundelta.report.words import Row, limit, measures, word
from rundelta.summaries.events import Event

MOST_CELLS, LONGEST_VALUE = 16_000, 160
_FIELDS = "before after change interval q verdict countBefore countAfter rise fall blind"


class Table(NamedTuple):
    axes: list[str]
    shown: int
    total: int
    json: str  # safe inside a script element


def conditions_table(result: Content, events: list[Event], drawn: list[str]) -> Table:
    """Every event of the conditions that are `drawn`, and of as many of the clearest as a page can hold."""
    ranked = most_telling(result.cells.select("config_hash", "verdict", "counted", "p", "delta"), MOST_CELLS)
    clearest = ranked["config_hash"].unique(maintain_order=True).to_list()
    keys = list(dict.fromkeys([*clearest[:200], *drawn, *clearest]))[: MOST_CELLS // len(events)]
    cells, axes = labelled_cells(result, pl.col("config_hash").is_in(keys)), axis_keys(result)
    values = (as_text(key, cells.schema).fill_null("–") for key in axes)
    conditions = cells.select("config_hash", *values).unique("config_hash", maintain_order=True).rows()
    places = {key: place for place, (key, *_) in enumerate(conditions)}
    by_event = {
        event.name: [
            [places[row["config_hash"]], *_fields(row)]
            for row in bad_news_first(cells.filter(event=event.name), event.harm).iter_rows(named=True)
        ]
        for event in events
    }
    document = {
        "axes": [printable(axis) for axis in axes.values()],
        "conditions": [[key, *map(_short, values)] for key, *values in conditions],
        "fields": _FIELDS.split(),
        "events": [{"name": printable(name), "cells": rows} for name, rows in by_event.items()],
    }
    text = orjson.dumps(document).decode().replace("<", "\\u003c")
    return Table([*axes.values()], len(conditions), result.cells.height // len(events), text)


def _fields(row: Row) -> list[str | int]:
    """The script places these texts, and spells no number itself."""
    blind = not row["can_tell"] and row["verdict"] == "unchanged"
    counts, limits = (_count(row, arm) for arm in "ab"), (limit(row, way) for way in ("rise", "fall"))
    return [*measures(row, "q"), word(row), *counts, *limits, int(blind)]


def _count(row: Row, arm: str) -> str:
    """The episodes behind a share: in a paired test, only those with a partner."""
    n = row[f"n_{arm}"] if row["pairs"] is None else row["pairs"]
    return f"{round((row[f'share_{arm}'] or 0) * n):,} of {n:,}"


def _short(value: str) -> str:
    half = LONGEST_VALUE // 2
    return printable(value if len(value) <= LONGEST_VALUE else f"{value[:half]}…{value[-half:]}")
