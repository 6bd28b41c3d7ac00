"""The design of a comparison: its conditions, pairs and clusters, as the user names them or the runs show them."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

import polars as pl

from rundelta.base.canonical import digest
from rundelta.base.column_names import REPEATED_KEY, Names, listed, name_key, salt, words
from rundelta.base.errors import InputError, listing
from rundelta.base.measure_names import parse_measures
from rundelta.store.axes import shared_axes
from rundelta.store.engine import cursor
from rundelta.store.run import Source
from rundelta.store.schema import axis_label, condition_label
from rundelta.summaries.bins import Bins, Ranges, bin_counts, usual_count
from rundelta.summaries.filters import Filter, Where
from rundelta.summaries.inference import case_columns, names_things
from rundelta.summaries.near_misses import NearMisses, near_misses, with_twins
from rundelta.summaries.regrouping import (
    Groups,
    Regrouped,
    column_names,
    column_type,
    conditions_alike,
    count_values,
    key_of,
)

__all__ = ["Design", "NearMisses", "arrange", "near_misses", "with_twins"]

_SEED = re.compile(r"(.+ )?seed( id)?")
_TRAINING_SEED = re.compile(r"(.+ )?(train|training|model|init|run|policy|agent|checkpoint) ?seed( id)?")
_SAMPLED = 20  # values of an axis, beyond which it may have been drawn at random
_GLANCE = 2_048  # episodes


@dataclass(frozen=True)
class Design:
    sources: tuple[Source, ...]
    notes: tuple[str, ...] = ()
    inferred: dict[str, Any] = field(default_factory=dict)  # as keywords that would repeat it
    order: dict[str, list[str]] = field(default_factory=dict)  # the ranges of each binned axis
    cluster: str | None = None  # a kept column
    one_seed: str | None = None  # such as "seed 42"


def arrange(
    sources: Sequence[Source],
    *,
    axes: Names = None,
    pair_by: str | Literal[False] | None = None,
    where: Where = None,
    bins: Bins = None,
    cluster: str | None = None,
    ignore: Collection[str] = (),
) -> Design:
    """The runs under one design. What is left as None is as the runs have it, or else is inferred.

    The columns in `ignore` never become axes or keys unasked.
    """
    runs, inferred, notes = _Runs(sources, ignore), dict[str, Any](), list[str]()
    cluster = cluster or next(filter(None, (own.cluster for own in runs.owns)), None)
    cluster = cluster and runs.find(cluster, "--cluster")
    key = runs.find(pair_by, "--pair-by") if pair_by else None if pair_by is False else runs.key
    unpaired = pair_by is False or (not key and any(own.unpaired for own in runs.owns))
    seeds = [] if key or runs.are_paired else [name for name in runs.seeds() if name != cluster]
    counts = {runs.find(name, "--bin"): count for name, count in bin_counts(bins).items()}
    filters = Filter.all_of(where, runs.names, runs.find_for_filter)

    named = runs.axes(key) if axes is None else [runs.find(name, "--axis") for name in listed(axes)]
    seed = (
        None
        if unpaired
        else next((name for name in seeds if not _is_training(name) and name not in (named or [])), None)
    )
    if named is None:
        free = [name for name in runs.free() if name not in (key, cluster, *counts)]
        named = case_columns(_regroup(runs.sources, None, {}, filters)[0], free, key or seed)
        inferred |= {"axes": named} if named else {}
    if key in named or cluster in named:
        role = "--pair-by" if key in named else "--cluster"
        raise InputError(f"{key if key in named else cluster!r} is both an axis and {role}: leave one out")

    arranged, ranges = _regroup(runs.sources, listed([*named, *counts]), counts, filters)
    if bins is None and (sampled := _sampled_axes(arranged)):
        arranged, ranges = _regroup(runs.sources, named, dict.fromkeys(sampled), filters)
        inferred["bins"] = {name: len(ranges[name].labels) for name in sampled}
        notes.append(
            f"The runs share hardly any values of {' or '.join(sampled)}, so those are cut into ranges."
        )

    one_seed, candidate = None, key or seed
    is_settled = key == runs.key and runs.are_paired and runs.have_axes
    if candidate and not (is_settled and not any(getattr(source, "merges", False) for source in arranged)):
        found = _Keys.of(arranged, candidate)
        if pair_by or (is_settled is False and key and not runs.have_axes):
            found.require_usable()
        one_seed = found.only_value if _is_seed(candidate) else None
        if found.are_usable and (key or found.match):
            inferred |= {} if key else {"pair_by": candidate}
            key = candidate
        else:
            key, unpaired = None, True
            if not one_seed:
                notes.append(f"Episodes are not paired by {candidate}: {found.why_not}.")
            if found.recur and not found.has_blanks and not cluster:
                cluster = inferred["cluster"] = candidate
    elif key and _is_seed(key) and all(_first_keys(source) == 1 for source in arranged):
        one_seed = _Keys.of(arranged, key).only_value
    if not key and (not cluster or "cluster" in inferred):
        for name in [name for name in seeds if _is_training(name) and name not in named][:1]:
            if (found := _Keys.of(arranged, name)).recur and not found.has_blanks:
                cluster = inferred["cluster"] = name

    arranged = [
        _keyed(source, place, key, unpaired and runs.are_paired) for place, source in enumerate(arranged)
    ]
    if inferred:
        notes.insert(0, f"Inferred from the columns: {_as_options(inferred)}")
    order = {name: found.labels for name, found in ranges.items()}
    return Design(tuple(arranged), tuple(notes), inferred, order, cluster, one_seed)


class _Runs:
    """What the runs say of themselves. Their kept columns are listed only if needed, as that may take a scan."""

    def __init__(self, sources: Sequence[Source], ignore: Collection[str]) -> None:
        self.sources, self.owns = list(sources), [source.manifest.own for source in sources]
        outcomes = ["outcome", *filter(None, (getattr(own, "outcome", None) for own in self.owns))]
        measured = [measure.column for own in self.owns for measure in parse_measures(own.measures)]
        self._outcomes = set(map(name_key, outcomes + measured))
        self._ignored = self._outcomes | set(map(name_key, ignore))
        self.are_paired = len({source.manifest.run_salt for source in sources}) == 1
        self.have_axes = any(source.manifest.axis_types or source.manifest.own.pooled for source in sources)

    def names(self) -> list[str]:
        """The columns that every run has."""
        first, *others = map(column_names, self.sources)
        return sorted(set(first).intersection(*others))

    def free(self) -> list[str]:
        return [name for name in self.names() if name_key(name) not in self._ignored]

    def _all_have(self, name: str) -> bool:
        return all(
            name in source.manifest.axis_types or name == source.manifest.own.pair_by or name in source.kept
            for source in self.sources
        )

    def find(self, name: object, option: str) -> str:
        if not isinstance(name, str):
            raise InputError(f"{name!r:.80} is not a column's name: give {option} one name, as text")
        if self._all_have(name) and all(name in source.manifest.axis_types for source in self.sources):
            return name
        if name_key(name) in self._outcomes:
            raise InputError(
                f"{name!r} is a result of the episodes, so {option} would hide a change in it: "
                "name a column that describes the cases"
            )
        if self._all_have(name) or all(name_key(own.pair_by or "") == name_key(name) for own in self.owns):
            return name if self._all_have(name) else self.owns[0].pair_by or name
        alike = [own for own in self.names() if name_key(own) == name_key(name)]
        if len(alike) != 1:
            lacking = next(source.name for source in self.sources if name not in column_names(source))
            raise InputError(
                f"{lacking!r} has no column {name!r}: give {option} one of {listing(self.free(), 20)}"
            )
        return alike[0]

    def find_for_filter(self, name: str) -> str:
        return self.find(name, "--where")

    @property
    def key(self) -> str | None:
        """The key that some run was given, if the others have it too."""
        keys = [own.pair_by for own in self.owns if own.pair_by]
        return (
            keys[0]
            if keys and (self.are_paired or (len(set(keys)) == 1 and self._all_have(keys[0])))
            else None
        )

    def axes(self, key: str | None) -> list[str] | None:
        """The axes that some run was given, or None if none was."""
        given = shared_axes(source.manifest.axis_types for source in self.sources)
        return [name for name in given if name != key] if self.have_axes else None

    def seeds(self) -> list[str]:
        """The columns named like a seed, the plainest first. Other tools' runs have their seeds in the format."""
        if not all(
            own.kept is not None or one.manifest.backend.startswith("import")
            for one, own in zip(self.sources, self.owns, strict=True)
        ):
            return []
        return sorted(filter(_is_seed, self.free()), key=lambda name: ("batch" in words(name), len(name)))


