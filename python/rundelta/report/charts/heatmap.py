"""The `heatmap` chart: a grid where the axes cross, and tiles where they do not."""

from typing import Any, NamedTuple

import polars as pl

from rundelta.base.text import counted
from rundelta.report.charts.canvas import Canvas, all_fitted, fitted, text_width
from rundelta.report.charts.model import Chart
from rundelta.report.charts.subject import Subject, binned, label
from rundelta.report.picking import FLAGGED, most_telling
from rundelta.report.prose.events import spoken
from rundelta.report.words import tip, unit

MOST_ROWS, MOST_COLUMNS, MOST_GROUPS, MOST_TILES, MOST_NAMED = 30, 24, 24, 1000, 90
_TAKEN = ("condition", "before", "after", "delta", "q", "verdict", "rise", "fall", "rise_note", "fall_note")


class Plan(NamedTuple):
    cells: pl.DataFrame  # those that are drawn
    across: str | None = None  # the axis of the columns, in a grid
    group: str | None = None  # the axis that tiles are grouped by


def heatmap(subject: Subject) -> Chart:
    cells, name, plan = subject.cells, subject.event.name, _plan(subject)
    flagged = cells.select(FLAGGED.sum()).item()
    caption = (
        f"The change in each condition, in {'its own unit' if subject.is_number else 'percentage points'}. "
    )
    caption += f"Flagged: {flagged:,} of {cells.height:,}."
    if plan.cells.height < cells.height:
        caption += f" Showing the {counted(plan.cells.height, 'condition')} around the clearest changes."
    first, others = dict([*subject.axes.items()][:1]), dict([*subject.axes.items()][1:])
    axes = {key: (axis, pl.col(key)) for key, axis in first.items()}
    if others:
        values = label(others, cells.schema) if len(others) > 1 else pl.col("axis1")
        axes["axis1"] = " · ".join(others.values()), values
    columns = {_column(axis, key): (axis, values) for key, (axis, values) in axes.items()}

    def tabulate() -> pl.DataFrame:
        named = (values.alias(column) for column, (_, values) in columns.items())
        ends = (pl.coalesce(f"share_{arm}", end).alias(end) for arm, end in (("a", "before"), ("b", "after")))
        return cells.select("condition", *named, *ends, "delta", "q", "verdict").cast(
            {pl.selectors.enum(): pl.String}
        )

    def draw(canvas: Canvas) -> None:
        _legend(canvas, subject, plan.cells)
        (_draw_grid if plan.across else _draw_tiles)(canvas, subject, plan)

    path, title = f"charts/heatmap-{subject.file_name}", f"Where {subject.event.title} changed"
    shown = plan.cells["config_hash"].to_list()
    headings = {column: axis for column, (axis, _) in columns.items()}
    return Chart("heatmap", name, path, title, caption, tabulate, draw, headings=headings, shown=shown)


def _column(axis: str, key: str) -> str:
    return f"{key}_{axis}" if axis in _TAKEN or axis.startswith(("^", "*", "axis")) else axis


def _plan(subject: Subject) -> Plan:
    cells, keys = subject.cells, [*subject.varying]
    sizes = {key: cells[key].n_unique() for key in keys}

    def fit(key: str) -> tuple[bool, bool, int]:
        has_order = cells[key].dtype.is_numeric() or key in binned(cells)
        return sizes[key] > MOST_COLUMNS, not has_order, abs(sizes[key] - MOST_COLUMNS)

    for across in sorted(keys, key=fit) if len(keys) > 1 else []:
        down = [key for key in keys if key != across]
        if cells.select(down).n_unique() * sizes[across] < 2 * cells.height:
            return Plan(_clearest(_clearest(cells, down, MOST_ROWS), [across], MOST_COLUMNS), across=across)
    group = min(keys, key=sizes.__getitem__) if len(keys) > 1 and cells.height > MOST_NAMED else None
    shown = _clearest(cells, [group], MOST_GROUPS) if group else cells
    return Plan(most_telling(shown, MOST_TILES), group=group)


