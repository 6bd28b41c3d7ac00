"""A run seen under other axes, another pairing key or a filter, without writing it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from rundelta.base.arrays import coded
from rundelta.base.axis_values import Axis, config_texts
from rundelta.base.column_names import name_key
from rundelta.stats.arrays.distinct import distinct
from rundelta.store.axes import axis_columns
from rundelta.store.engine import cursor, query, register
from rundelta.store.hashes import hashed_conditions
from rundelta.store.manifest import AxisType, Manifest
from rundelta.store.run import Source

# For conditions that were merged, whose replicates would otherwise share numbers.
_OLD_PLACE = "(hash(episodes.config_hash, episodes.replicate_index) >> 1)::BIGINT"


def column_names(source: Source) -> list[str]:
    """What a run can be grouped or filtered by: its axes, its pairing key and its kept columns."""
    key = source.manifest.own.pair_by
    return list(dict.fromkeys([*source.manifest.axis_types, *([key] if key else []), *source.kept]))


def states_its_columns(source: Source) -> bool:
    """Other runs' columns take a scan to find."""
    return source.manifest.own.kept is not None or source.manifest.backend.startswith("import")


def column_type(source: Source, name: str) -> str:
    if kind := source.manifest.axis_types.get(name):
        return "DOUBLE" if kind == "continuous" else "VARCHAR"
    return source.kept.get(name, "BIGINT")


def with_columns(source: Source, connection: DuckDBPyConnection, names: Sequence[str]) -> str:
    """As `source.relation(connection, names)`, where a name may also be an axis or the pairing key."""
    axes, key, found = source.manifest.axis_types, source.manifest.own.pair_by, ""
    for place, name in enumerate(names):
        if name in axes:
            found += axis_columns({name: axes[name]}, {name: f"kept_{place}"})
        elif name == key and name not in source.kept:
            found += f"replicate_index AS kept_{place}, "
    relation = source.relation(connection, names)
    return f"(SELECT * REPLACE ({found.removesuffix(', ')}) FROM {relation})" if found else relation


def count_values(source: Source, values: Sequence[str], names: Sequence[str] = ()) -> pl.DataFrame:
    """How many `episodes` have each combination of `values`, which are SQL over `names` as `kept_0`..."""
    with cursor() as connection:
        text = query(
            "design/values",
            values="".join(f"{value}, " for value in values),
            weight="weight" if getattr(source, "weighted", False) else 1,
            episodes=with_columns(source, connection, names),
        )
        return connection.sql(text).pl().filter(pl.col("episodes") > 0)


def key_of(value: str, kind: str) -> str:
    """SQL for a pairing key as the readers make it: a whole number as it is, anything else hashed."""
    text = rf"regexp_replace(trim({value}::VARCHAR), '^(-?\d+)\.0$', '\1')"
    whole = f"try_cast({text} AS BIGINT)"
    is_plain = f"{value} >= 0" if kind == "BIGINT" else f"{whole} >= 0 AND {whole}::VARCHAR = {text}"
    plain = value if kind == "BIGINT" else whole
    return f"CASE WHEN {is_plain} THEN {plain} ELSE (md5_number_lower({text}) >> 1)::BIGINT END"


def conditions_alike(
    frames: Sequence[pl.DataFrame], sizes: Sequence[int]
) -> list[tuple[pl.DataFrame, dict[str, AxisType]]]:
    """For each run's frame of axes: every row's `config_hash` and `config`, and the types of the axes."""
    spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    axes = {
        name: _spelled(pl.concat(frame[name].cast(pl.String).alias("") for frame in frames), spans)
        for name in sorted(frames[0].columns)
    }
    # The runs have most conditions in common, so each is spelled and hashed once.
    places, condition = distinct(*(codes for _, codes in axes.values()), np.zeros(sum(sizes), np.int8))
    values = {name: texts[place] for (name, (texts, _)), place in zip(axes.items(), places, strict=False)}
    conditions = hashed_conditions(config_texts(values) if values else pl.Series(["{}"]))
    is_number = {
        name: texts.str.contains("^[-0-9]").to_numpy()[codes] for name, (texts, codes) in axes.items()
    }
    return [
        (
            conditions[condition[span]],
            {
                name: "continuous" if numbers[span].all() else "categorical"
                for name, numbers in is_number.items()
            },
        )
        for span in spans
    ]


def _spelled(cells: pl.Series, runs: Sequence[slice]) -> tuple[pl.Series, NDArray[np.int32]]:
    """The JSON of each distinct cell of one axis, and each row's place among those."""
    values, codes = coded(cells)
    texts, axis = _as_text(values), Axis(set())
    spelled = axis.spell(texts.to_list())
    if axis.odd:
        for run in [*runs] * 2:  # an id in one run is an id in all, and may show up others
            Axis(axis.ids).spell_whole(texts[np.unique(codes[run])].to_list())
        axis.forget_misread()
        spelled = axis.spell(texts.to_list())
    return pl.Series(spelled, dtype=pl.String), codes


