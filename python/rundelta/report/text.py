"""A result for a terminal."""

from rich.cells import cell_len
from rich.text import Text

from rundelta.base.text import printable
from rundelta.report.content import Content
from rundelta.report.digest import Digest, Row, digest
from rundelta.report.prose.details import first_and_rest
from rundelta.report.prose.events import spoken
from rundelta.report.terminal import (
    GAP,
    column_widths,
    headline,
    labelled,
    line,
    line_width,
    shortened,
    wrapped,
)
from rundelta.report.words import tone

_COLOURS = {"worse": "red", "safer": "green", "doubt": "yellow", "higher": "cyan", "lower": "cyan"}
_EVENT, _WHERE, _INTERVAL, _P = map(Row._fields.index, ("event", "where", "interval", "p"))
_NUMBERS = range(_WHERE + 1, _P + 1)
_INDENT = " " * GAP
_LONG_LABEL = 30


def report(result: Content, width: int | None = None, *, everything: bool = False) -> Text:
    """The answer, then what moved, then what could not be seen. Without a width, nothing is wrapped or cut."""
    first, rest = first_and_rest(result.details)
    answer = headline(spoken(result.verdict), result.sentence, width, _COLOURS.get(tone(result.verdict), ""))
    table = _table(digest(result, everything=everything), width)
    blocks = [[answer, *labelled(first, width)], table, labelled(rest, width)]
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def _table(shown: Digest, width: int | None) -> list[Text]:
    body = [_printable(row) for section in shown.sections for row in section.rows]
    if not body:
        return []
    everywhere = column_widths([_printable(shown.header), *body])
    widths = [size if used else 0 for size, used in zip(everywhere, column_widths(body), strict=True)]
    if width:
        widths = _fitted(widths, width - GAP)
    lines = [Text(_draw(shown.header, widths, width), "dim")]
    for section in shown.sections:
        lines += [Text(wrapped(section.title, width, GAP), "bold")] if section.title else []
        lines += [Text(_draw(Row("", section.axes, *[""] * 7), widths, width), "dim")] if section.axes else []
        for row in section.rows:
            lines.append(text := Text(_draw(row, widths, width)))
            text.stylize(_COLOURS.get(tone(row.word), ""), len(text) - len(row.word))
        lines += [Text(_INDENT + section.more, "dim")] if section.more else []
    return lines


def _printable(row: Row) -> Row:
    return Row(*map(printable, row))


def _fitted(widths: list[int], room: int) -> list[int]:
    """`p`, the interval or both give way to the labels, as far as those are of a usual length."""
    widths = [min(size, _LONG_LABEL) if place == _EVENT else size for place, size in enumerate(widths)]
    for dropped in (), (_P,), (_INTERVAL,), (_P, _INTERVAL):
        kept = [0 if place in dropped else size for place, size in enumerate(widths)]
        left = room - line_width(kept) + widths[_WHERE]
        if left >= min(widths[_WHERE], _LONG_LABEL):
            break
    kept[_WHERE] = max(min(widths[_WHERE], left), 1)
    return kept


def _draw(row: Row, widths: list[int], width: int | None) -> str:
    """A label that is too long for its column gets a line of its own, above its numbers."""
    row = _printable(row)
    if not width or all(cell_len(row[place]) <= widths[place] for place in (_EVENT, _WHERE)):
        return _INDENT + line(row, widths, _NUMBERS)
    label = shortened(line(row[: _WHERE + 1], widths[: _WHERE + 1]), width - GAP)
    numbers = line(row._replace(event="", where=""), widths, _NUMBERS)
    return "\n".join(_INDENT + part for part in (label, numbers) if part)
