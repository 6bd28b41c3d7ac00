"""Every labelled line of a result, for `diff --full` and for a saved result's summary."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rundelta.comparison.analysis import Analysis


def full_details(analysis: Analysis) -> list[tuple[str, str]]:
    return [*analysis.details, ("method", analysis.method.title)]
