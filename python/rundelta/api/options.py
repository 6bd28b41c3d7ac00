"""The keyword options, as editors and type checkers see them. docs/python.md and docs/tables.md explain each."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from rundelta.base.column_names import Label, Labels, Names

Sizes = float | str | Mapping[str, float | str] | None


class Design(TypedDict, total=False):
    """What both a table and a comparison of stored runs take."""

    success: Labels
    failures: Labels
    measures: Names
    axes: Names
    pair_by: str | Literal[False] | None
    cluster: str | None
    horizon: float | str | None


class ColumnOptions(Design, total=False):
    """How to read a table."""

    outcome: Names
    time: str | None
    censored: Label | None
    time_unit: str | None
    pass_mark: float | None
    pass_below: float | None
    count: str | None
    passed: str | None
    pass_rate: str | None
    pass_percent: str | None
    error: str | None
    errored: Labels
    run_column: str | None
    pick: Labels
    choose: Mapping[str, Any] | None
    sheet: Names
    delimiter: str | None
    header_row: int | None
    comment: str | None
    encoding: Names


class SettingOptions(Design, total=False):
    """How to compare."""

    events: Labels
    where: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
    bins: Names | Mapping[str, int | None]
    slice_by: Names
    budget: int | None
    method: Literal["fisher_bh", "mcnemar_bh", "logrank_bh"] | None
    q: float | None
    power: float | None
    threshold: float | None
    scope: Literal["all", "conditions"] | None
    margin: Sizes
    tolerate: Sizes
    errors: Literal["drop", "fail"] | None
    by: str | None
    depth: Literal[2, 3] | None
    permutations: int | None
    seed: int | None
    max_group_mde: float | None


class TableOptions(ColumnOptions, SettingOptions, total=False):
    """How to read two tables, and how to compare them."""


FailOn = Literal["worse", "any", "higher", "lower"]
