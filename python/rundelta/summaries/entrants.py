"""The runs of a ranking under one design, lined up on the conditions that all of them have."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.base.column_names import SOURCE_FILE
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.segments import group_sums
from rundelta.summaries.clusters import Totals, numbered, totals_of
from rundelta.summaries.comparing import Side, cluster_of, measures_of, summaries_of
from rundelta.summaries.counts import Arm
from rundelta.summaries.design import Design, arrange
from rundelta.summaries.early_logs import NOTE, by_ids
from rundelta.summaries.events import Choice, Event, choose
from rundelta.summaries.lining_up import line_up
from rundelta.summaries.numbers import LARGEST, Slots, read_batches
from rundelta.summaries.pairs import Blocks
from rundelta.summaries.regrouping import count_values
from rundelta.summaries.study import Study
from rundelta.summaries.summary import Summary

MOST_ENTRANTS = 1_000


class Matched(NamedTuple):
    """Runs that pair with each other, on the episodes that all of them have, in blocks as `Masks` has them."""

    study: Study  # of two of them
    members: Ints
    condition: Ints
    block: Ints
    bits: Blocks  # with an axis of members before that of blocks

    def counts(self, bits: np.ndarray, conditions: int) -> Ints:
        """Per condition, in place of the last axis."""
        ones = group_sums(self.condition, np.bitwise_count(bits).reshape(-1, len(self.block)), conditions)
        return ones.reshape(*bits.shape[:-1], conditions).astype(np.int64)

    @property
    def keys_recur(self) -> bool:
        """Whether some key serves several conditions. A derived seed is a condition's own."""
        if not self.study.pair_by:
            return False
        present, (blocks, place) = self.bits.present[0], np.unique(self.block, return_inverse=True)
        np.bitwise_or.at(used := np.zeros(len(blocks), np.uint64), place, present)
        return bool(np.bitwise_count(used).sum() < np.bitwise_count(present).sum())


class Columns(NamedTuple):
    """The measured columns, as (runs, slots) with NaN in an empty slot."""

    slots: Slots
    values: dict[str, Floats]
    cluster: Ints | None


@dataclass(frozen=True)
class Entrants:
    """Arrays have the shape (runs, conditions), or (events, runs, conditions)."""

    names: list[str]
    studies: list[Study]  # each run as the after side, against the first that it could pair with
    conditions: pl.DataFrame
    events: tuple[Event, ...]  # the outcomes that are ranked
    arms: Arm
    matched: list[Matched]
    errors_fail: bool
    left_out: pl.DataFrame  # `config`, and the runs `lacking` it
    unmatched: int  # the episodes of runs that all pair, whose keys some run lacks
    notes: tuple[str, ...]

    @property
    def study(self) -> Study:
        """For what is the same in all."""
        return self.studies[0]

    @property
    def summaries(self) -> list[Summary]:
        return [study.summaries[1] for study in self.studies]

    @cached_property
    def totals(self) -> list[Totals] | None:
        """Each run's outcomes by cluster."""
        if not (cluster := self.study.cluster):
            return None
        events = [(event.labels, event.harm > 0) for event in self.events]
        return totals_of(
            self.summaries, cluster, self.study.labels, self.conditions, events, self.errors_fail
        )

    @cached_property
    def columns(self) -> Columns:
        names = list(dict.fromkeys(measure.column for measure in self.study.measures))
        table = pl.concat(self._read(run, names) for run in range(len(self.names)))
        if self.unmatched:
            table = table.join(self._shared_keys(), ["condition", "key"], "semi")
        (condition, key), slot = distinct(table["condition"].to_numpy(), numbered(table["key"]))

        def laid_out(values: np.ndarray, blank: float) -> np.ndarray:
            whole = np.full((len(self.names), len(key)), blank, values.dtype)
            whole[table["run"].to_numpy(), slot] = values
            return whole

        values = {name: laid_out(table[f"kept_{at}"].to_numpy(), np.nan) for at, name in enumerate(names)}
        for name, column in values.items():
            _refuse_unusable(name, column, self.names)
        cluster = laid_out(numbered(table["cluster"]), 0) if self.study.cluster else None
        return Columns(Slots(np.bincount(condition, minlength=self.conditions.height), key), values, cluster)

    def _read(self, run: int, names: Sequence[str]) -> pl.DataFrame:
        """A run that pairs with none has its keys counted from 0, so that it needs no slots of its own."""
        study = replace(self.study, counts=replace(self.study.counts, conditions=self.conditions))
        table = pl.concat(read_batches(study, self.summaries[run].run, names)).with_columns(run=run)
        if any(run in one.members for one in self.matched):
            return table
        return table.with_columns(pl.col("key").rank("ordinal").over("condition").cast(pl.Int64) - 1)

    def _shared_keys(self) -> pl.DataFrame:
        on = ["config_hash", "key"]
        keys = (count_values(one.run, ["config_hash", "replicate_index AS key"]) for one in self.summaries)
        shared = reduce(lambda some, more: some.join(more, on, "semi"), keys)
        return shared.join(self.conditions.with_columns(condition=pl.int_range(pl.len())), "config_hash")


