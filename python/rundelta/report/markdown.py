"""A result as Markdown, for a pull-request comment."""

import re
from collections.abc import Sequence

from rundelta.base.text import printable
from rundelta.report.content import Content
from rundelta.report.digest import Row, digest
from rundelta.report.prose.details import first_and_rest
from rundelta.report.prose.events import spoken

# Markup, and what forges turn into links, mentions, references, emoji and formulas.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])")
_LINKING = re.compile(r"[@#](?=\w)|:(?=\S)|(?<=www)\.")


def escape(text: str) -> str:
    # A backslash does not stop a mention; an invisible word joiner does.
    return _LINKING.sub("\\g<0>\u2060", _MARKUP.sub(r"\\\g<0>", printable(text)))


def markdown(result: Content) -> str:
    (first, rest), shown = first_and_rest(result.details), digest(result)
    blocks = [f"### rundelta: {spoken(result.verdict)}", f"**{escape(result.sentence)}**", bullets(first)]
    for section in shown.sections:
        title = f"**{section.title.capitalize()}**" if section.title else ""
        header = shown.header._replace(where=section.axes or shown.header.where)
        blocks += [title, _table(header, section.rows), section.more]
    return "\n\n".join(filter(None, [*blocks, bullets(rest)])) + "\n"


def bullets(lines: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"- **{escape(label.capitalize())}:** {escape(text)}" for label, text in lines)


def _table(titles: Row, rows: Sequence[Row]) -> str:
    filled = [place for place, column in enumerate(zip(*rows, strict=True)) if any(column)]
    rule = ["---:" if 2 <= place < 8 else "---" for place in filled]
    top, *body = ([escape(row[place]) for place in filled] for row in (titles, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (top, rule, *body))
