"""The `limits` chart: how large a change each condition could have missed."""

from itertools import pairwise
from typing import Any

import polars as pl

from rundelta.base.numbers import MINUS, setting_points
from rundelta.report.charts.canvas import Canvas
from rundelta.report.charts.model import Chart
from rundelta.report.charts.rows import Rows
from rundelta.report.charts.subject import Subject
from rundelta.report.picking import FLAGGED
from rundelta.report.words import limit

Rung = tuple[str, int, str]  # a label, a number of conditions and a tone

MOST_ROWS = 30
_STEPS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3)  # of the threshold
_PALE: dict[str, Any] = {"opacity": 0.6}
_TONE = (
    pl.when(FLAGGED)
    .then(pl.lit("accent"))
    .when("can_tell")
    .then(pl.lit("unchanged"))
    .otherwise(pl.lit("blind"))
)
_SIGNS = {"rise": 1, "fall": -1}
_MARKS = {"fall": MINUS, "rise": "+"}


def limits(subject: Subject) -> Chart:
    cells, name, threshold = subject.cells, subject.event.name, subject.result.threshold
    each = cells.height <= MOST_ROWS
    if each:
        caption = "A change inside a condition's bar would often go unflagged."
        caption += f" The dashed lines mark {setting_points(threshold)}." * (not subject.is_number)
        if (cells["mde_rise_verdict"] > cells["mde_rise"]).any():
            caption += " A whisker reaches the change that a stricter test, Holm's, would flag."
    else:
        caption = f"All {cells.height:,} conditions, grouped by the change that it takes to flag one by "
        caption += "itself. Smaller changes can still show overall or in a slice."

    def tabulate() -> pl.DataFrame:
        told = pl.when(FLAGGED).then(pl.lit("not asked")).when("can_tell").then(pl.lit("yes"))
        return cells.select(
            "condition",
            "verdict",
            **{way: f"mde_{way}" for way in _SIGNS},
            threshold=pl.lit(None if subject.is_number else threshold, pl.Float64),
            could_tell=told.otherwise(pl.lit("no")),
            **{f"{way}_note": _note(way) for way in _SIGNS},
        )

    def draw(canvas: Canvas) -> None:
        (_draw_each if each else _draw_ladder)(canvas, subject)

    path, title = (
        f"charts/limits-{subject.file_name}",
        f"Changes in {subject.event.title} that could have been missed",
    )
    return Chart("limits", name, path, title, caption, tabulate, draw)


def _note(way: str) -> pl.Expr:
    return pl.when(pl.col(f"mde_{way}").is_null()).then(pl.col(f"mde_{way}_note").fill_null("none"))


def _legend(canvas: Canvas, subject: Subject, tones: set[str]) -> None:
    threshold = subject.result.threshold
    size = f"{threshold * 100:.4g}% of the overall mean" if subject.is_number else setting_points(threshold)
    labels = {"unchanged": f"would see {size}", "blind": f"could miss {size}", "accent": "flagged already"}
    canvas.legend([(label, "square", tone, _PALE) for tone, label in labels.items() if tone in tones])


def _tip(row: dict[str, Any]) -> str:
    return f"{row['condition'][:300]}: fall {limit(row, 'fall')}, rise {limit(row, 'rise')}"


