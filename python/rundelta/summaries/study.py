"""What a comparison starts from: the counts, and the facts about the runs that they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from rundelta.base.array_types import Floats
from rundelta.base.errors import InputError
from rundelta.base.measure_names import MeasureName
from rundelta.base.text import counted
from rundelta.store.manifest import AxisType
from rundelta.store.run import Source
from rundelta.summaries.counts import Counts
from rundelta.summaries.events import Choice
from rundelta.summaries.sides import origin
from rundelta.summaries.summary import Summary


class Cut(NamedTuple):
    """How many episodes ran past the horizon."""

    a: int = 0
    b: int = 0
    one_sided: bool = False  # the horizon is one run's own, so its time-outs have no match in the other

    @property
    def total(self) -> int:
        return self.a + self.b


@dataclass(frozen=True)
class Study:
    counts: Counts  # over every condition of either run, with errored episodes left out
    choice: Choice
    axis_types: dict[str, AxisType]
    summaries: tuple[Summary, ...] = ()  # before and after; none when the caller gave counts
    horizon: float | None = None  # None when the runs have no limit
    horizons: pl.DataFrame | None = None  # how long both runs watched each condition: config_hash, horizon
    cut: Cut = Cut()  # noqa: RUF009
    keys: pl.DataFrame | None = None  # the `pair_by` keys, in the order of the bits that stand for them
    notes: tuple[str, ...] = ()  # on how the runs were read, and what was inferred
    union: Counts | None = None  # of `choice.union`
    measures: tuple[MeasureName, ...] = ()
    cluster: str | None = None  # the kept column whose episodes share their luck, or `sides.RUN`
    one_seed: str | None = None  # such as "seed 42", if that served every condition
    unshared: str | None = None  # a column of cases of which the runs share none, where that pooled them
    unused: tuple[str, ...] = ()  # the columns that an inferred design left out
    order: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the ranges of each binned axis
    tags: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # by `slice_by` column: config_hash, value

    def members(self, side: int) -> list[Source]:
        """The runs of one side, as they were read."""
        return [
            origin(member.run) for summary in self.summaries[side : side + 1] for member in summary.members
        ]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.choice.labels

    @property
    def has_outcomes(self) -> bool:
        return all(run.manifest.own.has_outcomes for run in self.runs)

    @property
    def runs(self) -> tuple[Source, ...]:
        return tuple(summary.run for summary in self.summaries)

    @property
    def names(self) -> tuple[str, str]:
        return (self.runs[0].name, self.runs[1].name) if self.runs else ("before", "after")

    @property
    def same_salt(self) -> bool:
        return len({run.manifest.run_salt for run in self.runs}) == 1

    @property
    def has_times(self) -> bool:
        return bool(self.runs) and all(run.manifest.own.has_times for run in self.runs)

    @property
    def censored(self) -> bool:
        return any(run.manifest.own.censored for run in self.runs)

    @property
    def truncated(self) -> int:
        return self.cut.total

    @property
    def cut_at(self) -> pl.DataFrame | None:
        return self.horizons if self.truncated else None

    def horizons_of(self, counts: Counts) -> Floats:
        assert self.horizons is not None, "counts have no times"
        wanted = self.horizons["config_hash"].is_in(counts.conditions["config_hash"].implode())
        return self.horizons["horizon"].filter(wanted).to_numpy()

    @property
    def pair_by(self) -> str | None:
        return self.runs[0].manifest.own.pair_by if self.same_salt else None


def require_timed(runs: Sequence[Source], purpose: str) -> None:
    if not runs or not all(run.manifest.own.has_times for run in runs):
        raise InputError(f"{purpose} needs times, and these runs have none: name their column with --time")
    for run in runs:
        if untimed := run.manifest.own.untimed:
            raise InputError(
                f"{purpose} needs times, and {run.name!r} lacks one for {counted(untimed, 'episode')}: "
                "fill them in, or name their outcomes with --errored"
            )
