"""One side of a comparison: a run, or a group of runs of one system."""

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.base.canonical import digest
from rundelta.store.axes import shared_axes
from rundelta.store.engine import query
from rundelta.store.manifest import Manifest
from rundelta.store.run import Source
from rundelta.summaries.regrouping import Regrouped
from rundelta.summaries.summary import EVENTS, Summary, Tally

RUN = "\0run"  # names the column that tells a group's runs apart, as no user's column can be named


def origin(run: Source) -> Source:
    """The run as it was read, before any regrouping."""
    return origin(run.origin) if isinstance(run, Regrouped) else run


@dataclass(frozen=True, eq=False)
class Runs:
    """Several runs as one source of episodes, which pairs with no other."""

    name: str
    members: Sequence[Source]

    @cached_property
    def manifest(self) -> Manifest:
        manifests = [run.manifest for run in self.members]
        own = manifests[0].own.model_copy(
            update={"pair_by": None, "untimed": sum(m.own.untimed for m in manifests)}
        )
        changes = {
            "environment": manifests[0].environment.model_copy(update={"rundelta": own}),
            "axis_types": shared_axes(manifest.axis_types for manifest in manifests),
            "run_salt": digest(f"{id(self)}")[:16],
        }
        return manifests[0].model_copy(update=changes)

    @cached_property
    def kept(self) -> Mapping[str, str]:
        return ChainMap(*(dict(run.kept) for run in self.members))

    def relation(self, connection: DuckDBPyConnection, kept: Sequence[str] = ()) -> str:
        selects = []
        for number, run in enumerate(self.members):
            columns = "".join(f", {number if name == RUN else ''} kept_{at}" for at, name in enumerate(kept))
            episodes = run.relation(connection, kept)
            selects.append(query("summaries/member", episodes=episodes, run=number, kept=columns))
        return f"({'UNION ALL '.join(selects)})"


class GroupSummary(Summary):
    """The sum of its runs' summaries."""

    def __init__(self, name: str, members: Sequence[Summary]) -> None:
        super().__init__(Runs(name, [member.run for member in members]))
        self._members = members

    @property
    def members(self) -> Sequence[Summary]:
        return self._members

    @cached_property
    def outcomes(self) -> Counter[str]:
        return sum((member.outcomes for member in self.members), Counter())

    def tally(self, labels: Sequence[str], paired: bool, keys: pl.DataFrame | None = None) -> Tally:
        tallies = (member.tally(labels, False).conditions for member in self.members)
        totals = (
            pl.concat(tallies, how="diagonal_relaxed")
            .group_by("config_hash")
            .agg(
                pl.first("config"),
                pl.min("first_case"),
                pl.max("horizon", "last_case"),
                pl.sum("rows", "n"),
                EVENTS.sum(),
            )
        )
        return Tally(totals.sort("config_hash"))
