"""The options that say what a table's columns mean."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from inspect import signature
from itertools import combinations, product
from typing import Any, Literal, Self

from rundelta.base.column_names import Label, Labels, Names, listed
from rundelta.base.errors import InputError, listing, require_known
from rundelta.base.measure_names import parse_measures

_SIDED = "outcome", "sheet", "encoding"  # and each key of `choose`: options that take a value for each side


@dataclass(frozen=True, kw_only=True)
class Columns:
    """How to read a table as episodes. A lone value is accepted wherever a list is, and None is the default.

    Attributes:
        axes: The columns that make a condition. None leaves them to be inferred, and [] is one condition.
        outcome: The column of labels, or of scores with a pass mark; "outcome" by default.
        measures: Numeric columns to compare, as `cost_usd:lower`. With any, a table needs no outcome.
        success: The labels that are good.
        failures: The labels that are bad.
        pair_by: The column whose value pairs an episode with the other run's. False never pairs.
        cluster: The column whose episodes share their luck, such as a training seed.
        time: The column that says when each episode ended.
        censored: The label of an episode that was still going at its time.
        horizon: The time that episodes were allowed: a number, or a column.
        time_unit: What the times are counted in; the name of their column by default.
        pass_mark: Read outcomes as scores: "pass" from this mark up, "fail" below it.
        pass_below: The same where lower is better: "pass" below this mark.
        count: The column that says how many episodes a row stands for.
        passed: The column that says how many of those passed, in place of an outcome.
        pass_rate: The column that says what share of those passed, from 0 to 1 or with a % sign.
        pass_percent: The same, from 0 to 100.
        error: The column whose text marks an episode as errored, whatever its outcome.
        errored: The labels that mean an episode gave no outcome.
        run_column: The column that tells several runs in one table apart.
        pick: Which of several runs to read, by name.
        choose: In a harness log, the scorer, metric or filter; in a table, a column's value to keep.
        sheet: The worksheet to read.
        delimiter: What separates the cells of a CSV file.
        header_row: The line or row that names the columns, counted from 1.
        comment: What the lines of a CSV file that are no rows start with.
        encoding: The encoding of a CSV file that is not UTF-8.
    """

    axes: Names = None
    outcome: str | None = None
    measures: Names = ()
    success: Labels = ()
    failures: Labels = ()
    pair_by: str | Literal[False] | None = None
    cluster: str | None = None
    time: str | None = None
    censored: Label | None = None
    horizon: float | str | None = None
    time_unit: str | None = None
    pass_mark: float | None = None
    pass_below: float | None = None
    count: str | None = None
    passed: str | None = None
    pass_rate: str | None = None
    pass_percent: str | None = None
    error: str | None = None
    errored: Labels = ()
    run_column: str | None = None
    pick: Labels = ()
    choose: Mapping[str, Any] = field(default_factory=dict)
    sheet: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    comment: str | None = None
    encoding: str | None = None

    def __new__(cls, **given: Any) -> Self:
        """Users' keywords come straight here, so a mistyped one is a refusal and not a TypeError."""
        require_known(given, [option.name for option in fields(cls)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if not isinstance(self.choose or {}, Mapping):
            raise InputError(f"choose is {self.choose!r:.80}: give a dict, such as {{'model': 'old'}}")
        for option in (
            "success",
            "failures",
            "errored",
            "pick",
            *(["axes"] if self.axes is not None else []),
        ):
            object.__setattr__(self, option, tuple(listed(getattr(self, option))))
        object.__setattr__(self, "measures", tuple(map(str, parse_measures(self.measures))))
        object.__setattr__(self, "choose", dict(self.choose or {}))
        for option, value in [
            *((option, getattr(self, option)) for option in _SIDED),
            *(("choose", one) for one in self.choose.values()),
        ]:
            if _is_several(value):
                raise InputError(f"{flag(option)} is given {listing(value)}, for one run: give one value")
        for name in self.named:
            if not isinstance(name, str):
                raise InputError(f"{name!r} is not a column's name: give one name, as text")
        self._require_companions()
        self._require_numbers()

    @property
    def outcome_column(self) -> str:
        return self.passes or self.outcome or "outcome"

    @property
    def passes(self) -> str | None:
        """The column that says how much of a count passed."""
        return self.passed or self.pass_rate or self.pass_percent

    @property
    def mark(self) -> float | None:
        """The pass mark, whichever side of it passes."""
        return self.pass_below if self.pass_mark is None else self.pass_mark

    @property
    def key(self) -> str | None:
        return self.pair_by or None

    @property
    def measured(self) -> list[str]:
        """The columns of the measures."""
        return listed(measure.column for measure in parse_measures(self.measures))

    @property
    def needs_outcome(self) -> bool:
        """Measures can do without outcomes, unless an option speaks of those."""
        labels = self.success or self.failures or self.errored
        others = self.outcome, self.passes, self.mark, self.censored, self.time
        return not self.measures or bool(labels) or any(option is not None for option in others)

    @cached_property
    def named(self) -> list[str]:
        """Every column that the options name."""
        horizon = self.horizon if isinstance(self.horizon, str) else None
        outcome = self.outcome_column if self.needs_outcome else None
        others = [self.key, self.time, horizon, self.count, self.error, self.run_column, *self.choose]
        roles = [name for name in (outcome, *listed(self.axes), *others) if name is not None]
        return roles + [name for name in listed([*self.measured, *listed(self.cluster)]) if name not in roles]

    def keeps(self, name: str) -> bool:
        """Whether a run keeps this column beside its episodes, which hold most named ones themselves."""
        scores = self.outcome_column if self.mark is not None else None
        return name not in self.named or name in (*self.measured, self.cluster, scores, "case_id")

    def _require_companions(self) -> None:
        passes = "passed", "pass_rate", "pass_percent"
        needs = dict.fromkeys(("censored", "horizon", "time_unit"), "time") | dict.fromkeys(passes, "count")
        for option, needed in needs.items():
            if getattr(self, option) is not None and getattr(self, needed) is None:
                raise InputError(f"{flag(option)} needs {flag(needed)}: name that column too")
        rivals = [*combinations((*passes, "pass_mark", "pass_below"), 2), *product(passes, ["outcome"])]
        rivals += [("count", "pair_by")] if self.key else []
        for one, other in rivals:
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise InputError(f"{flag(one)} and {flag(other)} do not go together: leave one out")
        if self.passes and self.measures:
            raise InputError("a row of counts has no measure for each episode: leave out --measure")

    def _require_numbers(self) -> None:
        if self.mark is not None and not is_finite(self.mark):
            raise InputError(f"the pass mark is {self.mark!r}: give a finite number")
        if self.header_row is not None and not (isinstance(self.header_row, int) and self.header_row > 0):
            raise InputError(f"the header row is {self.header_row!r}: give a whole number from 1 up")
        if not isinstance(self.horizon, str | None) and not (is_finite(self.horizon) and self.horizon > 0):
            raise InputError(f"the horizon is {self.horizon!r}: give a number above 0, or a column")


def for_each_side(options: Mapping[str, Any]) -> tuple[Columns, Columns]:
    """How to read the before and the after. Of two values for one option, each side gets its own."""

    def own(option: str, value: Any, side: int) -> Any:
        if not _is_several(value):
            return value
        if len(value) > 2:
            raise InputError(
                f"{flag(option)} is given {len(value)} times: give it once, or once for each side"
            )
        return value[side] if value else None

    def columns(side: int) -> Columns:
        given = dict(options) | {name: own(name, options[name], side) for name in _SIDED if name in options}
        if isinstance(choose := given.get("choose"), Mapping):
            given["choose"] = {key: own("choose", value, side) for key, value in choose.items()}
        return Columns(**given)

    return columns(0), columns(-1)


def names_two_sides(options: Mapping[str, Any]) -> bool:
    """Whether the options find both runs in one file."""
    choose = options.get("choose")
    values = [
        *map(options.get, ("outcome", "sheet", "pick")),
        *(choose.values() if isinstance(choose, Mapping) else ()),
    ]
    return any(isinstance(value, list | tuple) and len(value) > 1 for value in values)


def _is_several(value: Any) -> bool:
    return isinstance(value, list | tuple)


def options_of(function: Callable[..., Any]) -> list[str]:
    return [name for name, one in signature(function).parameters.items() if one.kind is one.KEYWORD_ONLY]


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def is_finite(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except TypeError:
        return False
