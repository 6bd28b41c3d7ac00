"""The `profile` chart: both runs along each ordered axis, so that a boundary that moved is seen."""

from math import ceil
from typing import NamedTuple

import polars as pl

from rundelta.base.errors import InputError
from rundelta.report.charts.canvas import Canvas, fitted, text_width
from rundelta.report.charts.model import Chart
from rundelta.report.charts.rows import flag_marks, run_marks
from rundelta.report.charts.scale import Scale, number_tick, percent_tick
from rundelta.report.charts.subject import Subject
from rundelta.report.words import Row, word

MOST_AXES, MOST_PANELS, MOST_POINTS = 3, 6, 200
_HEIGHT = 150
_COLUMNS = ("axis", "within", "value", "conditions", "before", "after", "verdict", "counted")


class Panel(NamedTuple):
    axis: str
    within: str  # the value of another axis, or blank for every condition
    points: pl.DataFrame


def profile_axes(subject: Subject) -> list[str]:
    """The ordered axes that fit a chart."""
    return [key for key in subject.ordered if subject.cells[key].n_unique() <= MOST_POINTS]


def profile(subject: Subject) -> Chart:
    if not (keys := profile_axes(subject)):
        raise InputError(
            f"a profile needs a numeric axis of 3 to {MOST_POINTS} values: name one with --axis or --bin"
        )
    along = {key: _panels(subject, key) for key in keys}
    # Along an axis that no finding names, a change elsewhere would only echo.
    found = [key for key in keys if any(key in together for together in subject.finding_axes)]
    drawn, event = (found or keys)[:MOST_AXES], subject.event
    caption = f"Each run's {'value' if subject.is_number else 'rate'}, in the order of the axis."
    if any(panel.within and (panel.points["conditions"] > 1).any() for key in drawn for panel in along[key]):
        caption += (
            " Where a panel fixes a second axis, a point is the average of its conditions, and is not tested."
        )
    if len(keys) > len(drawn):
        caption += f" Showing {len(drawn)} of {len(keys)} ordered axes."

    def tabulate() -> pl.DataFrame:
        return pl.concat(
            points.with_columns(axis=pl.lit(axis), within=pl.lit(within or None, pl.String))[_COLUMNS]
            for panels in along.values()
            for axis, within, points in panels
        )

    def draw(canvas: Canvas) -> None:
        points = pl.concat(panel.points for key in drawn for panel in along[key])
        canvas.legend([*run_marks(subject.result.names), *flag_marks(event, points.to_dicts())])
        values = pl.concat([points["before"], points["after"]]).drop_nulls().to_list() or [0]
        for key in drawn:
            _draw_row(canvas, subject, along[key], min(values), max(values))

    title = f"{event.title} along {', '.join(subject.axes[key] for key in drawn)}"
    return Chart("profile", event.name, f"charts/profile-{subject.file_name}", title, caption, tabulate, draw)


def _panels(subject: Subject, key: str) -> list[Panel]:
    """One, unless a finding names a second axis: pooling over that would blur the boundary."""
    axis, cells = subject.axes[key], subject.cells
    partners = [other for together in subject.finding_axes if key in together for other in together]
    few = [other for other in partners if other != key and cells[other].n_unique() <= MOST_PANELS]
    if not few:
        slices = subject.slices.filter(axis=axis)["value", "before", "after", "verdict", "counted"]
        return [Panel(axis, "", _points(subject, cells, key).update(slices, on="value"))]
    name = pl.lit(f"{subject.axes[few[0]]} ") + subject.values(few[:1])
    parts = cells.sort(few[0]).partition_by(few[0])
    return [Panel(axis, part.select(name).item(0, 0), _points(subject, part, key)) for part in parts]


def _points(subject: Subject, cells: pl.DataFrame, key: str) -> pl.DataFrame:
    """Both runs weigh a condition alike, so that a different mix of conditions opens no gap."""
    weight, alone = 1 / (1 / pl.col("n_a") + 1 / pl.col("n_b")), pl.len() == 1
    measured = cells.drop_nulls(["before", "after"]).filter(pl.col(key).is_not_null(), weight > 0)
    points = measured.group_by(key).agg(
        (pl.col("before", "after") * weight).sum() / weight.sum(),
        conditions=pl.len(),
        verdict=pl.when(alone).then(pl.col("verdict").first()).otherwise(pl.lit("unchanged")),
        counted=alone & pl.col("counted").first(),
        config_hash=pl.when(alone).then(pl.col("config_hash").first()),
    )
    every = subject.cells.select(pl.col(key).drop_nulls().unique().sort())
    points = every.join(points, key, "left", maintain_order="left")
    return points.with_columns(value=subject.values([key])).drop(key)


