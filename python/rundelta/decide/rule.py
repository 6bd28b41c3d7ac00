"""The margin and the tolerance of each event, in its own unit."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rundelta.base.array_types import Floats
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import DEFAULT_MARGIN, Settings, Size, Sizes
from rundelta.decide.levels import Levels
from rundelta.summaries.events import Event


class Rule(NamedTuple):
    margins: Floats
    tolerated: Floats  # a column, in each event's unit
    tolerated_share: Floats  # a column, of the value before

    @classmethod
    def of(cls, levels: Levels, settings: Settings) -> Self:
        cells = levels.cells
        margins, tolerances = (
            by_event(cells.events, name, getattr(settings, name)) for name in ("margin", "tolerate")
        )
        for event, first in enumerate(cells.same_test_as):  # a loss in one is the same loss in its complement
            tolerances[event] = tolerances[first] = tolerances[event] or tolerances[first]

        def in_units(event: int, size: Size | None) -> float:
            if isinstance(size, str):
                return share_of(size) * float(np.nan_to_num(abs(levels.overall.values[0][event, 0])))
            return size or DEFAULT_MARGIN * cells.scales[event]

        sizes = (margin or tolerance for margin, tolerance in zip(margins, tolerances, strict=True))
        return cls(
            np.array([in_units(event, size) for event, size in enumerate(sizes)]),
            np.array([[0 if isinstance(size, str) else size or 0] for size in tolerances], np.float64),
            np.array([[share_of(size) if isinstance(size, str) else 0] for size in tolerances], np.float64),
        )

    @property
    def tolerates(self) -> np.ndarray:
        return (self.tolerated + self.tolerated_share) > 0

    def tolerance(self, before: Floats) -> Floats:
        return self.tolerated + self.tolerated_share * np.abs(before)


def share_of(size: str) -> float:
    return float(size.removesuffix("%")) / 100


def _names(event: Event) -> list[str]:
    return [event.name, event.title, event.name.rpartition(":")[0] if event.unit == "number" else ""]


def by_event(events: Sequence[Event], option: str, sizes: Sizes | None) -> list[Size | None]:
    """A number without a name is for the rates, as each column has a unit of its own, or else for a lone column."""
    sizes, names = sizes or {}, [event.name for event in events]
    if unknown := sizes.keys() - {"*", *(name for event in events for name in _names(event) if name)}:
        noun = "tolerance" if option == "tolerate" else option
        raise InputError(
            f"there is a {noun} for {listing(sorted(unknown))}, but the events compared are {listing(names)}"
        )
    rates, rest = [event.unit != "number" for event in events], sizes.get("*")
    if isinstance(rest, float) and not any(rates) and len(events) > 1:
        raise InputError(
            f"{listing(names)} have units of their own: give --{option} as NAME={rest:g}, or as a percentage"
        )
    found = []
    for event, is_rate in zip(events, rates, strict=True):
        fallback = rest if is_rate or isinstance(rest, str) or not any(rates) else None
        found.append(size := next((sizes[name] for name in _names(event) if name in sizes), fallback))
        if is_rate and isinstance(size, float) and size >= 1:
            raise InputError(f"{option} must be a number between 0 and 1, not {size:g}: 5 points is 0.05")
    return found
