"""The design of a comparison: its conditions, pairs and clusters, as the user names them or the runs show them."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from rundelta.base.column_names import SAME_TWICE, Names, called, listed, name_key, words
from rundelta.base.errors import InputError, listing
from rundelta.base.measure_names import parse_measures
from rundelta.store.axes import shared_axes
from rundelta.store.run import Source
from rundelta.store.schema import axis_label
from rundelta.summaries.bins import Bins, Ranges, bin_counts, sampled_axes, usual_count
from rundelta.summaries.filters import Filter, Where
from rundelta.summaries.inference import case_columns
from rundelta.summaries.keys import Keys, Pairing, is_seed, is_training_seed, paired_by, pairing_by, unpaired
from rundelta.summaries.near_misses import NearMisses, near_misses, with_twins
from rundelta.summaries.regrouping import (
    Combinations,
    Regrouped,
    column_names,
    conditions_alike,
    named_alike,
    states_its_columns,
)
from rundelta.summaries.unused import refuse_counts, shared_luck, unused_notes

__all__ = ["Design", "NearMisses", "arrange", "near_misses", "with_twins"]


@dataclass(frozen=True)
class Design:
    sources: tuple[Source, ...]
    notes: tuple[str, ...] = ()
    inferred: dict[str, Any] = field(default_factory=dict)  # as keywords that would repeat it
    order: dict[str, list[str]] = field(default_factory=dict)  # the ranges of each binned axis
    cluster: str | None = None  # a kept column
    one_seed: str | None = None  # such as "seed 42"
    unshared: str | None = None  # a column of cases of which the runs share none
    unused: tuple[str, ...] = ()  # the columns that were not taken for axes, where those are inferred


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

    The columns in `ignore` never become axes or keys unasked. Looking for axes to bin takes a scan, which
    `bins={}` spares.
    """
    runs, inferred = _Runs(named_alike(sources), ignore), dict[str, Any]()
    notes = [SAME_TWICE] if len(sources) == 2 and len({run.manifest.run_id for run in sources}) == 1 else []
    cluster = cluster or next(filter(None, (own.cluster for own in runs.owns)), None)
    cluster = cluster and runs.find(cluster, "--cluster")
    key = runs.find(pair_by, "--pair-by") if pair_by else runs.key
    seeds = [] if key or runs.are_paired else [name for name in runs.seeds() if name != cluster]
    counts = {runs.find(name, "--bin"): count for name, count in bin_counts(bins).items()}
    filters = Filter.all_of(where, runs.names, runs.find_for_filter)

    names = runs.axes(key) if axes is None else [runs.find(name, "--axis") for name in listed(axes)]
    seeds = [name for name in seeds if name not in (*(names or ()), *counts)]
    candidate = key or next(filter(is_seed, seeds), None)
    unshared, free = None, list[str]()
    if names is None:
        free = [name for name in runs.free() if name not in (key, cluster, *counts)]
        names, unshared = case_columns(_regroup(runs.sources, None, {}, filters)[0], free, candidate)
        inferred |= {"axes": names} if names else {}
    names = listed([*names, *counts])
    arranged, ranges = _regroup(runs.sources, names, counts, filters)
    if bins is None and (sampled := sampled_axes(arranged)):
        arranged, ranges = _regroup(runs.sources, names, dict.fromkeys(sampled), filters)
        inferred["bins"] = {name: len(ranges[name].labels) for name in sampled}
        notes.append(
            f"The runs share hardly any values of {' or '.join(sampled)}, so those are cut into ranges."
        )

    if unused := [name for name in free if name not in names]:
        refuse_counts(arranged[0], unused)
        notes += unused_notes(arranged[0], unused)

    pairing = Pairing()
    if candidate and (pair_by or not (pair_by is False or any(own.unpaired for own in runs.owns))):
        # A key that was given to the readers without axes has waited until now to be checked.
        required = bool(pair_by or (key and axes is None and not runs.have_axes))
        pairing = pairing_by(arranged, candidate, named=bool(key), required=required)
    if pairing.key:
        arranged = [paired_by(source, pairing.key) for source in arranged]
        inferred |= {} if key else {"pair_by": pairing.key}
    elif runs.are_paired and (key or pair_by is False):
        arranged = [unpaired(source, place) for place, source in enumerate(arranged)]
    if not cluster and not pairing.key:
        trained = (name for name in seeds if is_training_seed(name) and Keys.of(arranged, name).recur)
        cluster = next(trained, pairing.cluster) or shared_luck(arranged[0], free, names)
        inferred |= {"cluster": cluster} if cluster else {}
    if cluster:  # it may be an axis, which only a regrouped run gives as a kept column
        arranged = [run if cluster in run.kept else Regrouped.of(run, {}, {}) for run in arranged]

    said = [f"Inferred from the columns: {_as_options(inferred)}"] if inferred else []
    order = {name: found.labels for name, found in ranges.items()}
    return Design(
        tuple(arranged),
        (*said, *notes, *pairing.notes),
        inferred,
        order,
        cluster,
        pairing.one_seed,
        unshared,
        tuple(unused),
    )


class _Runs:
    """What the runs say of themselves. Their kept columns are listed only if needed, as that may take a scan."""

    def __init__(self, sources: Sequence[Source], ignore: Collection[str]) -> None:
        self.sources, self.owns = list(sources), [source.manifest.own for source in sources]
        outcomes = ["outcome", *filter(None, (own.outcome for own in self.owns))]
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
        alike = called(name, self.names())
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
        return [name for name in given if name != key or key == self.key] if self.have_axes else None

    def seeds(self) -> list[str]:
        """The columns named like a seed, the plainest first. Other tools' runs have their seeds in the format."""
        if not all(map(states_its_columns, self.sources)):
            return []
        return sorted(
            (name for name in self.free() if is_seed(name) or is_training_seed(name)),
            key=lambda name: ("batch" in words(name), len(name)),
        )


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
    tables = [_filtered(source, Combinations.of(source, names), filters) for source in sources]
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


def _filtered(source: Source, groups: Combinations, filters: list[Filter]) -> Combinations:
    for one in filters:
        groups = groups.only(one.passes(groups.__getitem__))
        if groups.table.is_empty():
            raise InputError(
                f"no episode of {source.name!r} passes the filter on {listing(one.columns.values())}: widen --where"
            )
    return groups


def _ranges(tables: list[Combinations], name: str, count: int) -> Ranges:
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


def _as_typed(source: Source, table: Combinations, name: str) -> pl.Series:
    """An axis's values as its table spelled them."""
    spellings = (source.manifest.own.spellings or {}).get(name)
    if not spellings or (name not in table.axes and not table[name].dtype.is_float()):
        return table[name]
    cells = table[name].cast(pl.String).str.strip_suffix(".0")
    return cells.replace({axis_label(float(spelled)): spelled for spelled in spellings})


def _as_options(inferred: Mapping[str, Any]) -> str:
    typed = [part for name in inferred.get("axes", []) for part in ("--axis", name)]
    typed += [
        part for name, count in inferred.get("bins", {}).items() for part in ("--bin", f"{name}={count}")
    ]
    typed += ["--pair-by", inferred["pair_by"]] if "pair_by" in inferred else []
    typed += ["--cluster", inferred["cluster"]] if "cluster" in inferred else []
    return shlex.join(typed)
