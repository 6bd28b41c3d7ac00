"""The few rows of a result that fit one screen, as text. The terminal and Markdown both show these."""

from typing import NamedTuple

import polars as pl

from rundelta.base.text import counted
from rundelta.comparison.prose.numbers import p_value, signed, span
from rundelta.comparison.result import Result
from rundelta.store.schema import condition_label

MOST_EVENTS, MOST_SLICES, MOST_CONDITIONS = 6, 4, 6
_SHOWN = {"rate_a": "share_a", "rate_b": "share_b"}
_WORDS = ("worse", "higher", "safer", "lower")


class Row(NamedTuple):
    event: str  # blank when there is only one
    where: str
    before: str
    after: str
    change: str
    interval: str
    p: str
    word: str


class Section(NamedTuple):
    title: str
    rows: list[Row]
    hidden: int = 0


def header(result: Result) -> Row:
    about = "how soon" if result.cells["mde_test"][0] == "logrank" else ""
    event = result.events[0].name if len(result.events) == 1 else ""
    return Row("", event, "before", "after", "change", "interval", "p", about)


def sections(result: Result, *, everything: bool = False) -> list[Section]:
    """The total, the slices that count and the conditions that moved: bad news first."""
    where = pl.concat_str("axis", pl.col("value").fill_null("null"), separator=" ")
    counting = result.slices.filter("counted") if result.counted_slices.height else result.counted_slices
    overall = result.overall.rename(_SHOWN).with_columns(where=pl.lit("overall"))
    slices = counting.rename(_SHOWN).with_columns(where=where)
    moved = result.cells.filter(pl.col("verdict") != "unchanged")
    if result.cells.height == overall.height:  # one condition is the whole: its word and the total's interval
        lone = _with_rates(result.cells).with_columns(overall["ci_lo", "ci_hi"])
        return [_section(result, "", _occurring(lone), MOST_EVENTS, everything)]
    found = [
        _section(result, "", _occurring(overall), MOST_EVENTS, everything),
        _section(result, f"slices that moved: {_tally(slices)}", slices, MOST_SLICES, everything),
        _section(
            result, f"conditions that moved: {_tally(moved)}", _with_rates(moved), MOST_CONDITIONS, everything
        ),
    ]
    return [section for section in found if section.rows]


def _with_rates(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(
        pl.when(f"share_{arm}_differs").then(f"rate_{arm}").otherwise(f"share_{arm}").alias(f"share_{arm}")
        for arm in "ab"
    )


def _occurring(frame: pl.DataFrame) -> pl.DataFrame:
    occurs = pl.col("events_a") + pl.col("events_b") > 0
    return frame.filter(occurs | ~occurs.any())


def _tally(frame: pl.DataFrame) -> str:
    parts = []
    for verdict in _WORDS:
        if (rows := frame.filter(verdict=verdict)).height:
            unsure = rows.height - rows["counted"].sum()
            sure = "" if not unsure else f" ({rows.height - unsure or 'none'} beyond doubt)"
            parts.append(f"{rows.height:,} {verdict}{sure}")
    return ", ".join(parts)


def _section(result: Result, title: str, frame: pl.DataFrame, most: int, everything: bool) -> Section:
    rank = pl.col("verdict").replace_strict(_WORDS, range(len(_WORDS)), default=len(_WORDS))
    keys = frame.select("counted", "verdict", _size=pl.col("delta").abs(), _rank=rank).with_row_index("_row")
    keys = keys.sort("_rank", "counted", "_size", descending=[False, True, True], maintain_order=True)
    if not everything:
        # Every word gets its turn, so that many of one do not hide the other.
        turn = pl.int_range(pl.len()).over("verdict")
        keys = keys.filter(turn.rank("ordinal") <= most)
    rows = [_row(row, several=len(result.events) > 1) for row in frame[keys["_row"]].iter_rows(named=True)]
    return Section(title, rows, frame.height - len(rows))


def _row(row: dict, *, several: bool) -> Row:
    shares = ("" if row.get(name) is None else f"{row[name]:.1%}" for name in ("share_a", "share_b"))
    where = condition_label(row["config"]) if "config" in row else row["where"]
    interval = span(row["ci_lo"], row["ci_hi"]) if row.get("ci_lo") is not None else ""
    return Row(
        row["event"] if several else "",
        where,
        *shares,
        signed(row["delta"]),
        interval,
        p_value(row["p"]),
        word(row),
    )


def word(row: dict) -> str:
    """A question mark follows a flag that does not count."""
    return "" if row["verdict"] == "unchanged" else row["verdict"] + ("" if row["counted"] else "?")


def more(section: Section) -> str:
    return f"and {counted(section.hidden, 'more', 'more')}"
