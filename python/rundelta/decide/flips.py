"""The cases that changed outcome, and the episodes behind any part of a result."""

from collections.abc import Sequence
from functools import cached_property, partial

import polars as pl

from rundelta.base.array_types import Bools, Ints
from rundelta.base.column_names import name_key
from rundelta.base.errors import InputError, listing
from rundelta.decide.analysis import Analysis
from rundelta.measures.rate import McNemar, Rate
from rundelta.store.axes import column_names
from rundelta.store.schema import axis_label
from rundelta.summaries.episodes import kept_names, side_by_side
from rundelta.summaries.filters import Filter, Where
from rundelta.summaries.summary import ends_in, is_weighted

BROKE, FIXED = "broke", "fixed"


class Cases:
    """Pairs, or conditions with one episode a run, judged by the success or else by any failure."""

    def __init__(self, analysis: Analysis, measure: Rate, row: int) -> None:
        self.analysis, self.event, counts = analysis, measure.events[row], measure.counts
        if isinstance(measure, McNemar):
            self.are_cases, fell, rose = measure.pairs.n > 0, measure.pairs.n10[row], measure.pairs.n01[row]
        else:
            self.are_cases: Bools = (counts.a.rows == 1) & (counts.b.rows == 1)
            change = (counts.b.events[row] - counts.a.events[row]) * self.are_cases
            fell, rose = (change < 0) * 1, (change > 0) * 1
        self.counts: dict[str, Ints] = dict(
            zip((BROKE, FIXED), (fell, rose)[:: -self.event.harm], strict=True)
        )
        self.paired = measure.paired

    @classmethod
    def of(cls, analysis: Analysis) -> "Cases | None":
        study = analysis.study
        if not study.runs or study.truncated or any(map(is_weighted, study.runs)):
            return None
        judged = [
            ((event.harm, -len(event.labels) * event.harm), measure, row)
            for measure in analysis.measures
            for row, event in enumerate(measure.events)
            if isinstance(measure, Rate) and event.labels and event.kind
        ]
        found = cls(analysis, *min(judged, key=lambda one: one[0])[1:]) if judged else None
        return found if found and found.are_cases.mean() > 0.5 else None

    def names(self, change: str, most: int) -> list[str]:
        """A few of them, from the conditions that have most."""
        counts, conditions = self.counts[change], self.analysis.compared_conditions
        first = conditions.with_columns(delta=-counts).filter(counts > 0)
        first = first.sort(["delta", *self.analysis.axes.values(), "config_hash"]).head(most)
        found = side_by_side(self.analysis.study, first["config_hash"], [], self._is(change), most)
        told = [first[name].gather(found["condition"]) for name in self._naming]
        if self.paired and not (self._naming and self.analysis.counts.a.rows.max() == 1):
            key = found["key"]
            is_name = key.dtype == pl.String and key.n_unique() == len(key) and not self._keys_recur
            told = (
                [key]
                if is_name
                else [*told, f"{self.analysis.study.pair_by or 'replicate'} " + key.cast(pl.String)]
            )
        return sorted(" · ".join(map(axis_label, values)) for values in zip(*told, strict=True))

    @property
    def _keys_recur(self) -> bool:
        keys = self.analysis.study.keys
        return keys is None or keys.height < self.analysis.counts.a.rows.sum()

    @cached_property
    def _naming(self) -> list[str]:
        """The columns that tell conditions apart: one, where that is enough."""
        conditions = self.analysis.compared_conditions
        sizes = {name: conditions[name].n_unique() for name in self.analysis.axes.values()}
        alone = [name for name, size in sizes.items() if size == conditions.height > 1]
        return alone[:1] or [name for name, size in sizes.items() if size > 1]

    def _is(self, change: str) -> str:
        """SQL over both sides' columns."""
        fails = self.analysis.grid.errors_fail

        def good(end: str) -> str:
            has = ends_in(self.event.labels).replace("outcome", f"outcome_{end}", 1)
            return f"coalesce({'NOT ' * (self.event.harm > 0)}{has}, {f'NOT present_{end}' if fails else 'NULL'})"

        was, now = ("a", "b") if change == BROKE else ("b", "a")
        return f"({good(was)} AND NOT {good(now)})"

    def table(self) -> pl.DataFrame:
        changed = (self.counts[BROKE] + self.counts[FIXED]) > 0
        conditions = self.analysis.compared_conditions.filter(changed)
        return _table(self.analysis, conditions, {change: self._is(change) for change in (BROKE, FIXED)})


