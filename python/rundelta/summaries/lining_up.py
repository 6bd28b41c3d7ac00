"""Two runs' summaries, lined up condition by condition."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import inf

import numpy as np
import polars as pl

from rundelta.base.array_types import Floats
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings
from rundelta.base.threads import side_by_side
from rundelta.store.axes import shared_axes
from rundelta.store.engine import cursor, query
from rundelta.store.run import Source
from rundelta.store.schema import condition_label
from rundelta.summaries.counts import Arm, Counts
from rundelta.summaries.events import Choice, Event, choose, is_log
from rundelta.summaries.pairs import Blocks, Masks, Pairs
from rundelta.summaries.study import Cut, Study, require_timed
from rundelta.summaries.summary import CUT, Summary, Tally, event_columns, tally


def line_up(before: Summary, after: Summary, settings: Settings, known: Collection[str] = ()) -> Study:
    """Each run is read at most once, or twice if episodes must be cut. `known` labels need not occur."""
    summaries, runs = (before, after), (before.run, after.run)
    first, *others = members = [member.run for summary in summaries for member in summary.members]
    for other in others:
        _refuse_unlike(first, other, settings)
    choice = choose(settings, [run.manifest for run in members], partial(_outcomes, summaries))
    events, labels = choice.all_events, choice.labels
    paired = before.run.manifest.run_salt == after.run.manifest.run_salt
    keys = before.keys if paired and before.run.manifest.own.pair_by else None
    tallies = side_by_side(*(partial(summary.tally, labels, paired, keys) for summary in summaries))
    sides = _over_both(tallies)
    stored = np.array([side["horizon"].to_numpy() for side in sides])
    horizon, each = _horizons(runs, stored, settings)
    horizons, cut = pl.DataFrame({"config_hash": sides[0]["config_hash"], "horizon": each}), Cut()
    if (stored > each).any():
        tallies = side_by_side(
            *(partial(tally, one.source, (*labels, CUT), paired, horizons, keys) for one in summaries)
        )
        sides = _over_both(tallies)
        cut_a, cut_b = (int(side[f"event_{len(labels)}"].sum()) for side in sides)
        one_sided = ((stored > each).sum(axis=0) == 1).any() and horizon != settings.horizon
        cut = Cut(cut_a, cut_b, bool(one_sided))

    def by_event(frame: pl.DataFrame) -> np.ndarray:
        """An episode has one outcome, so adding serves for counts and for bits."""
        by_label = dict(zip(labels, _integers(frame, event_columns(labels)), strict=True))
        return np.array([reduce(np.add, (by_label[label] for label in event.labels)) for event in events])

    a, b = (_arm(side, by_event(side)) for side in sides)
    counts = Counts(sides[0][["config_hash", "config"]], events, a, b)
    seen = {
        label
        for label, name in zip(labels, event_columns(labels), strict=True)
        for side in sides
        if side[name].sum()
    }
    _refuse_unknown_labels(summaries, [label for label in choice.must_occur if label not in {*seen, *known}])
    _refuse_changed_cases(sides, counts)
    if cut.total and cut.total == counts.a.n.sum() + counts.b.n.sum():
        raise InputError(f"no episode ended by the horizon, {horizon:g}: compare at a later one")
    counts = replace(counts, pairs=_pairs(runs, tallies, sides, counts, by_event))
    own, axes = len(choice.events), shared_axes(run.manifest.axis_types for run in runs)
    # A union of which one part occurs would only repeat that part's test.
    union = counts.of_events(slice(own, None)) if choice.union and _adds(choice.union, choice, seen) else None
    return Study(
        counts.of_events(slice(own)), choice, axes, summaries, horizon, horizons, cut, keys, union=union
    )


def _adds(union: Event, choice: Choice, seen: Collection[str]) -> bool:
    occurring = set(union.labels).intersection(seen)
    return not any(occurring <= set(event.labels) for event in choice.events)


def _outcomes(summaries: Sequence[Summary]) -> Counter[str]:
    return sum((summary.outcomes for summary in summaries), Counter())


def _over_both(tallies: Sequence[Tally]) -> list[pl.DataFrame]:
    """Each run's tally over the conditions of both, with nulls where it lacks one."""
    sides = [found.conditions for found in tallies]
    if sides[0]["config_hash"].equals(sides[1]["config_hash"]):
        return sides
    every = pl.concat(side[["config_hash", "config"]] for side in sides).unique("config_hash", keep="first")
    every = every.sort("config_hash")
    return [every.join(side.drop("config"), "config_hash", "left", maintain_order="left") for side in sides]


def _integers(side: pl.DataFrame, names: Iterable[str]) -> np.ndarray:
    columns = (side[name] for name in names)
    return np.array(
        [(column.fill_null(0) if column.has_nulls() else column).to_numpy() for column in columns]
    )


