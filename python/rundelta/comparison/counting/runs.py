"""Two runs, lined up condition by condition."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf
from typing import Literal

import numpy as np
import polars as pl

from rundelta.base.errors import InputError, listing
from rundelta.comparison.counting.tally import CUT, Tally, outcomes, tally
from rundelta.comparison.counts import Arm, Counts, Floats
from rundelta.comparison.events import Choice, choose
from rundelta.comparison.pairing import Masks, Pairs, Side
from rundelta.comparison.settings import Settings
from rundelta.comparison.study import Cut, Study, require_timed
from rundelta.comparison.threads import side_by_side
from rundelta.store.axes import shared_axes
from rundelta.store.engine import cursor, query
from rundelta.store.run import Source
from rundelta.store.schema import condition_label

Scan = Callable[[Source, tuple[str, ...], bool], Tally]


def count_runs(before: Source, after: Source, settings: Settings, scan: Scan = tally) -> Study:
    """Read each run once, or twice if episodes must be cut. A batch passes a `scan` that remembers."""
    runs = before, after
    _refuse_unlike(before, after, settings)
    choice = _choose_events(runs, settings)
    labels = tuple(event.name for event in choice.events)
    paired = before.manifest.run_salt == after.manifest.run_salt

    tallies = side_by_side(lambda: scan(before, labels, paired), lambda: scan(after, labels, paired))
    grid = _line_up(tallies)
    horizon, each = _horizons(runs, grid, settings)
    horizons, cut, stored = grid.select("config_hash", horizon=each), Cut(), _stored_horizons(grid)
    if (stored > each).any():
        tallies = [tally(run, (*labels, CUT), paired, horizons) for run in runs]
        grid = _line_up(tallies)
        cut_a, cut_b = (int(found.conditions[f"event_{len(labels)}"].sum()) for found in tallies)
        one_sided = ((stored > each).sum(axis=0) == 1).any() and horizon != settings.horizon
        cut = Cut(cut_a, cut_b, bool(one_sided))

    conditions = grid.select("config_hash", config=pl.coalesce("config", "config_b"))
    counts = Counts(conditions, choice.events, _arm(grid, "", len(labels)), _arm(grid, "_b", len(labels)))
    _refuse_unknown_labels(runs, choice, counts)
    _refuse_changed_cases(grid, counts)
    if cut.total and cut.total == counts.a.n.sum() + counts.b.n.sum():
        raise InputError(f"no episode ended by the horizon, {horizon:g}: compare at a later one")
    counts = replace(counts, pairs=_pairs(runs, tallies, counts))
    axes = shared_axes(run.manifest.axis_types for run in runs)
    return Study(counts, choice, axes, runs, horizon, horizons, cut)


def _choose_events(runs: Sequence[Source], settings: Settings) -> Choice:
    declared = [run.manifest.declared for run in runs if run.manifest.declared]
    censored = {run.manifest.own.censored for run in runs}

    def endings() -> Counter[str]:
        return Counter({label: count for label, count in outcomes(runs).items() if label not in censored})

    choice = choose(settings, declared, endings)
    for label in censored & {event.name for event in choice.events}:
        raise InputError(f"{label!r} marks censored episodes, so it cannot be an event: name another outcome")
    return choice


def _line_up(tallies: Sequence[Tally]) -> pl.DataFrame:
    before, after = (found.conditions for found in tallies)
    return _joined(before, after, ["config_hash"], "full")


def _joined(
    before: pl.DataFrame, after: pl.DataFrame, keys: list[str], how: Literal["full", "inner"]
) -> pl.DataFrame:
    """Both come in order of their keys, which two runs of one design share."""
    if before[keys].equals(after[keys]):
        return before.hstack(after.drop(keys).rename(lambda name: f"{name}_b"))
    return before.join(after, keys, how, suffix="_b", coalesce=True).sort(keys)


def _arm(grid: pl.DataFrame, suffix: str, events: int) -> Arm:
    names = ["rows", "n", *(f"event_{i}" for i in range(events))]
    table = np.array([grid[name + suffix].to_numpy() for name in names])
    table = np.nan_to_num(table).astype(
        np.int64, copy=False
    )  # null, and so NaN, where the run lacks a condition
    return Arm(rows=table[0], errored=table[0] - table[1], n=table[1], events=table[2:])


def _stored_horizons(grid: pl.DataFrame) -> Floats:
    return np.array([grid[name].to_numpy() for name in ("horizon", "horizon_b")])


def _horizons(runs: Sequence[Source], grid: pl.DataFrame, settings: Settings) -> tuple[float | None, Floats]:
    """How long both runs watched: at most, and condition by condition."""
    limits = _stored_horizons(grid)[[run.manifest.own.has_horizon for run in runs]]
    longest = np.fmax.reduce(limits, axis=1, initial=np.nan)
    horizon = float(np.fmin.reduce(longest, initial=settings.horizon or inf))
    return (horizon if horizon < inf else None), np.fmin.reduce(limits, axis=0, initial=horizon)


def _pairs(runs: Sequence[Source], tallies: Sequence[Tally], counts: Counts) -> Pairs | None:
    """The matched pairs, if every one has equal seeds."""
    before, after = (found.blocks for found in tallies)
    if before is None or after is None:
        return None
    events = [f"event_{i}" for i in range(len(counts.events))]
    wanted = "config_hash", "block", "seeds", "present", "ended", *events
    blocks = _joined(before.select(wanted), after.select(wanted), ["config_hash", "block"], "inner")

    def side(suffix: str) -> Side:
        table = np.array([blocks[name + suffix].to_numpy() for name in wanted[3:]], np.uint64)
        return Side(table[0], table[1], table[2:])

    condition = (
        counts.conditions["config_hash"].search_sorted(blocks["config_hash"]).to_numpy().astype(np.int64)
    )
    pairs = Masks(
        counts.conditions.height, condition, blocks["block"].to_numpy(), side(""), side("_b")
    ).pairs()
    suspects = blocks.filter(pl.col("seeds") != pl.col("seeds_b")).select("config_hash")
    return pairs if _seeds_match(runs, suspects) else None


def _seeds_match(runs: Sequence[Source], suspects: pl.DataFrame) -> bool:
    if suspects.is_empty():
        return True
    with cursor() as connection:
        connection.register("suspects", suspects)
        before, after = (run.relation(connection) for run in runs)
        return not connection.sql(query("counts/unequal_seeds", before=before, after=after)).fetchall()


def _refuse_unlike(before: Source, after: Source, settings: Settings) -> None:
    a, b = before.manifest, after.manifest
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


def _refuse_unknown_labels(runs: Sequence[Source], choice: Choice, counts: Counts) -> None:
    counted = {event.name for event, occurs in zip(counts.events, counts.occurring, strict=True) if occurs}
    if unseen := [label for label in choice.must_occur if label not in counted]:
        seen = outcomes(runs)
        for label in unseen:
            if label not in seen:
                raise InputError(
                    f"no episode of either run ended in {label!r}: the outcomes are {listing(sorted(seen))}"
                )


def _refuse_changed_cases(grid: pl.DataFrame, counts: Counts) -> None:
    first, last = (
        pl.min_horizontal("first_case", "first_case_b"),
        pl.max_horizontal("last_case", "last_case_b"),
    )
    if grid["first_case"].count() + grid["first_case_b"].count() == 0:
        return
    changed = grid.filter(counts.comparable).select("config", first, last).filter(pl.nth(1) != pl.nth(2))
    for config, *cases in changed.head(1).rows():
        raise InputError(
            f"{condition_label(config)} holds different cases ({listing(cases)}): make the case one of the axes"
        )