def _draw_row(canvas: Canvas, subject: Subject, panels: list[Panel], lo: float, hi: float) -> None:
    columns = 1 if canvas.narrow else 2 if len(panels) == 4 else min(len(panels), 3)
    width = (canvas.width + 24) / columns
    for start in range(0, len(panels), columns):
        top = canvas.y
        for place, panel in enumerate(panels[start : start + columns]):
            canvas.y = top
            _draw_panel(canvas, subject, panel, (place * width, (place + 1) * width - 24), (lo, hi))


def _draw_panel(
    canvas: Canvas, subject: Subject, panel: Panel, sides: tuple[float, float], reach: tuple[float, float]
) -> None:
    (left, right), rows = sides, panel.points.to_dicts()
    canvas.text(left, canvas.y + 6, fitted(panel.within, right - left), "bold")
    top = canvas.y + (26 if panel.within else 8)
    y = Scale(*reach, top + _HEIGHT, top, spacing=40)
    ticks = {tick: (number_tick if subject.is_number else percent_tick)(tick) for tick in y.ticks}
    left += max(map(text_width, ticks.values())) + 8
    for tick, text in ticks.items():
        canvas.line(left, y(tick), right, y(tick), "faint")
        canvas.text(left - 8, y(tick), text, "muted small", "end")
    pitch = (right - left) / len(rows)
    placed = [(left + (place + 0.5) * pitch, row) for place, row in enumerate(rows)]
    measured = [(x, row) for x, row in placed if row["before"] is not None and row["after"] is not None]
    for end, tone, style in ("after", "accent", {}), ("before", "muted", {"stroke_dasharray": "5 3"}):
        if path := "L".join(f"{x:.1f} {y(row[end]):.1f}" for x, row in measured):
            canvas.add("path", f"stroke {tone}", d=f"M{path}", stroke_width=2, **style)
    for x, row in measured:
        _draw_point(canvas, subject, row, x, y, pitch)
    canvas.y = top + _HEIGHT
    _draw_values(canvas, [(x, row["value"]) for x, row in placed], pitch)
    canvas.text((left + right) / 2, canvas.y, fitted(panel.axis, right - left), "muted small bold", "middle")
    canvas.y += 22


def _draw_point(canvas: Canvas, subject: Subject, row: Row, x: float, y: Scale, pitch: float) -> None:
    before, after, tone = row["before"], row["after"], row["verdict"] or "unchanged"
    tip = f"{row['value']}: {subject.unit.value(before)} → {subject.unit.value(after)} {word(row)}"
    group = canvas.group(tip.rstrip(), row["config_hash"])
    group.box(x - pitch / 2, y.end, pitch, _HEIGHT, "row muted", fill_opacity=0)
    if tone != "unchanged":
        group.line(x, y(before), x, y(after), tone, stroke_width=1.5)
        group.mark(x, y(after), "up" if after > before else "down", tone, hollow=not row["counted"])
    elif pitch >= 12:
        group.mark(x, y(after), "dot", "accent")


def _draw_values(canvas: Canvas, values: list[tuple[float, str]], pitch: float) -> None:
    """A range takes two lines where one would crowd out its neighbours."""
    broken = max(text_width(text) for _, text in values) + 6 > pitch
    lines = [
        (x, text.replace(" to ", " to\n").replace("under ", "under\n").replace(" and", "\nand"))
        for x, text in values
    ]
    labels = [(x, text.split("\n")) for x, text in (lines if broken else values)]
    widest = max(text_width(line) for _, label in labels for line in label)
    for x, label in labels[:: ceil(widest / pitch)]:
        for place, line in enumerate(label):
            canvas.text(x, canvas.y + 14 + 13 * place, line, "muted small", "middle")
    canvas.y += 20 + 13 * max(len(label) for _, label in labels)