def _as_text(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().str.normalize("NFC").replace("", None)


@dataclass(frozen=True)
class Combinations:
    """The combinations of values that one run has in some columns."""

    names: list[str]  # those that are no axis, whose values the table has as kept_0, kept_1...
    axes: list[str]  # and as axis_0, axis_1..., which follow from its `old_hash`
    table: pl.DataFrame

    @classmethod
    def of(cls, source: Source, names: Sequence[str]) -> Self:
        kinds = source.manifest.axis_types
        axes, others = (
            [name for name in names if name in kinds],
            [name for name in names if name not in kinds],
        )
        values = ["config_hash AS old_hash", "config AS old_config"] if axes else []
        table = count_values(source, [*values, *(f"kept_{place}" for place in range(len(others)))], others)
        if axes:
            spelled = {name: f"axis_{place}" for place, name in enumerate(axes)}
            with cursor() as connection:
                columns = axis_columns({name: kinds[name] for name in axes}, spelled)
                configs = register(connection, table.select(config="old_config"))
                table = table.hstack(connection.sql(f"SELECT {columns} FROM {configs}").pl())
        return cls(others, axes, table)

    def __getitem__(self, name: str) -> pl.Series:
        if name in self.axes:
            return self.table[f"axis_{self.axes.index(name)}"]
        return self.table[f"kept_{self.names.index(name)}"]

    def only(self, keep: pl.Series) -> Self:
        return replace(self, table=self.table.filter(keep))

    def called(self, conditions: pl.DataFrame) -> Self:
        """With the `config_hash` and `config` of each combination."""
        return replace(self, table=self.table.hstack(conditions))


@dataclass(frozen=True, eq=False)
class Regrouped:
    """A run whose conditions, keys or episodes are not those of its `origin`."""

    origin: Source
    manifest: Manifest
    groups: Combinations | None = None  # the episodes that are kept, and their conditions if those are new
    key: str | None = None  # a new pairing key
    merges: bool = field(default=False, kw_only=True)  # whether several old conditions may become one
    old_names: Mapping[str, str] = field(
        default_factory=dict, kw_only=True
    )  # of the columns that are renamed

    @classmethod
    def of(cls, source: Source, own: Mapping[str, Any], manifest: Mapping[str, Any], **changes: Any) -> Self:
        """The same origin, with these changes to its own settings, its manifest and the fields here."""
        old = source.manifest
        environment = old.environment.model_copy(update={"rundelta": old.own.model_copy(update=own)})
        new = old.model_copy(update={**manifest, "environment": environment})
        if isinstance(source, cls) and "groups" not in changes:
            return replace(source, manifest=new, **changes)
        return cls(source, new, **changes)

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def weighted(self) -> bool:
        return getattr(self.origin, "weighted", False)

    @cached_property
    def kept(self) -> Any:
        return _Types(self.origin, self.old_names)

    def relation(self, connection: DuckDBPyConnection, kept: Sequence[str] = ()) -> str:
        groups = self.groups
        names = [*kept, *(groups.names if groups else []), *([self.key] if self.key else [])]
        names = [self.old_names.get(name, name) for name in names]
        index = _OLD_PLACE if self.merges else "episodes.replicate_index"
        if self.key:
            index = key_of(f"episodes.kept_{len(names) - 1}", column_type(self.origin, names[-1]))
        join = ""
        if groups:
            same = ["episodes.config_hash = groups.old_hash"] if groups.axes else []
            same += [
                f"episodes.kept_{len(kept) + place} IS NOT DISTINCT FROM groups.kept_{place}"
                for place in range(len(groups.names))
            ]
            join = f"JOIN {register(connection, groups.table)} AS groups ON {' AND '.join(same) or 'true'}"
        hidden = ", ".join(f"kept_{place}" for place in range(len(kept), len(names)))
        text = query(
            "design/regrouped",
            hidden=f"EXCLUDE ({hidden})" if hidden else "",
            conditions="groups" if groups and "config" in groups.table else "episodes",
            index=index,
            seed=index if self.key else "episodes.seed",
            episodes=with_columns(self.origin, connection, names),
            join=join,
        )
        return f"({text})"


def named_alike(sources: Sequence[Source]) -> list[Source]:
    """The runs, with `Task` in one called `task` if the first has that."""
    if not all(map(states_its_columns, sources)):
        return list(sources)
    spelled, runs = {name_key(name): name for name in column_names(sources[0])}, list[Source]()
    for source in sources:
        own = set(column_names(source))
        old_names = {new: old for old in source.kept if (new := spelled.get(name_key(old), old)) not in own}
        runs.append(Regrouped(source, source.manifest, old_names=old_names) if old_names else source)
    return runs


class _Types(Mapping[str, str]):
    """The type of each of a run's columns, found when it is asked for."""

    def __init__(self, source: Source, old_names: Mapping[str, str]) -> None:
        new_names = {old: new for new, old in old_names.items()}
        self._source, self._names = source, {new_names.get(old, old): old for old in column_names(source)}

    def __iter__(self) -> Any:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> str:
        return column_type(self._source, self._names[name])
