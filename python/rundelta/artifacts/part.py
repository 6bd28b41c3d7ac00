"""A part of the JSON document, as Python holds it."""

from collections.abc import Iterator
from reprlib import Repr
from typing import Any

import polars as pl

from rundelta.base.errors import InputError
from rundelta.base.text import counted, printable
from rundelta.decide.analysis import Analysis

_BRIEF = Repr()
_BRIEF.maxstring, _BRIEF.maxlevel = 120, 2


def require_outcomes(analysis: Analysis, part: str) -> None:
    if not analysis.study.has_outcomes:
        raise InputError(
            f"{part} is about outcomes, and these runs have only measures: read findings and cells"
        )


class Part(dict[str, Any]):
    """Keys as in the JSON, which are attributes too. A list of objects is a frame."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name!r} here: the keys are {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return "\n".join(self._outline(""))

    def _outline(self, margin: str) -> Iterator[str]:
        for key, value in self.items():
            if isinstance(value, Part):
                yield f"{margin}{key}"
                yield from value._outline(margin + "  ")
            elif isinstance(value, pl.DataFrame):
                yield f"{margin}{key}: a frame of {counted(value.height, 'row')}"
            else:
                yield f"{margin}{key}: {printable(_BRIEF.repr(value))}"
