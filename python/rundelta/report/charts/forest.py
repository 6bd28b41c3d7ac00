"""Changes with their intervals, a row each: the `overall` and `differences` charts."""

from functools import partial
from typing import Any

import polars as pl

from rundelta.base.errors import InputError
from rundelta.report.charts.canvas import Canvas
from rundelta.report.charts.model import Chart
from rundelta.report.charts.rows import Rows, flag_legend
from rundelta.report.charts.subject import Subject
from rundelta.report.picking import most_telling
from rundelta.report.words import change, interval, tip, word
from rundelta.summaries.events import Event

MOST_SLICES, MOST_CONDITIONS = 20, 24
_BOUNDS = {"lo": "ci_lo", "hi": "ci_hi"}


def overall(subject: Subject) -> Chart:
    name = subject.event.name
    if subject.result.overall.is_empty():
        raise InputError("this result was saved without an overall change: draw 'differences' instead")
    total, slices = subject.total, subject.slices
    caption = "The change over all conditions, with its 95% interval."
    if slices.height:
        caption = (
            "The change over all conditions, then over those that share a value, with 95% intervals. "
            "Among so many, an interval can leave out zero by chance."
        )
    caption += _shown(MOST_SLICES, slices.height, "slices")

    def tabulate() -> pl.DataFrame:
        both = pl.concat([total, slices], how="diagonal_relaxed")
        return both.select("axis", "value", "verdict", "counted", "delta", "p", **_BOUNDS)

    def draw(canvas: Canvas) -> None:
        shown = most_telling(slices.with_row_index("order"), MOST_SLICES, "axis").sort("order")
        value = pl.col("value").fill_null("null")
        parts = [
            total.with_columns(label=pl.lit("Overall"), condition=pl.lit("overall"), bold=True),
            shown.with_columns(label=value, condition=pl.col("axis") + " " + value, heading="axis"),
        ]
        rows = [row for part in parts for row in part.to_dicts()]
        _draw(canvas, subject.event, rows)

    title = f"Change in {name}, overall" + (" and by slice" * bool(slices.height))
    return Chart("overall", name, f"charts/overall-{subject.file_name}", title, caption, tabulate, draw)


def differences(subject: Subject) -> Chart:
    cells, name = subject.cells, subject.event.name
    level = cells["ci_level"].drop_nulls().first()
    caption = "Each condition's change, after minus before"
    if isinstance(level, float):
        caption += f", with its {min(level * 100, 99.99999):.{4 if level < 0.9999 else 7}g}% interval"
    caption += " (adjusted for the number of tests)." if cells.height > 1 else "."
    caption += _shown(MOST_CONDITIONS, cells.height, "conditions")

    def draw(canvas: Canvas) -> None:
        shown = most_telling(cells, MOST_CONDITIONS).with_columns(label=subject.values([*subject.naming]))
        worst_first = shown.sort(
            "delta", descending=subject.event.harm >= 0, nulls_last=True, maintain_order=True
        )
        _draw(canvas, subject.event, worst_first.to_dicts(), " · ".join(subject.naming.values()))

    tabulate = partial(cells.select, "condition", "verdict", "delta", **_BOUNDS, q="q")
    path, title = f"charts/differences-{subject.file_name}", f"Change in {name}, by condition"
    return Chart("differences", name, path, title, caption, tabulate, draw)


def _shown(most: int, total: int, noun: str) -> str:
    return f" Showing the {most} clearest of {total:,} {noun}." if total > most else ""


def _draw(canvas: Canvas, event: Event, rows: list[dict[str, Any]], heading: str = "") -> None:
    canvas.legend(flag_legend(event, rows))
    reach = [0, *(row[key] for row in rows for key in ("delta", "ci_lo", "ci_hi") if row[key] is not None)]
    layout = Rows(canvas, rows, min(reach), max(reach), notes=215)
    layout.header(heading, {180: "change", 58: "interval"})
    for row, group, y in layout.each(tip):
        if row["delta"] is None:
            continue
        tone, x = row["verdict"], layout.scale
        if row["ci_lo"] is not None:
            group.line(x(row["ci_lo"]), y, x(row["ci_hi"]), y, tone, stroke_width=3 if row.get("bold") else 2)
        shape = "dot" if tone == "unchanged" else "up" if row["delta"] > 0 else "down"
        group.mark(x(row["delta"]), y, shape, tone, hollow=tone != "unchanged" and not row["counted"])
        strong = "" if tone == "unchanged" else f"{tone} bold"
        if canvas.narrow:
            group.text(canvas.width, y - 15, f"{change(row)} {word(row)}", strong, "end")
            continue
        group.text(canvas.width - 180, y, change(row), strong, "end")
        group.text(canvas.width - 58, y, interval(row), "muted", "end")
        group.text(canvas.width - 46, y, word(row), strong)
    layout.axis(f"change in {event.name}, percentage points", event)