def _clearest(cells: pl.DataFrame, keys: list[str], most: int) -> pl.DataFrame:
    """The cells of the lines that hold the most flags, then the clearest change."""
    lines = cells.group_by(keys).agg(pl.col("p").min(), flags=FLAGGED.sum().cast(pl.Int64))
    chosen = lines.sort(-pl.col("flags"), "p", *keys, nulls_last=True).head(most)
    return cells.join(chosen, on=keys, how="semi", nulls_equal=True, maintain_order="left")


def _legend(canvas: Canvas, subject: Subject, cells: pl.DataFrame) -> None:
    entries = []
    for sign, arrow, moved in (1, "▲", "rose"), (-1, "▼", "fell"):
        tone = subject.event.word(sign)
        entries += [(f"{arrow} {spoken(tone)}", "square", tone, {})] * (tone in cells["verdict"])
        pale = cells.select((~FLAGGED & (pl.col("delta") * sign > 0)).any()).item()
        entries += [(f"{moved}, could be chance", "square", tone, {"opacity": 0.25})] * pale
    entries += [("same", "square", "unchanged", {"opacity": 0.15})] * (0.0 in cells["delta"])
    if cells.select((FLAGGED & ~pl.col("counted")).any()).item():
        entries.append(("△▽ not beyond doubt", "square", "unchanged", {"hollow": True}))
    canvas.legend(entries)


def _painted(subject: Subject, cells: pl.DataFrame) -> list[dict[str, Any]]:
    """Unflagged cells stay pale, so that noise does not pass for a finding."""
    delta, word = pl.col("delta").fill_null(0), subject.event.word
    notable = subject.result.threshold * (
        pl.col("before").abs().mean().fill_null(0) if subject.is_number else 1
    )
    strength = (delta.abs() / pl.max_horizontal(delta.abs().max(), notable)).fill_nan(0).round(1)
    return cells.with_columns(
        tone=delta.sign().cast(pl.Int8).replace_strict({1: word(1), -1: word(-1), 0: "unchanged"}),
        opacity=pl.when("counted").then(1).when(FLAGGED).then(0.5).otherwise(0.1 + 0.28 * strength),
    ).to_dicts()


def _tile(canvas: Canvas, row: dict[str, Any], x: float, y: float, width: float, height: float) -> Canvas:
    group, flagged = canvas.group(tip(row), row["config_hash"]), row["verdict"] != "unchanged"
    group.box(x, y, width, height, row["tone"], rx=min(4, width / 5), fill_opacity=row["opacity"])
    text = ("▲▼" if row["counted"] else "△▽")[row["tone"] != "unchanged" and row["delta"] < 0] * flagged
    if width >= 54 and row["delta"] is not None:
        spelled = f"{text} {unit(row).signed(row['delta'])}".strip()
        text = spelled if text_width(spelled) * 0.9 <= width else text
    if text and width >= 10:
        quiet = "" if row["opacity"] > 0.15 else "muted"
        tone = "paper bold" if row["counted"] else "bold" if flagged else quiet
        group.text(x + width / 2, y + height / 2, text, f"{tone} small", "middle")
    return group


