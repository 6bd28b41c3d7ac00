"""Everything that a caller can choose about a comparison, checked once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any, Literal, Self

from rundelta.base.errors import InputError, listing, require_known

METHODS = ("fisher_bh", "mcnemar_bh", "logrank_bh")
FAIL_ON = ("worse", "any", "higher", "lower")
DEFAULT_MARGIN = 0.10
DEFAULT_THRESHOLD = 0.2
MOST_PERMUTATIONS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/python.md describes each setting."""

    events: Sequence[str] = ()
    success: Sequence[str] = ()
    failures: Sequence[str] = ()
    method: str | None = None
    q: float = 0.05
    power: float = 0.8
    horizon: float | None = None
    threshold: float | None = None
    scope: Literal["all", "conditions"] = "all"
    margin: float | Mapping[str, float] = DEFAULT_MARGIN
    errors: Literal["drop", "fail"] = "drop"
    fail_on: str | None = None  # only a check has one
    by: str | None = None
    depth: int = 3
    permutations: int = 4000
    seed: int = 0
    max_group_mde: float = 0.2

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From a caller's keywords, where None stands for the default."""
        require_known(given, _CHECKS)
        return cls(**{name: _CHECKS[name](name, value) for name, value in given.items() if value is not None})

    @classmethod
    def of_comparison(cls, given: Mapping[str, Any]) -> Self:
        if given.get("fail_on"):
            raise InputError("only a check has fail_on: call check in place of compare")
        return cls.of(given)

    @property
    def kind(self) -> str:
        return "check" if self.fail_on else "comparison"

    def margin_of(self, event: str) -> float:
        if isinstance(self.margin, int | float):
            return self.margin
        return self.margin.get(event, self.margin.get("*", DEFAULT_MARGIN))


def _labels(name: str, value: Any) -> tuple[str, ...]:
    values = [value] if isinstance(value, str | int) else value
    if not isinstance(values, Iterable) or "" in (values := list(values)):
        raise InputError(f"{name} must be an outcome or a list of outcomes, not {value!r}")
    return tuple(str(item).lower() if isinstance(item, bool) else str(item) for item in values)


def _one_of(*choices: object) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        if value not in choices:
            raise InputError(f"{name} must be one of {listing(choices)}, not {value!r}")
        return choices[choices.index(value)]

    return check


def _between(low: float, high: float, hint: str = "") -> Callable[[str, Any], float]:
    def check(name: str, value: Any) -> float:
        if not isinstance(value, Real) or not low < float(value) < high:
            rule = f"above {low:g}" if high == inf else f"between {low:g} and {high:g}"
            raise InputError(f"{name} must be a number {rule}, not {value!r}{hint}")
        return float(value)

    return check


def whole_between(low: int, high: int) -> Callable[[str, Any], int]:
    def check(name: str, value: Any) -> int:
        if not isinstance(value, Integral) or not low <= int(value) <= high:
            raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
        return int(value)

    return check


checked_change = _between(0, 1, ": 5 points is 0.05")


def _margin(name: str, value: Any) -> float | dict[str, float]:
    if isinstance(value, Mapping):
        return {str(event): checked_change(name, margin) for event, margin in value.items()}
    return checked_change(name, value)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "events": _labels,
    "success": _labels,
    "failures": _labels,
    "method": _one_of(*METHODS),
    "q": _between(0, 1),
    "power": _between(0, 1),
    "horizon": _between(0, inf),
    "threshold": checked_change,
    "scope": _one_of("all", "conditions"),
    "margin": _margin,
    "errors": _one_of("drop", "fail"),
    "fail_on": _one_of(*FAIL_ON),
    "by": lambda _, axis: str(axis),
    "depth": _one_of(2, 3),
    "permutations": whole_between(1, MOST_PERMUTATIONS),
    "seed": whole_between(0, 2**63 - 1),
    "max_group_mde": checked_change,
}