def _is_seed(name: str) -> bool:
    return bool(_SEED.fullmatch(words(name))) or _is_training(name)


def _is_training(name: str) -> bool:
    return bool(_TRAINING_SEED.fullmatch(words(name)))


def _regroup(
    sources: list[Source], axes: list[str] | None, counts: Mapping[str, int | None], filters: list[Filter]
) -> tuple[list[Source], dict[str, Ranges]]:
    """The runs, filtered and in conditions by `axes` if there are any such, and the ranges of the binned ones."""
    olds = [source.manifest.axis_types for source in sources]
    if axes is not None and not counts:
        is_same = all(old.keys() == set(axes) for old in olds) and not _spelled_apart(sources)
        if is_same or not all(set(axes) <= set(column_names(source)) for source in sources):
            axes = None
    if axes is None and not filters:
        return sources, {}
    names = listed([*(axes or []), *(name for one in filters for name in one.columns.values())])
    tables = [_filtered(source, Groups.of(source, names), filters) for source in sources]
    if axes is None:
        return [
            Regrouped.of(source, {}, {}, groups=table) for source, table in zip(sources, tables, strict=True)
        ], {}

    usual = usual_count(min(int(table.table["episodes"].sum()) for table in tables), len(counts) or 1)
    ranges = {name: _ranges(tables, name, count or usual) for name, count in counts.items()}
    frames = [
        pl.DataFrame(
            {
                name: ranges[name].label(table[name]) if name in ranges else _as_typed(source, table, name)
                for name in axes
            }
        )
        for source, table in zip(sources, tables, strict=True)
    ]
    spelled = conditions_alike(frames, [len(table.table) for table in tables])
    arranged: list[Source] = []
    for source, table, (conditions, axis_types) in zip(sources, tables, spelled, strict=True):
        merges = not source.manifest.axis_types.keys() <= set(axes) - counts.keys()
        groups = table.called(conditions)
        arranged.append(
            Regrouped.of(source, {"ids": {}}, {"axis_types": axis_types}, groups=groups, merges=merges)
        )
    return arranged, ranges


