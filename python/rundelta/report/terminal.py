"""Labelled lines and aligned columns, for a terminal. Importing this loads no engine."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from textwrap import wrap
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from rundelta.base.text import printable

if TYPE_CHECKING:
    import polars as pl

GAP = 2
LONGEST_LABEL = 120  # of a condition or a slice, in a sentence
_LABEL = 10


def wrapped(text: str, width: int | None, indent: int = 0) -> str:
    if not width:
        return printable(text)
    return "\n".join(wrap(printable(text), width, subsequent_indent=" " * indent, break_on_hyphens=False))


def headline(word: str, sentence: str, width: int | None, colour: str = "") -> Text:
    text = Text(wrapped(f"{word.upper()}  {sentence}", width, 2))
    text.stylize("bold")
    text.stylize(colour, 0, len(word))
    return text


def labelled(lines: Iterable[Sequence[str]], width: int | None = None) -> list[Text]:
    """A label that repeats is written once."""
    texts, last = [], None
    for label, text in lines:
        shown, last = "" if label == last else label, label
        texts.append(Text(wrapped(f"{shown:<{_LABEL - 1}} {text}", width, _LABEL)))
        texts[-1].stylize("dim", 0, len(shown))
    return texts


def column_widths(rows: Iterable[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def line_width(widths: Iterable[int]) -> int:
    return sum(width + GAP for width in widths if width) - GAP


def line(cells: Sequence[str], widths: Sequence[int], right: Container[int] = ()) -> str:
    """A column of no width is left out."""
    padded = []
    for place, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        space = " " * (width - cell_len(cell))
        padded += [space + cell if place in right else cell + space] if width else []
    return (" " * GAP).join(padded).rstrip()


def aligned(rows: Iterable[Sequence[str]], right: Container[int] = ()) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = column_widths(cells)
    return [line(row, widths, right) for row in cells]


def shortened(text: str, width: int) -> str:
    """Cut the middle: labels tend to differ at their ends."""
    if cell_len(text) <= width:
        return text
    tail = width // 2
    return set_cell_size(text, width - tail - 1) + "…" + set_cell_size(text[::-1], tail)[::-1]


def table(frame: pl.DataFrame) -> Text:
    """Every row of a frame, in aligned columns."""
    numeric = [place for place, kind in enumerate(frame.dtypes) if kind.is_numeric()]
    titles, *body = aligned(_texts(frame), numeric)
    return Text.assemble((titles, "bold"), "".join(f"\n{row}" for row in body))


def columns_that_fit(frame: pl.DataFrame, width: int) -> int:
    """How many of the first do. The last of all may run over, as wrapped text is still read with ease."""
    widths = column_widths(_texts(frame))
    fitting = sum(line_width(widths[: place + 1]) <= width for place in range(frame.width))
    return frame.width if fitting + 1 >= frame.width else max(fitting, 1)


def _texts(frame: pl.DataFrame) -> list[list[str]]:
    return [frame.columns, *([_cell(value) for value in row] for row in frame.iter_rows())]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.15g}"
    return "" if value is None else str(value)
