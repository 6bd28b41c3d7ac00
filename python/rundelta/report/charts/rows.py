"""The frame of a chart with labelled rows and one scale of change across them."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import Any

from rundelta.report.charts.canvas import Canvas, all_fitted, fitted, text_width
from rundelta.report.charts.scale import Scale, change_tick, number_tick
from rundelta.report.prose.events import spoken
from rundelta.report.words import Row
from rundelta.summaries.events import Event


def flag_marks(event: Event, rows: list[Row]) -> list[tuple[str, str, str, dict[str, Any]]]:
    """A legend of the flags that these rows have, and no others."""
    seen, entries = {(row["verdict"], bool(row["counted"])) for row in rows}, []
    for sign, shape in (1, "up"), (-1, "down"):
        tone = event.word(sign)
        entries += [(spoken(tone), shape, tone, {})] * ((tone, True) in seen)
        entries += [(f"{spoken(tone)}, not beyond doubt", shape, tone, {"hollow": True})] * (
            (tone, False) in seen
        )
    return entries


def run_marks(names: tuple[str, str]) -> list[tuple[str, str, str, dict[str, Any]]]:
    """A legend of the two runs' lines."""
    sides = zip(("before", "after"), names, ("dashes", "dash"), ("muted", "accent"), strict=True)
    return [
        (name if name == side else f"{side}: {name}", shape, tone, {}) for side, name, shape, tone in sides
    ]


class Rows:
    """Labels stand left of the scale, or above it on a narrow canvas. `notes` pixels stay free at right."""

    def __init__(self, canvas: Canvas, rows: list[Row], lo: float, hi: float, notes: float) -> None:
        self.canvas, self.rows = canvas, rows
        longest = max(text_width(row["label"]) for row in rows) + 14
        self.room = (
            canvas.width - 100
            if canvas.narrow
            else min(max(longest, 130), canvas.width * 0.38, canvas.width - notes - 240)
        )
        left, right = (16, 16) if canvas.narrow else (self.room + 20, notes + 20)
        self.scale = Scale(lo, hi, left, canvas.width - right, spacing=60)
        self.behind, self.top = canvas.layer(), canvas.y

    def header(self, label: str, notes: dict[float, str]) -> None:
        """`notes` are keyed by their distance from the right edge."""
        canvas = self.canvas
        canvas.text(0, canvas.y + 8, fitted(label, self.scale.end), "muted small")
        for inset, note in ({} if canvas.narrow else notes).items():
            canvas.text(canvas.width - inset, canvas.y + 8, note, "muted small", "end")
        canvas.y = self.top = canvas.y + (20 if label or not canvas.narrow else 0)

    def each(self, tip: Callable[[Row], str]) -> Iterator[tuple[Row, Canvas, float]]:
        """Label every row, and yield it with its group and the height of its marks."""
        canvas, heading = self.canvas, None
        height = 42 if canvas.narrow else 24
        labels = all_fitted([row["label"] for row in self.rows], self.room - 10)
        for row, text in zip(self.rows, labels, strict=True):
            if row.get("heading") != heading:
                heading = row["heading"]
                canvas.line(0, canvas.y + 5, canvas.width, canvas.y + 5, "faint")
                canvas.text(0, canvas.y + 20, fitted(heading, self.room), "muted small bold")
                canvas.y += 30
            group, indent = canvas.group(tip(row), row.get("config_hash")), 10 * (heading is not None)
            group.box(0, canvas.y, canvas.width, height, "row muted", rx=4, fill_opacity=0)
            group.text(indent, canvas.y + 12, text, "bold" if row.get("bold") else "")
            yield row, group, canvas.y + height - (15 if canvas.narrow else 12)
            canvas.y += height

    def axis(self, event: Event, *, ends: bool) -> None:
        """Its `ends` can say which way is worse."""
        canvas, scale, is_number = self.canvas, self.scale, event.unit == "number"
        title = f"change in {event.title}" + ", percentage points" * (not is_number)
        texts = [
            "+" * (tick > 0) + number_tick(tick) if is_number else change_tick(tick) for tick in scale.ticks
        ]
        every = ceil(max(map(text_width, texts)) * len(texts) / (scale.end - scale.start + 40))
        for place, (tick, text) in enumerate(zip(scale.ticks, texts, strict=True), -texts.index("0")):
            tone, x = "faint" if tick else "unchanged", scale(tick)
            self.behind.line(x, self.top, x, canvas.y + 4, tone, opacity=0.5 if canvas.narrow else 1)
            canvas.text(x, canvas.y + 16, text * (place % every == 0), "muted small", "middle")
        canvas.y += 34
        if ends and event.kind:
            if scale.ticks[0] < 0:
                canvas.text(scale.start, canvas.y, f"← {spoken(event.word(-1))}", f"{event.word(-1)} small")
            if scale.ticks[-1] > 0:
                canvas.text(
                    scale.end, canvas.y, f"{spoken(event.word(1))} →", f"{event.word(1)} small", "end"
                )
            canvas.y += 16 * (text_width(title) > scale.end - scale.start - 110)
        middle = (scale.start + scale.end) / 2
        canvas.text(middle, canvas.y, fitted(title, min(2 * middle, 560)), "muted small", "middle")
        canvas.y += 10
