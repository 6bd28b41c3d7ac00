"""The options that say what a table's columns mean."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from inspect import signature
from typing import Any, Self

from rundelta.base.errors import InputError, require_known

Label = str | bool | float
Labels = Label | Iterable[Label] | None
Names = str | Iterable[str] | None


@dataclass(frozen=True, kw_only=True)
class Columns:
    """How to read a table as episodes. A lone value is accepted wherever a list is, and None is the default.

    Attributes:
        axes: The columns that make a condition. Without any, the run is one condition.
        outcome: The column of labels, or of scores with `pass_mark`; "outcome" by default.
        success: The labels that are good.
        failures: The labels that are bad.
        pair_by: The column whose value pairs an episode with the other run's.
        time: The column that says when each episode ended.
        censored: The label of an episode that was still going at its time.
        horizon: The time that episodes were allowed: a number, or a column.
        time_unit: What the times are counted in; the name of their column by default.
        pass_mark: Read outcomes as scores: "pass" from this mark up, "fail" below it.
        count: The column that says how many episodes a row stands for.
        passed: The column that says how many of those passed, in place of an outcome.
        error: The column whose text marks an episode as errored, whatever its outcome.
        errored: The labels that mean an episode gave no outcome.
        run_column: The column that tells several runs in one table apart.
        pick: Which of several runs to read, by name.
        choose: In a harness log, the scorer, metric or filter; in a table, a column's value to keep.
        sheet: The worksheet to read.
        encoding: The encoding of a CSV file that is not UTF-8.
    """

    axes: Names = ()
    outcome: str | None = None
    success: Labels = ()
    failures: Labels = ()
    pair_by: str | None = None
    time: str | None = None
    censored: Label | None = None
    horizon: float | str | None = None
    time_unit: str | None = None
    pass_mark: float | None = None
    count: str | None = None
    passed: str | None = None
    error: str | None = None
    errored: Labels = ()
    run_column: str | None = None
    pick: Labels = ()
    choose: Mapping[str, Any] = field(default_factory=dict)
    sheet: str | None = None
    encoding: str | None = None

    def __new__(cls, **given: Any) -> Self:
        """Users' keywords come straight here, so a mistyped one is a refusal and not a TypeError."""
        require_known(given, [option.name for option in fields(cls)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if not isinstance(self.choose or {}, Mapping):
            raise InputError(f"choose is {self.choose!r:.80}: give a dict, such as {{'model': 'old'}}")
        for option in ("axes", "success", "failures", "errored", "pick"):
            object.__setattr__(self, option, tuple(listed(getattr(self, option))))
        object.__setattr__(self, "choose", dict(self.choose or {}))
        for name in self.named:
            if not isinstance(name, str):
                raise InputError(f"{name!r} is not a column's name: give one name, as text")
        self._require_companions()
        self._require_numbers()

    @property
    def outcome_column(self) -> str:
        return self.passed or self.outcome or "outcome"

    @cached_property
    def named(self) -> list[str]:
        """Every column that the options name."""
        horizon = self.horizon if isinstance(self.horizon, str) else None
        others = [self.pair_by, self.time, horizon, self.count, self.error, self.run_column, *self.choose]
        return [self.outcome_column, *listed(self.axes), *(name for name in others if name is not None)]

    def _require_companions(self) -> None:
        needs = {"censored": "time", "horizon": "time", "time_unit": "time", "passed": "count"}
        for option, needed in needs.items():
            if getattr(self, option) is not None and getattr(self, needed) is None:
                raise InputError(f"{flag(option)} needs {flag(needed)}: name that column too")
        for one, other in [("passed", "outcome"), ("passed", "pass_mark"), ("count", "pair_by")]:
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise InputError(f"{flag(one)} and {flag(other)} do not go together: leave one out")

    def _require_numbers(self) -> None:
        if self.pass_mark is not None and not is_finite(self.pass_mark):
            raise InputError(f"the pass mark is {self.pass_mark!r}: give a finite number")
        if not isinstance(self.horizon, str | None) and not (is_finite(self.horizon) and self.horizon > 0):
            raise InputError(f"the horizon is {self.horizon!r}: give a number above 0, or a column")


def listed(value: Any) -> list[Any]:
    """None, one value or several, as a list without repeats."""
    if value is None:
        return []
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return list(dict.fromkeys(value)) if several else [value]


def options_of(function: Callable[..., Any]) -> list[str]:
    return [name for name, one in signature(function).parameters.items() if one.kind is one.KEYWORD_ONLY]


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def is_finite(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except TypeError:
        return False
