"""The stored episodes that can be flipped, and those that a plan flips.

An episode is *free* to be given an event if it ended by the horizon, in no compared event.
"""

from collections import Counter

import numpy as np
import polars as pl

from rundelta.artifacts.fragility.space import Flips
from rundelta.base.array_types import Ints
from rundelta.measures.rate import Rate
from rundelta.summaries.events import ERRORED
from rundelta.summaries.pairs import Bits, Masks, Pairs
from rundelta.summaries.summary import CUT, Tally, is_weighted, tally
from rundelta.summaries.times import both_runs

FLIP_COLUMNS = {
    "config_hash": pl.String,
    "event": pl.String,
    "run": pl.String,
    "replicate_index": pl.Int64,
    "to": pl.String,
}
_FREE, _FIXED, _ABSENT = -1, -2, -3  # any other state is the number of an episode's event


def free_episodes(method: Rate) -> list[Ints]:
    """Per run and condition."""
    counts = method.counts
    free = [arm.n - arm.events.sum(axis=0) for arm in (counts.a, counts.b)]
    for side, cut in enumerate(_cut(method, paired=False)):
        free[side] -= _aligned(counts.conditions.select("config_hash"), cut.conditions)
    return free


def free_in_pairs(method: Rate, pairs: Pairs) -> tuple[list[Ints], list[Ints]]:
    """Per run: the free episodes that have a partner, and per cell, those whose partner has the event."""
    if (masks := pairs.masks) is None:  # counts do not say, so take as many to be blocked as can be
        free = [np.maximum(pairs.n - events.sum(axis=0), 0) for events in (pairs.events_a, pairs.events_b)]
        return free, [np.minimum(free[0], pairs.n01), np.minimum(free[1], pairs.n10)]
    a, b = _free_bits(method, masks)
    blocked = [masks.count(a & masks.b.events), masks.count(b & masks.a.events)]
    return [masks.count(a), masks.count(b)], blocked


def _free_bits(method: Rate, masks: Masks) -> list[Bits]:
    free = [~np.bitwise_or.reduce(side.events) for side in (masks.a, masks.b)]
    for side, cut in enumerate(_cut(method, paired=True)):
        assert cut.blocks is not None
        hashes = method.counts.conditions["config_hash"].gather(masks.condition)
        free[side] &= ~_aligned(pl.DataFrame({"config_hash": hashes, "block": masks.block}), cut.blocks)
    return free


def _cut(method: Rate, *, paired: bool) -> list[Tally]:
    study = method.study
    if not study.truncated:
        return []
    return [tally(run, [CUT], paired, study.cut_at, study.keys) for run in study.runs]


def _aligned(keys: pl.DataFrame, cut: pl.DataFrame) -> np.ndarray:
    return keys.join(cut, keys.columns, "left", maintain_order="left")["event_0"].fill_null(0).to_numpy()


def named(method: Rate, plan: list[Flips], *, errors_fail: bool) -> pl.DataFrame | None:
    """A row per flip; None if two cells of a condition need the same episodes."""
    hashes, events = method.counts.conditions["config_hash"], method.counts.events
    stored = method.study.runs and not any(map(is_weighted, method.study.runs))
    replicates = _stored(method, plan, errors_fail) if stored else _unnamed(method, plan)
    if replicates is None:
        return None
    rows = []
    for flips, chosen in zip(plan, replicates, strict=True):
        event, condition = divmod(flips.cell, len(hashes))
        where = hashes[condition], events[event].name, "ab"[flips.run]
        to = "event" if flips.to_event else "not event"
        rows += [(*where, replicate, to) for replicate in chosen]
    return pl.DataFrame(rows, FLIP_COLUMNS, orient="row").sort(list(FLIP_COLUMNS))


def _unnamed(method: Rate, plan: list[Flips]) -> list[list[None]] | None:
    free, needed = free_episodes(method), Counter[tuple[int, int]]()
    for flips in plan:
        needed[flips.run, flips.cell % method.counts.conditions.height] += flips.number * flips.to_event
    enough = all(count <= free[run][condition] for (run, condition), count in needed.items())
    return [[None] * flips.number for flips in plan] if enough else None


def _stored(method: Rate, plan: list[Flips], errors_fail: bool) -> list[list[int]] | None:
    hashes = method.counts.conditions["config_hash"]
    touched = sorted({flips.cell % len(hashes) for flips in plan})
    table = both_runs("summaries/side_by_side", method.study, hashes.gather(touched))
    edges = np.searchsorted(table["condition"].to_numpy(), np.arange(len(touched) + 1))
    states, times = _states(method, table, errors_fail), table.select("t_a", "t_b").to_numpy().T
    paired, untouched, found = (states != _ABSENT).all(axis=0), np.ones(states.shape, np.bool_), []
    for flips in plan:
        event, condition = divmod(flips.cell, len(hashes))
        rows = np.arange(*edges[touched.index(condition) :][:2])
        own, partner = states[flips.run, rows], states[1 - flips.run, rows]
        fits = untouched[flips.run, rows] & (own == (_FREE if flips.to_event else event))
        if flips.partner:
            fits &= (
                paired[rows]
                & {"has": partner == event, "lacks": partner != event, "any": True}[flips.partner]
            )
        if flips.t is not None:
            fits &= times[flips.run, rows] == flips.t
        # Pairs with a free partner go first, as the plan may go on to flip that too.
        rows = rows[fits][np.argsort(partner[fits] != _FREE, kind="stable")[: flips.number]]
        if len(rows) < flips.number:
            return None
        states[flips.run, rows], untouched[flips.run, rows] = event if flips.to_event else _FREE, False
        found.append(table["replicate_index"].gather(rows).to_list())
    return found


def _states(method: Rate, table: pl.DataFrame, errors_fail: bool) -> Ints:
    """Per run and replicate. Under log-rank a censored episode has not ended, so it stays as it is."""
    numbers = {
        label: number for number, event in enumerate(method.events) for label in event.labels or [event.name]
    }
    errored, states = numbers[ERRORED.name] if errors_fail else _ABSENT, []
    for side, run in zip("ab", method.study.runs, strict=True):
        fixed = {CUT, run.manifest.own.censored or CUT} if not method.tests_the_change else {CUT}
        outcome = pl.col(f"outcome_{side}")
        state = (
            pl.when(~pl.col(f"present_{side}"))
            .then(_ABSENT)
            .when(outcome.is_null())
            .then(errored)
            .otherwise(outcome.replace_strict(numbers | dict.fromkeys(fixed, _FIXED), default=_FREE))
        )
        states.append(table.select(state).to_series().to_numpy())
    return np.array(states)
