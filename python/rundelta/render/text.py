"""A result, or any frame, for a terminal."""

from collections.abc import Iterable, Sequence
from textwrap import wrap

import polars as pl
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from rundelta.base.text import printable
from rundelta.comparison.prose.details import FIRST
from rundelta.comparison.result import Result
from rundelta.render.digest import header, more, sections

_COLOURS = {
    **dict.fromkeys(("worse", "failed"), "red"),
    **dict.fromkeys(("safer", "passed", "no significant change"), "green"),
    **dict.fromkeys(("higher", "lower"), "cyan"),
}
_LABEL = 10
_LEAST_WHERE = 24


def report(result: Result, width: int | None = None, *, everything: bool = False) -> Text:
    """The answer, then what moved, then what could not be seen. Without a width, nothing is wrapped or cut."""
    colour = _COLOURS.get(result.verdict, "yellow")
    headline = Text(wrapped(f"{result.verdict.upper()}  {result.sentence}", width, 2))
    headline.stylize("bold")
    headline.stylize(colour, 0, len(result.verdict))
    first = [line for line in result.details if line[0] in FIRST]
    rest = [line for line in result.details if line[0] not in FIRST]
    blocks = [[headline, *labelled(first, width)], _tables(result, width, everything), labelled(rest, width)]
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def labelled(lines: Iterable[Sequence[str]], width: int | None = None) -> list[Text]:
    texts = []
    for label, text in lines:
        texts.append(Text(wrapped(f"{label:<{_LABEL - 1}} {text}", width, _LABEL)))
        texts[-1].stylize("dim", 0, len(label))
    return texts


def wrapped(text: str, width: int | None, indent: int) -> str:
    text = printable(text)
    return (
        "\n".join(wrap(text, width, subsequent_indent=" " * indent, break_on_hyphens=False))
        if width
        else text
    )


def _tables(result: Result, width: int | None, everything: bool) -> list[Text]:
    found = sections(result, everything=everything)
    table = [
        [printable(cell) for cell in row]
        for row in (header(result), *(row for section in found for row in section.rows))
    ]
    widths = [
        width if any(column[1:]) else 0
        for width, column in zip(_widths(table), zip(*table, strict=True), strict=True)
    ]
    if width:
        widths[1] = max(min(widths[1], width - sum(w + 2 for w in widths if w) + widths[1]), _LEAST_WHERE)
    drawn = (Text("  " + _line(row, widths, right=range(2, 7))) for row in table)
    lines = [next(drawn)]
    lines[0].stylize("dim")
    for section in found:
        lines += [Text(section.title, "bold")] if section.title else []
        for row, line in zip(section.rows, drawn, strict=False):
            line.stylize(_COLOURS.get(row.word.rstrip("?"), ""), len(line) - len(row.word))
            lines.append(line)
        lines += [Text(f"  {more(section)}", "dim")] if section.hidden else []
    return lines


def _widths(table: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*table, strict=True)]


def _line(cells: Sequence[str], widths: Sequence[int], right: Sequence[int]) -> str:
    padded = []
    for place, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        space = " " * (width - cell_len(cell))
        fitted = cell if cell_len(cell) <= width else _shortened(cell, width)
        padded += [space + fitted if place in right else fitted + space] if width else []
    return "  ".join(padded).rstrip()


def _shortened(text: str, width: int) -> str:
    """Cut the middle: labels tend to differ at their ends."""
    tail = width // 2
    return set_cell_size(text, width - tail - 1) + "…" + set_cell_size(text[::-1], tail)[::-1]


def table(frame: pl.DataFrame) -> Text:
    """Every row of a frame, in aligned columns."""
    rows = [
        list(map(printable, frame.columns)),
        *([_cell(value) for value in row] for row in frame.iter_rows()),
    ]
    widths = _widths(rows)
    numeric = [place for place, kind in enumerate(frame.dtypes) if kind.is_numeric()]
    titles, *body = (_line(row, widths, numeric) for row in rows)
    return Text.assemble((titles, "bold"), "".join(f"\n{line}" for line in body))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.15g}"
    return "" if value is None else printable(value)