def entrants_of(sides: Sequence[Side], settings: Settings, notes: Sequence[str] = ()) -> Entrants:
    names = [side.name or side.members[0].run.name for side in sides]
    _refuse_bad_names(names)
    runs = [member.run for side in sides for member in side.members]
    measures, by_id = measures_of(runs, settings), by_ids(runs)
    chosen = {name: getattr(settings, name) for name in ("axes", "pair_by", "where", "cluster")}
    ignore = [*(measure.column for measure in measures), SOURCE_FILE]

    def under(
        bins: dict[str, int | None] | None,
    ) -> tuple[Design, tuple[Event, ...], list[Study], pl.DataFrame]:
        design = arrange(by_id or runs, **chosen, bins=bins, ignore=ignore)
        events, studies = _lined_up(summaries_of(design.sources, sides), settings)
        return design, events, studies, _coverage(studies)

    # Looking for sampled axes reads episodes, so it waits until the counts show the need.
    design, events, studies, coverage = under(dict(settings.bins or {}))
    if settings.bins is None and (coverage["runs"] > 1).sum() <= coverage.height / 2:
        design, events, studies, coverage = under(None)
    conditions = coverage.filter(runs=len(names))[["config_hash", "config"]]
    if conditions.is_empty():
        raise InputError(
            f"no condition is in all of {listing(names)}: rank runs of the same cases, with the same axes"
        )
    fail = settings.errors == "fail"
    arms = Arm._make(
        np.stack(column, axis=-2)
        for column in zip(*(_arm(study, conditions, events, fail) for study in studies), strict=True)
    )
    matched = list(
        filter(None, (_matched(studies, one, conditions, events, fail) for one in _by_salt(studies)))
    )
    episodes = int(arms.rows.sum())
    for one in matched:
        if len(one.members) == len(names):
            rows, n, ended = (one.counts(bits, conditions.height) for bits in one.bits)
            arms = Arm(rows, np.minimum(arms.errored, rows) if fail else rows - n, n, ended)
    for name in np.compress(~arms.n.any(axis=1), names).tolist():
        raise InputError(f"{name!r} has no outcome in the conditions that all runs have: leave it out")
    cluster, said = cluster_of(design, sides, settings, bool(matched))
    return Entrants(
        names,
        [replace(study, measures=measures, cluster=cluster) for study in studies],
        conditions,
        events,
        arms,
        matched,
        fail,
        _left_out(coverage.filter(pl.col("runs") < len(names)), studies, names),
        episodes - int(arms.rows.sum()),
        (*notes, *design.notes, *said, *[NOTE] * bool(by_id)),
    )


def _refuse_bad_names(names: Sequence[str]) -> None:
    if len(names) < 2:
        raise InputError(
            f"a ranking needs two runs or more, and there is only {listing(names)}: name each run or file, "
            "or a table's column of runs with --run-column"
        )
    if len(names) > MOST_ENTRANTS:
        raise InputError(f"{len(names):,} runs are more than the limit of {MOST_ENTRANTS:,}: rank fewer")
    if twice := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(f"{twice[0]!r} names two runs: give each once, under a name of its own")


def _lined_up(summaries: Sequence[Summary], settings: Settings) -> tuple[tuple[Event, ...], list[Study]]:
    """The events to rank, and `Entrants.studies`, with every label as an event."""
    manifests = [member.run.manifest for summary in summaries for member in summary.members]

    def outcomes() -> Counter[str]:
        return sum((summary.outcomes for summary in summaries), Counter())

    choice = choose(settings, manifests, outcomes)
    events, labels = _ranked(choice, named=bool(settings.events)), choice.labels
    if any(not manifest.own.has_outcomes for manifest in manifests):
        events = ()
    else:
        labels = tuple(dict.fromkeys(label for event in events for label in event.labels))
        settings = replace(
            settings, events=[f"{label}:{event.kind}" for event in events for label in event.labels]
        )
    leaders = {summary.run.manifest.run_salt: summary for summary in reversed(summaries)}

    def against(one: Summary, settings: Settings) -> Study:
        study, leader = line_up(summaries[0], one, settings, labels), leaders[one.run.manifest.run_salt]
        pairs_apart = leader is not summaries[0] and leader is not one
        return line_up(leader, one, settings, labels) if pairs_apart else study

    def all_under(settings: Settings) -> list[Study]:
        others = [against(one, settings) for one in summaries[1:]]
        first = others[0]  # turned round, it has the first run as its after side
        counts = replace(first.counts, a=first.counts.b, b=first.counts.a, pairs=None)
        return [replace(first, counts=counts, summaries=first.summaries[::-1]), *others]

    studies = all_under(settings)
    if any(study.truncated for study in studies):
        studies = all_under(replace(settings, horizon=min(study.horizon or np.inf for study in studies)))
    seen = sum(study.counts.b.events.sum(axis=1) for study in studies)
    for label, count in zip(labels, np.atleast_1d(seen), strict=False):
        if not count and label in choice.must_occur and label not in outcomes():
            raise InputError(f"no episode ended in {label!r}: the outcomes are {listing(sorted(outcomes()))}")
    return events, studies


