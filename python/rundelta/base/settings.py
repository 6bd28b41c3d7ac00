"""Everything that a caller can choose about a comparison, checked once."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any, Literal, Self

from rundelta.base.errors import InputError, listing, require_known
from rundelta.base.measure_names import parse_measures

METHODS = ("fisher_bh", "mcnemar_bh", "logrank_bh")
FAIL_ON = ("worse", "any", "higher", "lower")
DEFAULT_MARGIN = 0.10
DEFAULT_THRESHOLD = 0.2
MOST_PERMUTATIONS = 1_000_000
MOST_MEASURES = 64

Size = float | str  # in the event's own unit, or as "20%" of its value before
Sizes = Mapping[str, Size]  # by event, with "*" for the rest


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/python.md describes each setting."""

    events: Sequence[str] = ()
    success: Sequence[str] = ()
    failures: Sequence[str] = ()
    measures: Sequence[str] = ()
    axes: Sequence[str] | None = None
    pair_by: str | Literal[False] | None = None
    cluster: str | None = None
    where: Sequence[str | Mapping[str, Any]] = ()
    bins: Mapping[str, int | None] | None = None
    slice_by: Sequence[str] = ()
    budget: int | None = None
    method: str | None = None
    q: float = 0.05
    power: float = 0.8
    horizon: float | None = None
    threshold: float | None = None
    scope: Literal["all", "conditions"] = "all"
    margin: Sizes | None = None
    tolerate: Sizes | None = None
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
        checked = {name: _CHECKS[name](name, value) for name, value in given.items() if value is not None}
        return cls(**checked)

    @classmethod
    def of_comparison(cls, given: Mapping[str, Any]) -> Self:
        if given.get("fail_on"):
            raise InputError("only a check has fail_on: call check in place of compare")
        return cls.of(given)

    def asked(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        defaults = vars(type(self)())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    @property
    def kind(self) -> str:
        return "check" if self.fail_on else "comparison"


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


def checked_sizes(name: str, value: Any) -> dict[str, Size]:
    given = value if isinstance(value, Mapping) else {"*": value}
    return {str(event): _size(name, size) for event, size in given.items()}


def _size(name: str, value: Any) -> Size:
    if not isinstance(value, str):
        return _between(0, inf, ": 5 points is 0.05")(name, value)
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)%", text := value.replace(" ", "")) or not float(text[:-1]):
        raise InputError(f"{name} must be a number above 0, or a share such as '20%', not {value!r}")
    return text


def _measures(name: str, value: Any) -> tuple[str, ...]:
    if len(found := parse_measures(value)) > MOST_MEASURES:
        raise InputError(f"{len(found)} measures are more than the limit of {MOST_MEASURES}: name fewer")
    return tuple(map(str, found))


def _column(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{value!r:.80} is not a column's name: give {name} a name, as text")
    return value


def _columns(name: str, value: Any) -> tuple[str, ...]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(dict.fromkeys(_column(name, one) for one in (value if several else [value])))


def _filters(name: str, value: Any) -> tuple[str | dict[str, Any], ...]:
    """As plain JSON, which a saved result can hold."""

    def plain(odd: Any) -> Any:
        return (
            odd.tolist()
            if hasattr(odd, "tolist")
            else sorted(odd)
            if isinstance(odd, set | range)
            else str(odd)
        )

    return tuple(json.loads(json.dumps(value if isinstance(value, list | tuple) else [value], default=plain)))


def _bins(name: str, value: Any) -> dict[str, int | None]:
    counts = value if isinstance(value, Mapping) else dict.fromkeys(_columns(name, value))
    return {_column(name, column): count for column, count in counts.items()}


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "events": _labels,
    "success": _labels,
    "failures": _labels,
    "method": _one_of(*METHODS),
    "q": _between(0, 1),
    "power": _between(0, 1),
    "horizon": _between(0, inf, ": only files take a column here"),
    "threshold": checked_change,
    "scope": _one_of("all", "conditions"),
    "margin": checked_sizes,
    "tolerate": checked_sizes,
    "measures": _measures,
    "axes": _columns,
    "slice_by": _columns,
    "pair_by": lambda name, value: value is not False and _column(name, value),
    "cluster": _column,
    "where": _filters,
    "bins": _bins,
    "budget": whole_between(1, 10**12),
    "errors": _one_of("drop", "fail"),
    "fail_on": _one_of(*FAIL_ON),
    "by": lambda _, axis: str(axis),
    "depth": _one_of(2, 3),
    "permutations": whole_between(1, MOST_PERMUTATIONS),
    "seed": whole_between(0, 2**63 - 1),
    "max_group_mde": checked_change,
}


_FLAGS = {"axes": "axis", "failures": "failure", "measures": "measure", "events": "event", "bins": "bin"}
_SWITCHES = {"axes": "--pooled", "pair_by": "--unpaired"}
_NOT_ABOUT_RUNS = ("fail_on", "by", "depth", "permutations", "seed", "max_group_mde")


def as_words(options: Mapping[str, Any]) -> list[str]:
    """Keyword options as a command line has them, but for those that only one command takes."""
    words = []
    for name, value in options.items():
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        if name in _NOT_ABOUT_RUNS or value is None:
            continue
        if name in _SWITCHES and not value:
            words.append(_SWITCHES[name])
            continue
        values = value if isinstance(value, list | tuple) else [value]
        words += [word for one in values for text in _spelled(one) for word in (flag, text)]
    return words


def _spelled(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [
            key if one is None else _spelled(one)[0] if key == "*" else f"{key}={_spelled(one)[0]}"
            for key, one in value.items()
        ]
    return [str(value).removesuffix(".0") if isinstance(value, float) else str(value)]