def _draw_each(canvas: Canvas, subject: Subject) -> None:
    keys, threshold = [*subject.naming], subject.result.threshold
    rows = (
        subject.cells.sort(*keys, "config_hash")
        .with_columns(label=subject.values(keys), tone=_TONE)
        .to_dicts()
    )
    sizes = (row[f"mde_{way}{level}"] or 0 for row in rows for way in _SIGNS for level in ("", "_verdict"))
    reach = (max(sizes) or 1) if subject.is_number else min(max(threshold * 1.1, *sizes), 1)
    _legend(canvas, subject, {row["tone"] for row in rows})
    layout = Rows(canvas, rows, -reach, reach, notes=205)
    layout.header(" · ".join(subject.naming.values()), {110: "smallest fall", 0: "smallest rise"})
    for row, group, y in layout.each(_tip):
        tone, x = row["tone"], layout.scale
        for way, sign in _SIGNS.items():
            size, strict = row[f"mde_{way}"], row[f"mde_{way}_verdict"]
            if size is not None or row[f"mde_{way}_note"] != "no room":
                end = x(sign * size) if size else x.end if sign > 0 else x.start
                group.box(min(x(0), end), y - 5, abs(end - x(0)), 10, tone, opacity=0.6 if size else 0.18)
            if size and strict:
                group.line(x(sign * size), y, x(sign * strict), y, tone, stroke_width=1.5)
            edge, half = x(sign * threshold), 7 if canvas.narrow else 12
            if not subject.is_number:
                group.line(
                    edge, y - half, edge, y + half, "muted", stroke_dasharray="3 3", stroke_dashoffset=-1.5
                )
            if not canvas.narrow:
                inset, shade = 110 * (sign < 0), "" if size else "muted small"
                group.text(canvas.width - inset, y, limit(row, way), shade, "end")
        if canvas.narrow:
            sizes = (f"{mark}{limit(row, way)}" for way, mark in _MARKS.items() if row[f"mde_{way}"])
            group.text(canvas.width, y - 15, " to ".join(sizes), "muted", "end")
    layout.axis(subject.event, ends=False)


def _rungs(subject: Subject) -> list[Rung]:
    """From the sharpest conditions to the blindest."""
    flagged, cells = subject.cells.select(FLAGGED.sum()).item(), subject.cells.filter(~FLAGGED)
    larger, threshold = pl.max_horizontal("mde_rise_verdict", "mde_fall_verdict"), subject.result.threshold
    known = pl.col("can_tell") | (larger > (0 if subject.is_number else threshold))
    size = cells.select(pl.when(known).then(larger)).to_series()
    rungs = _spans(subject, size, cells["can_tell"]) if subject.is_number else _steps(size, threshold)
    never = int((size.is_null() & ~cells["flaggable"]).sum())
    rest = [("out of reach", size.null_count() - never, "blind"), ("too few episodes", never, "blind")]
    return rungs + [rung for rung in (*rest, ("flagged already", flagged, "accent")) if rung[1]]


def _steps(size: pl.Series, threshold: float) -> list[Rung]:
    edges, rungs = [0, *(step * threshold for step in _STEPS if step * threshold < 1), 1], []
    for lo, hi in pairwise(edges):
        label = f"{lo * 100:.4g} to {setting_points(hi)}" if lo else f"up to {setting_points(hi)}"
        count = int(size.is_between(lo, hi, closed="right").sum())
        rungs.append((label, count, "unchanged" if hi <= threshold else "blind"))
    used = [place for place, rung in enumerate(rungs) if rung[1]]
    return rungs[used[0] : used[-1] + 1] if used else []


def _spans(subject: Subject, size: pl.Series, can_tell: pl.Series) -> list[Rung]:
    """A number has no natural steps: one rung for the conditions that can tell, and one for the others."""
    rungs = []
    for chosen, tone in (can_tell, "unchanged"), (~can_tell, "blind"):
        if sizes := size.filter(chosen).drop_nulls().to_list():
            ends = dict.fromkeys(subject.unit.size(end) for end in (min(sizes), max(sizes)))
            rungs.append((" to ".join(ends), len(sizes), tone))
    return rungs


def _draw_ladder(canvas: Canvas, subject: Subject) -> None:
    rungs, total = _rungs(subject), subject.cells.height
    _legend(canvas, subject, {tone for _, count, tone in rungs if count})
    canvas.text(0, canvas.y + 8, "change it takes", "muted small")
    canvas.text(125, canvas.y + 8, "conditions", "muted small")
    canvas.y += 20
    unit = (canvas.width - 235) / max(count for _, count, _ in rungs)
    for label, count, tone in rungs:
        length = max(count * unit, 2) if count else 0
        canvas.text(0, canvas.y + 13, label)
        canvas.box(125, canvas.y + 4, length, 18, tone, rx=3, **_PALE)
        canvas.text(133 + length, canvas.y + 13, f"{count:,} · {count / total:.0%}", "muted")
        canvas.y += 26
