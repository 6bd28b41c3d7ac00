"""A chart: its data, its words and how to draw it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import orjson
import polars as pl

from rundelta.base.durable import write_file
from rundelta.base.errors import InputError
from rundelta.report.charts.canvas import WIDE, Canvas

SCHEMA = "poisson-prove.chart/1"


@dataclass(frozen=True)
class Chart:
    """An SVG picture, and the table that it was drawn from. It shows itself in a notebook."""

    kind: str
    event: str | None
    path: str  # where an artifact keeps it, without an ending
    title: str
    caption: str = field(repr=False)
    tabulate: Callable[[], pl.DataFrame] = field(repr=False)
    draw: Callable[[Canvas], None] = field(repr=False)
    condition: str | None = None
    headings: dict[str, str] = field(default_factory=dict, repr=False)  # names that a frame cannot hold
    shown: list[str] = field(default_factory=list, repr=False)  # the conditions in a heatmap's picture

    @cached_property
    def data(self) -> pl.DataFrame:
        """Every point, including those that the picture has no room for."""
        return self.tabulate()

    @cached_property
    def svg(self) -> str:
        """A whole SVG document, light or dark as its reader prefers."""
        canvas = Canvas(WIDE)
        canvas.paragraph(self.title, "title", 9.6, 23)
        canvas.y += 3
        canvas.paragraph(self.caption, "muted", 6.5, 17)
        canvas.y += 14
        self.draw(canvas)
        return canvas.svg(self.title, self.caption, alone=True)

    def figure(self, width: int) -> str:
        """The drawing alone, for a page that has the chart styles and sets the words itself."""
        canvas = Canvas(width)
        self.draw(canvas)
        return canvas.svg(self.title, self.caption, alone=False)

    def to_json(self) -> str:
        """The Poisson format's chart document."""
        columns = [name for name in self.data.columns if name not in _NOTES.values()]
        row = pl.concat_str([_value(name, self.data.schema) for name in columns], separator=", ")
        rows = self.data.select(row.str.join("],\n    [")).item()
        document = {
            "schema": SCHEMA,
            **{key: getattr(self, key) for key in ("kind", "event", "condition", "title", "caption")},
            "columns": [self.headings.get(name, name) for name in columns],
            "rows": orjson.Fragment(f"[\n    [{rows}]\n  ]" if rows else "[]"),
        }
        return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the picture to a `.svg` file, or its data to a `.json` file."""
        path = Path(path)
        if path.suffix.lower() not in (".svg", ".json"):
            raise InputError(f"cannot write a chart as {path.name!r}: end the name in .svg or .json")
        write_file(path, self.svg if path.suffix.lower() == ".svg" else self.to_json())
        return path

    def _repr_svg_(self) -> str:
        return self.svg

    def _mime_(self) -> tuple[str, str]:
        return "text/html", self.svg


# The format puts a limit, or the reason that there is none, in one column.
_NOTES = {"rise": "rise_note", "fall": "fall_note"}


def _value(name: str, schema: pl.Schema) -> pl.Expr:
    """A column as JSON text."""
    if schema[name].is_numeric():
        absent = _value(_NOTES[name], schema) if _NOTES.get(name) in schema else pl.lit("null")
        return pl.col(name).cast(pl.String).fill_null(absent)
    return pl.struct(v=pl.col(name)).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
