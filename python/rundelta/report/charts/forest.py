"""Changes with their intervals, a row each: the `overall` and `differences` charts."""

from functools import partial
from typing import Any

import polars as pl

from rundelta.base.errors import InputError
from rundelta.report.charts.canvas import Canvas, text_width
from rundelta.report.charts.model import Chart
from rundelta.report.charts.rows import Rows, flag_marks
from rundelta.report.charts.scale import Scale
from rundelta.report.charts.subject import Subject, binned
from rundelta.report.picking import most_telling
from rundelta.report.words import change, interval, relative, tip, word

MOST_SLICES, MOST_CONDITIONS = 20, 24
_BOUNDS = {"lo": "ci_lo", "hi": "ci_hi"}


def overall(subject: Subject) -> Chart:
    name = subject.event.name
    if subject.result.overall.is_empty():
        raise InputError("this result was saved without an overall change: draw 'differences' instead")
    total, slices, offered = subject.total, subject.slices, _offered(subject)
    shown = most_telling(offered.with_row_index("order"), MOST_SLICES, "axis")
    caption = "The change over all conditions, with its 95% interval."
    if slices.height:
        caption = (
            "The change over all conditions, then over those that share a value, with 95% intervals. "
            "Among so many, an interval can leave out zero by chance."
        )
    caption += _shown(shown.height, slices.height, "slices")

    def tabulate() -> pl.DataFrame:
        both = pl.concat([total, slices], how="diagonal_relaxed")
        return both.select("axis", "value", "verdict", "counted", "delta", "p", **_BOUNDS)

    def draw(canvas: Canvas) -> None:
        value = pl.col("value").fill_null("null")
        parts = [
            total.with_columns(label=pl.lit("Overall"), condition=pl.lit("overall"), bold=True),
            shown.sort(pl.col("order").min().over("axis"), "order").with_columns(
                label=value, condition="label", heading="axis"
            ),
        ]
        rows = [row for part in parts for row in part.to_dicts()]
        _draw(canvas, subject, rows, "could be chance" if subject.judged else "not tested: outside the scope")

    title = f"Change in {subject.event.title}, overall" + (" and by slice" * bool(slices.height))
    return Chart("overall", name, f"charts/overall-{subject.file_name}", title, caption, tabulate, draw)


def _offered(subject: Subject) -> pl.DataFrame:
    """Ranges and pairs of axes echo one another by the dozen, so of those only the findings are drawn."""
    axis = pl.col("axis")
    echoes = [axis.str.contains(" & ", literal=True) & ~axis.is_in([*subject.axes.values()])]
    for key in subject.ordered:
        values = subject.cells.select(pl.col(key).unique()).select(subject.values([key])).to_series()
        echoes.append((axis == subject.axes[key]) & ~pl.col("value").is_in(values.to_list()).fill_null(True))
    is_finding = pl.col("label").is_in(subject.finding_slices["label"].to_list())
    return subject.slices.filter(~pl.any_horizontal(echoes) | is_finding)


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
        rows = (shown.sort(*subject.naming, "config_hash") if binned(cells) else worst_first).to_dicts()
        _draw(canvas, subject, rows, "could be chance", " · ".join(subject.naming.values()))

    tabulate = partial(cells.select, "condition", "verdict", "delta", **_BOUNDS, q="q")
    path, title = f"charts/differences-{subject.file_name}", f"Change in {subject.event.title}, by condition"
    return Chart("differences", name, path, title, caption, tabulate, draw)


def _shown(most: int, total: int, noun: str) -> str:
    return f" Showing the {most} most telling of {total:,} {noun}." if total > most else ""


def _draw(
    canvas: Canvas, subject: Subject, rows: list[dict[str, Any]], unflagged: str, heading: str = ""
) -> None:
    plain = any(row["verdict"] == "unchanged" for row in rows)
    canvas.legend(flag_marks(subject.event, rows) + [(unflagged, "dot", "unchanged", {})] * plain)
    notes = {"interval": interval, **({"percent": relative} if subject.is_number else {}), "change": change}
    insets, inset = {}, 62.0
    for name, spell in notes.items():  # from the right
        insets[name], inset = inset, inset + max(map(text_width, [name, *map(spell, rows)])) + 12
    reach = [0, *(row[key] for row in rows for key in ("delta", "ci_lo", "ci_hi") if row[key] is not None)]
    layout = Rows(canvas, rows, min(reach), max(reach), notes=inset - 12)
    layout.header(heading, {inset: name for name, inset in insets.items()})
    for row, group, y in layout.each(tip):
        if row["delta"] is None:
            continue
        tone = row["verdict"]
        _draw_interval(group, row, layout.scale, y)
        shape = "dot" if tone == "unchanged" else "up" if row["delta"] > 0 else "down"
        group.mark(
            layout.scale(row["delta"]), y, shape, tone, hollow=tone != "unchanged" and not row["counted"]
        )
        strong = "" if tone == "unchanged" else f"{tone} bold"
        if canvas.narrow:
            group.text(canvas.width, y - 15, f"{change(row)} {word(row)}", strong, "end")
            continue
        for name, spell in notes.items():
            group.text(
                canvas.width - insets[name], y, spell(row), strong if name == "change" else "muted", "end"
            )
        group.text(canvas.width - 52, y, word(row), strong)
    layout.axis(subject.event, ends=True)


def _draw_interval(canvas: Canvas, row: dict[str, Any], x: Scale, y: float) -> None:
    """An end that is not known runs off the scale, dotted."""
    for end, edge in ("ci_lo", x.start - 10), ("ci_hi", x.end + 10):
        if row[end] is None:
            canvas.line(x(row["delta"]), y, edge, y, row["verdict"], stroke_dasharray="2 3")
    lo, hi = (row["delta" if row[end] is None else end] for end in ("ci_lo", "ci_hi"))
    canvas.line(x(lo), y, x(hi), y, row["verdict"], stroke_width=3 if row.get("bold") else 2)