def _ranked(choice: Choice, *, named: bool) -> tuple[Event, ...]:
    """Those named; else the success, or else all the failures as one."""
    if unknown := [event.title for event in choice.events if not event.kind]:
        raise InputError(
            f"a ranking must know whether more of {listing(unknown)} is good or bad: name the good outcome with "
            "--success, or the bad ones with --failure"
        )
    if named:
        return choice.events
    good = [event for event in choice.events if event.kind == "success"]
    return (good[0] if good else choice.union or choice.events[0],)


def _held(study: Study) -> pl.DataFrame:
    return study.counts.conditions.filter(study.counts.b.rows > 0)


def _coverage(studies: Sequence[Study]) -> pl.DataFrame:
    """Every condition, and how many `runs` have it."""
    found = pl.concat(map(_held, studies)).group_by("config_hash").agg(pl.first("config"), runs=pl.len())
    return found.sort("config_hash")


def _left_out(partial: pl.DataFrame, studies: Sequence[Study], names: Sequence[str]) -> pl.DataFrame:
    lacking = (
        partial[["config_hash", "config"]]
        .join(_held(study), "config_hash", "anti")
        .with_columns(lacking=pl.lit(name))
        for study, name in zip(studies, names, strict=True)
    )
    return pl.concat(lacking).group_by("config").agg("lacking").sort("config")


def _among(study: Study, conditions: pl.DataFrame) -> Bools:
    own = study.counts.conditions["config_hash"]
    if len(own) == conditions.height:
        return np.ones(len(own), np.bool_)
    return own.is_in(conditions["config_hash"].implode()).to_numpy()


def _by_event(study: Study, by_label: np.ndarray, events: Sequence[Event], errored: np.ndarray) -> np.ndarray:
    """Of counts or of bits. What has `errored` is part of each failure."""
    own = dict(zip((event.name for event in study.counts.events), by_label, strict=True))
    ended = [sum((own[label] for label in event.labels), errored * (event.harm > 0)) for event in events]
    return np.array(ended, by_label.dtype).reshape(len(events), len(errored))


def _arm(study: Study, conditions: pl.DataFrame, events: Sequence[Event], fail: bool) -> Arm:
    rows, errored, n, ended = (column[..., _among(study, conditions)] for column in study.counts.b)
    return Arm(rows, errored, rows if fail else n, _by_event(study, ended, events, errored * fail))


def _by_salt(studies: Sequence[Study]) -> list[list[int]]:
    """The runs that pair with one run, after it."""
    runs, found = [study.summaries[1] for study in studies], defaultdict[int, list[int]](list)
    for at, study in enumerate(studies):
        if study.counts.paired:
            found[runs.index(study.summaries[0])].append(at)
    return [[leader, *others] for leader, others in found.items()]


def _matched(
    studies: Sequence[Study],
    members: list[int],
    conditions: pl.DataFrame,
    events: Sequence[Event],
    fail: bool,
) -> Matched | None:
    places, sides = [], []
    for at, member in enumerate(members):
        study = studies[member if at else members[1]]
        assert study.counts.pairs is not None, "these runs pair"
        masks = study.counts.pairs.only(_among(study, conditions)).masks
        assert masks is not None, "only counts have no masks"
        present, ended, by_label = masks.b if at else masks.a
        places.append((masks.condition, masks.block))
        ranked = _by_event(study, by_label, events, (present & ~ended) * fail)
        sides.append(Blocks(present, present if fail else ended, ranked))
    (condition, block), place = distinct(*(np.concatenate(column) for column in zip(*places, strict=True)))
    member = np.repeat(np.arange(len(members)), [len(side.present) for side in sides])
    bits = []
    for column in zip(*sides, strict=True):
        bits.append(whole := np.zeros((*column[0].shape[:-1], len(members), len(block)), np.uint64))
        whole[..., member, place] = np.concatenate(column, axis=-1)
    shared = np.bitwise_and.reduce(bits[0])
    if not shared.any():
        return None
    return Matched(
        studies[members[1]],
        np.array(members),
        condition,
        block,
        Blocks._make(whole & shared for whole in bits),
    )


def _refuse_unusable(column: str, values: Floats, names: Sequence[str]) -> None:
    finite = np.isfinite(values)
    for name in np.compress(~finite.any(axis=1), names).tolist():
        raise InputError(f"{name!r} has no value of {column!r}: fill it in, or leave out the measure")
    if 0 < (size := np.abs(values[finite]).max()) < 1 / LARGEST or size > LARGEST:
        raise InputError(
            f"{column!r} has values of the size {size:.3g}, too extreme to rank: measure their logarithm"
        )
