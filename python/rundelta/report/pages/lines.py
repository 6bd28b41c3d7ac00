"""A result's labelled lines, with their commands set apart so that they can be copied."""

import re
from typing import NamedTuple, Self

from rundelta.report.content import Content
from rundelta.report.prose.details import first_and_rest

_BEFORE_COMMAND = re.compile(r"(?<=:) (?=rundelta [a-z]+ |result\.[a-z]|rd\.plan\()")


class Line(NamedTuple):
    label: str
    text: str
    command: str | None = None

    @classmethod
    def of(cls, label: str, text: str) -> Self:
        """A user's value that reads like a command is also in the real one's filter, so that line is left whole."""
        parts = _BEFORE_COMMAND.split(text) if label == "next" else [text]
        return cls(label, *parts) if len(parts) == 2 else cls(label, text)


def leading_lines(result: Content) -> tuple[list[Line], list[Line]]:
    """Those that stand with the verdict, which for a check include its rule; and the rest."""
    first, rest = ([Line.of(*line) for line in part] for part in first_and_rest(result.details))
    return first + [line for line in rest if line.label == "gate"], [
        line for line in rest if line.label != "gate"
    ]