def _filtered(source: Source, groups: Groups, filters: list[Filter]) -> Groups:
    for one in filters:
        groups = groups.only(one.passes(groups.__getitem__))
        if groups.table.is_empty():
            raise InputError(
                f"no episode of {source.name!r} passes the filter on {listing(one.columns.values())}: widen --where"
            )
    return groups


def _ranges(tables: list[Groups], name: str, count: int) -> Ranges:
    values = [table[name] for table in tables]
    numbers = pl.concat(column.cast(pl.Float64, strict=False) for column in values)
    if numbers.null_count() > sum(column.null_count() for column in values):
        raise InputError(f"{name!r} holds text, which has no ranges: name it with --axis, not --bin")
    return Ranges.cut(numbers, pl.concat(table.table["episodes"] for table in tables), count)


def _spelled_apart(sources: Sequence[Source]) -> bool:
    """Whether runs that were imported one by one may disagree on what is a number, as `1.10` may not be."""
    stored = all(
        source.manifest.backend.startswith("import") and hasattr(source, "root") for source in sources
    )
    ids = [source.manifest.own.ids for source in sources]
    return stored and any(own != ids[0] for own in ids)


def _as_typed(source: Source, table: Groups, name: str) -> pl.Series:
    """An axis's values as its table spelled them."""
    spellings = getattr(source.manifest.own, "spellings", {}).get(name)
    if not spellings or name not in table.axes:
        return table[name]
    cells = table[name].cast(pl.String).str.strip_suffix(".0")
    return cells.replace({axis_label(float(spelled)): spelled for spelled in spellings})


def _sampled_axes(sources: Sequence[Source]) -> list[str]:
    """The numeric axes to cut into ranges, where most episodes lie in conditions that only one run has."""
    kinds = shared_axes(source.manifest.axis_types for source in sources)
    axes = [name for name, kind in kinds.items() if kind == "continuous"]
    if (
        not axes
        or len(sources) < 2
        or any(source.manifest.axis_types.keys() != kinds.keys() for source in sources)
    ):
        return []
    first, *others = (_glance(source, "config_hash") for source in sources)
    if all(first == other for other in others):
        return []
    tables = [Groups.of(source, axes) for source in sources]
    shared = reduce(lambda a, b: a.join(b, "old_hash", "semi"), (table.table for table in tables))["old_hash"]
    if any(
        table.table.filter(pl.col("old_hash").is_in(shared.implode()))["episodes"].sum()
        > table.table["episodes"].sum() / 2
        for table in tables
    ):
        return []
    sampled = []
    for name in axes:
        values = [set(table[name].round(12).cast(pl.Float32).unique()) for table in tables]
        is_id = all(value % 1 == 0 for value in values[0]) and names_things(name)
        if min(map(len, values)) > _SAMPLED and not is_id:
            sampled.append(name)
    if sampled:
        twins = near_misses(
            *(table.table.select(config_hash="old_hash", config="old_config") for table in tables[:2])
        ).twins
        if len(twins) + len(shared) > min(len(table.table) for table in tables) / 2:
            return []
    return sampled