def flips(analysis: Analysis, where: Where = None) -> pl.DataFrame:
    """A row per case that broke or was fixed."""
    if (cases := analysis.derived(Cases.of)) is None:
        raise InputError(
            "cases can flip only in paired runs, or with one episode a condition, and with a success or a failure "
            "declared: see the episodes with episodes(), or rundelta flips --all"
        )
    table = cases.table()
    return _filtered(analysis, table, _filters(analysis, where))


def episodes(analysis: Analysis, where: Where = None) -> pl.DataFrame:
    """A row per pair, or per place in a condition, of which either episode passes the filter."""
    if not analysis.study.runs or any(map(is_weighted, analysis.study.runs)):
        raise InputError("a table of counts has no episodes to show: compare tables with a row for each")
    filters, conditions = _filters(analysis, where), analysis.all_conditions
    for one in filters:
        if analysis.axes.keys() >= set(one.columns.values()):
            conditions = conditions.filter(one.passes(lambda axis: conditions[analysis.axes[axis]]))  # noqa: B023
    return _filtered(analysis, _table(analysis, conditions, {}), filters)


def _own_columns(analysis: Analysis) -> dict[str, str]:
    """The stem of the two columns that hold each of an episode's own values."""
    kept = kept_names(analysis.study)
    stems = {"outcome": "outcome", **({} if "error" in kept else {"error": "error"})}
    return stems | {name: f"kept_{at}" for at, name in enumerate(kept)}


def _key_name(analysis: Analysis) -> str:
    name = analysis.study.pair_by or "replicate"
    return column_names([name], [*analysis.axes.values(), "change"])[name]


def _table(analysis: Analysis, conditions: pl.DataFrame, changes: dict[str, str]) -> pl.DataFrame:
    """The episodes of these conditions, or only those with one of the `changes`."""
    conditions, kept = conditions.sort([*analysis.axes.values(), "config_hash"]), kept_names(analysis.study)
    parts = [
        side_by_side(analysis.study, conditions["config_hash"], kept, test).with_columns(
            change=pl.lit(change)
        )
        for change, test in (changes or {"": "true"}).items()
    ]
    found = pl.concat(parts).sort("change", "condition", "key", maintain_order=True)
    columns = [conditions[name].gather(found["condition"]) for name in analysis.axes.values()]
    if analysis.grid.paired or not changes:
        columns.append(found["key"].alias(_key_name(analysis)))
    columns += [found["change"]] * bool(changes)
    for name, stem in _own_columns(analysis).items():
        if name != "error" or found[f"{stem}_a"].count() or found[f"{stem}_b"].count():
            columns += [found[f"{stem}_{end}"].alias(f"{name}_{end}") for end in "ab"]
    taken: set[str] = set()
    for at, column in enumerate(columns):  # an axis may be called `change`, or `cost_a`
        while column.name in taken:
            column = columns[at] = column.alias(f"{column.name}_")
        taken.add(column.name)
    return pl.DataFrame(columns)


def _filters(analysis: Analysis, where: Where) -> list[Filter]:
    own = _own_columns(analysis)
    known = [
        *analysis.axes,
        _key_name(analysis),
        *own,
        *(f"{name}_{end}" for name in own for end in "ab"),
        "change",
    ]

    def find(name: str) -> str:
        for column in sorted(known, key=lambda column: column != name):
            if name_key(column) == name_key(name):
                return column
        raise InputError(f"the episodes have no column {name!r}: use one of {listing(known, 20)}")

    return Filter.all_of(where, lambda: known, find)


def _filtered(analysis: Analysis, table: pl.DataFrame, filters: Sequence[Filter]) -> pl.DataFrame:
    def of(end: str, name: str) -> pl.Series:
        shared = analysis.axes.get(name, name)
        if shared in table.columns:
            return table[shared]
        return table.get_column(f"{name}_{end}", default=pl.Series([None] * table.height, dtype=pl.String))

    for one in filters:
        table = table.filter(one.passes(partial(of, "a")) | one.passes(partial(of, "b")))
    return table