def _arm(side: pl.DataFrame, events: np.ndarray) -> Arm:
    rows, n = _integers(side, ("rows", "n"))
    return Arm(rows, rows - n, n, events)


def _horizons(runs: Sequence[Source], stored: Floats, settings: Settings) -> tuple[float | None, Floats]:
    """How long both runs watched: at most, and condition by condition."""
    limits = stored[[run.manifest.own.has_horizon for run in runs]]
    longest = np.fmax.reduce(limits, axis=1, initial=np.nan)
    horizon = float(np.fmin.reduce(longest, initial=settings.horizon or inf))
    return (horizon if horizon < inf else None), np.fmin.reduce(limits, axis=0, initial=horizon)


def _pairs(
    runs: Sequence[Source],
    tallies: Sequence[Tally],
    sides: Sequence[pl.DataFrame],
    counts: Counts,
    by_event: Callable[[pl.DataFrame], np.ndarray],
) -> Pairs | None:
    """The matched pairs, if every one has equal seeds."""
    before, after = (found.blocks for found in tallies)
    if before is None or after is None:
        return None
    size = counts.conditions.height
    condition, other = (np.repeat(np.arange(size), *_integers(side, ["blocks"])) for side in sides)
    if not (np.array_equal(condition, other) and before["block"].equals(after["block"])):
        before, after = before.with_columns(condition=condition), after.with_columns(condition=other)
        before, after = (
            one.join(two, ["condition", "block"], "semi", maintain_order="left")
            for one, two in ((before, after), (after, before))
        )
        condition = before["condition"].to_numpy()
    suspects = condition[before["seeds"].to_numpy() != after["seeds"].to_numpy()]
    if len(suspects) and not _seeds_match(runs, counts.conditions[suspects, ["config_hash"]]):
        return None
    a, b = (Blocks(*_integers(blocks, ("present", "ended")), by_event(blocks)) for blocks in (before, after))
    return Masks(size, condition, before["block"].to_numpy(), a, b).pairs()


def _seeds_match(runs: Sequence[Source], suspects: pl.DataFrame) -> bool:
    with cursor() as connection:
        connection.register("suspects", suspects)
        before, after = (run.relation(connection) for run in runs)
        return not connection.sql(query("summaries/unequal_seeds", before=before, after=after)).fetchall()


def _refuse_unlike(before: Source, after: Source, settings: Settings) -> None:
    a, b = before.manifest, after.manifest
    # A log whose scores happen to be all 0 or 1 is read as outcomes, and has the other's measure too.
    if a.own.has_outcomes != b.own.has_outcomes and not (is_log(a) and is_log(b)):
        has, lacks = (before, after) if a.own.has_outcomes else (after, before)
        raise InputError(
            f"{has.name!r} has outcomes and {lacks.name!r} only measures: give both the same columns"
        )
    if a.own.has_times != b.own.has_times:
        timed, untimed = (before, after) if a.own.has_times else (after, before)
        raise InputError(
            f"{timed.name!r} has times and {untimed.name!r} has none: import both with --time, or neither"
        )
    if a.t_unit != b.t_unit:
        raise InputError(
            f"{before.name!r} counts time in {a.t_unit!r} and {after.name!r} in {b.t_unit!r}: "
            "compare runs with one unit"
        )
    if settings.horizon:
        require_timed((before, after), "a horizon")
    lists = [set(run.declared.outcomes) for run in (a, b) if run.declared and run.declared.outcomes]
    if len(lists) == 2 and lists[0] != lists[1]:
        odd = listing(sorted(lists[0] ^ lists[1]))
        raise InputError(
            f"only one of the runs declares the outcomes {odd}: compare runs that declare the same ones"
        )


def _refuse_unknown_labels(summaries: Sequence[Summary], uncounted: Sequence[str]) -> None:
    for label in uncounted:
        if label not in (seen := _outcomes(summaries)):
            raise InputError(
                f"no episode of either run ended in {label!r}: the outcomes are {listing(sorted(seen))}"
            )


def _refuse_changed_cases(sides: Sequence[pl.DataFrame], counts: Counts) -> None:
    if not any(side["first_case"].count() for side in sides):
        return
    first = pl.min_horizontal(side["first_case"] for side in sides)
    last = pl.max_horizontal(side["last_case"] for side in sides)
    changed = counts.conditions.select("config", first, last).filter(
        counts.comparable, pl.nth(1) != pl.nth(2)
    )
    for config, *cases in changed.head(1).rows():
        raise InputError(
            f"{condition_label(config)} holds different cases ({listing(cases)}): make the case one of the axes"
        )