def _glance(source: Source, column: str) -> set[Any]:
    """The values that a run's first episodes have, which mostly settle a question without a scan."""
    with cursor() as connection:
        first = f"(SELECT {column} FROM {source.relation(connection)} LIMIT {_GLANCE})"
        return {value for (value,) in connection.sql(f"SELECT DISTINCT {column} FROM {first}").fetchall()}


def _first_keys(source: Source) -> int:
    return len(_glance(source, "replicate_index"))


@dataclass(frozen=True)
class _Keys:
    """How a column's values fall over the conditions of each run."""

    sources: Sequence[Source]
    name: str
    tables: list[pl.DataFrame]  # condition, key, episodes

    @classmethod
    def of(cls, sources: Sequence[Source], name: str) -> "_Keys":
        def count(source: Source) -> pl.DataFrame:
            key = key_of("kept_0", column_type(source, name))
            return count_values(source, ["hash(config_hash) AS condition", f"{key} AS key"], [name])

        return cls(sources, name, list(map(count, sources)))

    @property
    def has_blanks(self) -> bool:
        return any(table["key"].has_nulls() for table in self.tables)

    @property
    def repeat(self) -> bool:
        """Whether some condition has a value twice."""
        return any((table["episodes"] > 1).any() for table in self.tables)

    @property
    def are_usable(self) -> bool:
        return not (self.has_blanks or self.repeat)

    @property
    def recur(self) -> bool:
        """Whether every run has several values, which mostly serve several episodes."""
        return all(1 < table["key"].n_unique() <= int(table["episodes"].sum()) / 2 for table in self.tables)

    @property
    def match(self) -> bool:
        """Whether most episodes of the smallest run have partners, among the conditions that all have."""
        conditions = self._shared(["condition"])
        if conditions.is_empty():
            return len(self._shared(["key"])) > min(table["key"].n_unique() for table in self.tables) / 2
        comparable = min(len(table.join(conditions, "condition", "semi")) for table in self.tables)
        return len(self._shared(["condition", "key"])) > comparable / 2

    def _shared(self, on: list[str]) -> pl.DataFrame:
        return reduce(lambda a, b: a.join(b, on, "semi"), self.tables[1:], self.tables[0][on].unique())

    @property
    def why_not(self) -> str:
        if self.has_blanks:
            return "some have none"
        return "a condition has one several times" if self.repeat else "the runs have different ones"

    @property
    def only_value(self) -> str | None:
        """Such as "seed 42", if one value serves all of a run. Many runs with one each are a sample of seeds."""
        if self.has_blanks or any(table["key"].n_unique() != 1 for table in self.tables):
            return None
        found = (count_values(source, ["kept_0"], [self.name])["kept_0"][0] for source in self.sources)
        values = listed(map(axis_label, found))
        return f"{self.name} {' and '.join(values)}" if len(values) <= 2 else None

    def require_usable(self) -> None:
        for source, table in zip(self.sources, self.tables, strict=True):
            if table["key"].has_nulls():
                raise InputError(
                    f"some episodes of {source.name!r} have no {self.name!r}, so they cannot pair: leave out --pair-by"
                )
            if (table["episodes"] > 1).any():
                rows = count_values(source, ["config", "kept_0"], [self.name]).sort("config", "kept_0")
                config, value, _ = rows.sort("episodes", descending=True, maintain_order=True).row(0)
                raise InputError(
                    f"{source.name!r} has the {self.name!r} key {axis_label(value)} twice "
                    f"in {condition_label(config)}: {REPEATED_KEY}"
                )


def _keyed(source: Source, place: int, key: str | None, unpair: bool) -> Source:
    """Equal salts are what says that runs pair."""
    old = source.manifest
    if key and not _keeps_key(source, key):
        return Regrouped.of(source, {"pair_by": key}, {"run_salt": salt(key)}, key=key)
    if not key and (unpair or (old.own.pair_by and isinstance(source, Regrouped))):
        return Regrouped.of(source, {"pair_by": None}, {"run_salt": digest(f"{place} {old.run_id}")[:16]})
    return source


def _keeps_key(source: Source, key: str) -> bool:
    own = source.manifest.own.pair_by
    return own is not None and name_key(own) == name_key(key) and not getattr(source, "merges", False)


def _as_options(inferred: Mapping[str, Any]) -> str:
    typed = [part for name in inferred.get("axes", []) for part in ("--axis", name)]
    typed += [
        part for name, count in inferred.get("bins", {}).items() for part in ("--bin", f"{name}={count}")
    ]
    typed += ["--pair-by", inferred["pair_by"]] if "pair_by" in inferred else []
    typed += ["--cluster", inferred["cluster"]] if "cluster" in inferred else []
    return shlex.join(typed)
