"""A plan, or what reruns settled, for a terminal or a notebook."""

from collections.abc import Sequence

from rich.text import Text

from rundelta.report.markdown import bullets, escape
from rundelta.report.terminal import headline, labelled

Details = Sequence[tuple[str, str]]


def plan_text(sentence: str, details: Details, width: int | None = None, word: str = "plan") -> Text:
    return Text("\n").join([headline(word, sentence, width), *labelled(details, width)])


def plan_markdown(sentence: str, details: Details) -> str:
    return f"**{escape(sentence[0].upper() + sentence[1:])}**\n\n{bullets(details)}\n"
