"""Which column pairs the episodes of the runs, or else makes clusters of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import polars as pl

from rundelta.base.canonical import digest
from rundelta.base.column_names import REPEATED_KEY, listed, name_key, salt, words
from rundelta.base.errors import InputError
from rundelta.store.engine import cursor
from rundelta.store.run import Run, Source
from rundelta.store.schema import axis_label, condition_label
from rundelta.store.summaries import read_summary
from rundelta.summaries.regrouping import Regrouped, column_type, count_values, key_of

_SEED = re.compile(r"(.+ )?(random|rng|env)?seed( id)?")
_TRAINING_SEED = re.compile(r"(.+ )?(train|training|model|init|run|policy|agent|checkpoint) ?seed( id)?")


def is_seed(name: str) -> bool:
    """Whether a column is named like the seed of an episode."""
    return bool(_SEED.fullmatch(words(name))) and not is_training_seed(name)


def is_training_seed(name: str) -> bool:
    return bool(_TRAINING_SEED.fullmatch(words(name)))


class Pairing(NamedTuple):
    key: str | None = None
    cluster: str | None = None
    one_seed: str | None = None
    notes: tuple[str, ...] = ()


def pairing_by(sources: Sequence[Source], name: str, *, named: bool, required: bool) -> Pairing:
    """A column as the key if it can be one, or else as clusters. One that nobody `named` must match across runs."""
    is_known = all(_has_key(source, name) and source.manifest.axis_types for source in sources)
    if is_known and not (is_seed(name) and _may_have_one_key(sources[0])):
        return Pairing(name)  # the readers have seen that no key repeats
    found = Keys.of(sources, name)
    if required:
        found.require_usable()
    one_seed = found.only_value if is_seed(name) else None
    if found.are_usable and (named or found.match):
        return Pairing(name, one_seed=one_seed)
    notes = () if one_seed else (f"Episodes are not paired by {name}: {found.why_not}.",)
    return Pairing(None, name if found.recur else None, one_seed, notes)


def paired_by(source: Source, key: str) -> Source:
    """Equal salts are what says that runs pair."""
    if _has_key(source, key):
        return source
    return Regrouped.of(source, {"pair_by": key}, {"run_salt": salt(key)}, key=key)


def unpaired(source: Source, place: int) -> Source:
    own_salt = digest(f"{place} {source.manifest.run_id}")[:16]
    return Regrouped.of(source, {"pair_by": None}, {"run_salt": own_salt})


def _has_key(source: Source, key: str) -> bool:
    """Whether its episodes are numbered by this key, which those of merged conditions are not."""
    own = source.manifest.own.pair_by
    return own is not None and name_key(own) == name_key(key) and not getattr(source, "merges", False)


def _may_have_one_key(source: Source) -> bool:
    """Its summary or its first episodes mostly settle this without a scan."""
    if isinstance(source, Run) and (keys := read_summary(source, "keys")) is not None:
        return len(keys) == 1
    with cursor() as connection:
        first = f"(SELECT replicate_index FROM {source.relation(connection)} LIMIT 2048)"
        return len(connection.sql(f"SELECT DISTINCT * FROM {first} LIMIT 2").fetchall()) == 1


@dataclass(frozen=True)
class Keys:
    """How a column's values fall over the conditions of each run."""

    sources: Sequence[Source]
    name: str
    tables: list[pl.DataFrame]  # condition, key, episodes

    @classmethod
    def of(cls, sources: Sequence[Source], name: str) -> Self:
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
        return not self.has_blanks and all(
            1 < table["key"].n_unique() <= int(table["episodes"].sum()) / 2 for table in self.tables
        )

    @property
    def match(self) -> bool:
        """Whether most episodes of the smallest run have partners, among the conditions that all have."""
        if len({table.hash_rows().bitwise_xor() for table in self.tables}) == 1:  # all do, as is usual
            return True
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
