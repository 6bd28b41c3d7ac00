"""The few rows of a result that fit one screen, as text. The terminal, Markdown and notebooks all show these."""

import json
from typing import NamedTuple

import polars as pl

from rundelta.measures.units import UNITS
from rundelta.report import words
from rundelta.report.content import Content
from rundelta.report.picking import BAD_NEWS, CELL_ENDS, FLAGGED, POOLED_ENDS, WORDS, in_turns, totals
from rundelta.report.prose.events import spoken, worth_telling
from rundelta.store.schema import axis_label, condition_label

MOST_EVENTS, MOST_SLICES, MOST_CONDITIONS = 6, 4, 6


class Row(NamedTuple):
    event: str  # blank when there is only one
    where: str
    before: str
    after: str
    change: str
    percent: str  # blank unless there is a measure
    interval: str
    p: str
    word: str


class Section(NamedTuple):
    title: str
    rows: list[Row]
    more: str  # says how many rows are not shown
    axes: str  # their names, where the rows give only values


class Digest(NamedTuple):
    header: Row
    sections: list[Section]


def digest(result: Content, *, everything: bool = False) -> Digest:
    """The total, the slices that count and the conditions that moved: bad news first."""
    events = [event.name for event in result.events]
    if result.overall.height:  # Prove's results have none
        events = worth_telling(result.events, result.overall)
    told = pl.col("event").is_in(events)
    titles = {event.name: event.title * (len(events) > 1) for event in result.events}
    percents = any(event.unit == "number" for event in result.events)

    def section(noun: str, frame: pl.DataFrame, most: int, axes: list[str]) -> Section:
        shown = (
            _shortlist(frame, frame.height if everything else most) if noun or frame.height > most else frame
        )
        return Section(
            f"{noun} that moved: {_tally(frame)}" if noun else "",
            [_row(row, axes, titles[row["event"]], percents) for row in shown.iter_rows(named=True)],
            f"and {frame.height - shown.height:,} more" if shown.height < frame.height else "",
            " · ".join(axes),
        )

    overall = totals(result).filter(told).with_columns(where=pl.lit("overall"))
    found = [section("", overall, MOST_EVENTS, [])]
    if result.cells.height > result.overall.height:
        moved = result.cells.filter(told, FLAGGED).with_columns(**CELL_ENDS)
        found += [
            section("slices", _slices(result, everything).filter(told), MOST_SLICES, []),
            section("conditions", moved, MOST_CONDITIONS, sorted(result.axes) * (len(result.axes) > 1)),
        ]
    first = next(event for event in result.events if event.name in events)
    title, about = first.title * (len(events) == 1), UNITS[first.unit].heading
    header = Row("", title, "before", "after", "change", "percent", "interval", "p", about)
    return Digest(header, [section for section in found if section.rows])


def _slices(result: Content, everything: bool) -> pl.DataFrame:
    """Those that account for the change, or all that count."""
    slices = result.slices.filter("counted") if everything else result.findings.filter(level="slice")
    return slices.with_columns(
        **POOLED_ENDS, where=pl.col("label").str.replace_all(" is ", " "), counted=True
    )


def _shortlist(frame: pl.DataFrame, most: int) -> pl.DataFrame:
    keys = frame.select("verdict", "counted", "delta").with_row_index("row")
    keys = keys.sort(BAD_NEWS, ~pl.col("counted"), -pl.col("delta").abs(), "row", nulls_last=True)
    return frame[keys.filter(in_turns("verdict") <= most)["row"]]


def _tally(frame: pl.DataFrame) -> str:
    parts = []
    for verdict in WORDS:
        if len(counted := frame["counted"].filter(frame["verdict"] == verdict)):
            sure = f"{counted.sum():,}" if counted.any() else "none"
            parts.append(
                f"{len(counted):,} {spoken(verdict)}" + ("" if counted.all() else f" ({sure} beyond doubt)")
            )
    return ", ".join(parts)


def _row(row: words.Row, axes: list[str], event: str, percents: bool) -> Row:
    where = _condition(row["config"], axes) if "config" in row else row["where"]
    before, after, change, interval, p = words.measures(row)
    return Row(
        event, where, before, after, change, words.relative(row) * percents, interval, p, words.word(row)
    )


def _condition(config: str, axes: list[str]) -> str:
    values = json.loads(config)
    short = " · ".join(axis_label(values[axis]) if axis in values else "–" for axis in axes)
    return short or condition_label(config)
