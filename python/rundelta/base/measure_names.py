"""`COLUMN:lower|higher[:mean|median|pNN]`, as users name a measure."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rundelta.base.errors import InputError

_FORM = re.compile(
    r"(?P<column>.+):(?P<good>lower|higher)(?::(?:mean|(?P<median>median)|p(?P<percent>\d\d?(?:\.\d+)?)))?",
    re.IGNORECASE | re.DOTALL,
)


class MeasureName(NamedTuple):
    column: str
    lower_is_better: bool
    percentile: float | None = None  # None for the mean

    @property
    def statistic(self) -> str:
        """What follows the column in a name: nothing for the mean."""
        if self.percentile is None:
            return ""
        return ":median" if self.percentile == 50 else f":p{self.percentile:g}"

    @property
    def event(self) -> str:
        """Its name in results: `cost_usd`, `latency_s:p95`."""
        return self.column + self.statistic

    def __str__(self) -> str:
        return f"{self.column}:{'lower' if self.lower_is_better else 'higher'}{self.statistic}"


def parse_measures(given: str | Iterable[str] | None) -> tuple[MeasureName, ...]:
    """One measure or several, without repeats."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    found: dict[str, MeasureName] = {}
    for measure in map(_parse, given if several else [] if given is None else [given]):
        if found.setdefault(measure.event, measure) != measure:
            raise InputError(f"{measure.event!r} is better both lower and higher: give it one direction")
    return tuple(found.values())


def _parse(text: object) -> MeasureName:
    found = _FORM.fullmatch(text.strip()) if isinstance(text, str) else None
    if found is None or float(found["percent"] or 1) == 0:
        column = str(text).partition(":")[0] or "COLUMN"
        raise InputError(
            f"cannot read the measure {text!r:.80}: say which way is good, as {column}:lower or "
            f"{column}:higher, and then :median or a percentile such as :p95 if it is not the mean"
        )
    percentile = 50.0 if found["median"] else float(found["percent"]) if found["percent"] else None
    return MeasureName(found["column"], found["good"].lower() == "lower", percentile)