def _draw_grid(canvas: Canvas, subject: Subject, plan: Plan) -> None:
    across, down = str(plan.across), [key for key in subject.varying if key != plan.across]
    cells = plan.cells.with_columns(
        row=pl.struct(down).rank("dense") - 1,
        column=pl.struct(across).rank("dense") - 1,
        row_label=subject.values(down),
        column_label=subject.values([across]),
    )
    rows, columns = (cells.unique(way).sort(way)[f"{way}_label"].to_list() for way in ("row", "column"))
    heading = " · ".join(subject.axes[key] for key in down)
    left = min(
        max(map(text_width, [*rows, heading])) + 14,
        max(canvas.width * 0.32, canvas.width - (34 if canvas.narrow else 90) * len(columns)),
    )
    pitch = min((canvas.width - left) / len(columns), 260)
    height = 34 if len(rows) <= 12 and pitch >= 56 else 20
    title = fitted(subject.axes[across], canvas.width - left)
    canvas.text(left + pitch * len(columns) / 2, canvas.y + 4, title, "muted small bold", "middle")
    _column_labels(canvas, columns, left, pitch)
    canvas.text(0, canvas.y - 11, fitted(heading, left - 6), "muted small bold")
    for place, text in enumerate(all_fitted(rows, left - 10)):
        canvas.group(rows[place][:300]).text(0, canvas.y + (place + 0.5) * height - 1, text)
    for row in _painted(subject, cells):
        _tile(
            canvas, row, left + row["column"] * pitch, canvas.y + row["row"] * height, pitch - 2, height - 2
        )
    canvas.y += len(rows) * height


def _column_labels(canvas: Canvas, labels: list[str], left: float, pitch: float) -> None:
    longest = max(map(text_width, labels))
    upright = longest <= pitch or pitch > 90
    canvas.y += 36 if upright else min(longest, 110) + 24
    for place, text in enumerate(all_fitted(labels, pitch if upright else 110)):
        x, y, group = left + (place + 0.5) * pitch - 1, canvas.y - 11, canvas.group(labels[place][:300])
        if upright:
            group.text(x, y, text, "muted small", "middle")
        else:
            group.text(x, y + 4, text, "muted small", transform=f"rotate(-90 {x:.1f} {y + 4:.1f})")


def _draw_tiles(canvas: Canvas, subject: Subject, plan: Plan) -> None:
    keys = [*subject.naming]
    cells = plan.cells.sort(*keys, "config_hash").with_columns(label=subject.values(keys))
    if subject.cells.height <= MOST_NAMED:
        heading = fitted(" · ".join(subject.naming.values()), canvas.width - 70)
        canvas.text(70, canvas.y + 4, heading, "muted small bold")
        canvas.y += 16
        _draw_named(canvas, _painted(subject, cells))
        return
    order = pl.col("delta") == 0, pl.col("delta") * -(subject.event.harm or 1)
    cells = cells.sort(*filter(None, [plan.group]), *order, nulls_last=True, maintain_order=True)
    groups = cells.partition_by(plan.group) if plan.group else [cells]
    left, pitch = 170 * bool(plan.group and not canvas.narrow), 16
    per_line = int((canvas.width - left) // pitch)
    names = [
        part.head(1).select(subject.values([plan.group] if plan.group else [])).item() for part in groups
    ]
    for part, name, short in zip(groups, names, all_fitted(names, (left or canvas.width) - 10), strict=True):
        if plan.group:
            canvas.group(name[:300]).text(0, canvas.y + 7, short)
            canvas.y += 18 * canvas.narrow
        for place, row in enumerate(_painted(subject, part)):
            line, column = divmod(place, per_line)
            _tile(canvas, row, left + column * pitch, canvas.y + line * pitch, pitch - 2, pitch - 2)
        canvas.y += -(-part.height // per_line) * pitch + 8


def _draw_named(canvas: Canvas, rows: list[dict[str, Any]]) -> None:
    longest = max(text_width(row["label"]) for row in rows)
    columns = max(int(canvas.width // (min(longest, 190) + 80)), 1) if len(rows) > 8 else 1
    lines, pitch = -(-len(rows) // columns), canvas.width / columns
    labels = all_fitted([row["label"] for row in rows], pitch - 80)
    for place, row in enumerate(rows):
        x, y = place // lines * pitch, canvas.y + place % lines * 24
        _tile(canvas, row, x, y, 62, 22).text(x + 70, y + 11, labels[place])
    canvas.y += lines * 24
