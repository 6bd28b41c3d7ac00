"""Which conditions are worth more episodes, and what fresh episodes of them settle."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from rundelta import stats
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import whole_between
from rundelta.decide.analysis import Analysis
from rundelta.decide.cautions import cautious_interval
from rundelta.decide.doubts import Cause, Doubt
from rundelta.decide.gate import FAILED, INCONCLUSIVE, PASSED, Gate
from rundelta.measures.measure import LEVEL
from rundelta.stats.arrays.arguments import MOST_TRIALS

CONFIRMED, CLEARED, OPEN = "confirmed", "cleared", "open"
REPLICATES = "replicates"  # the column that a sweep reads
_SHRINK = 0.85  # the strongest lead was chosen for its luck too
_ABOUT_THE_TOTAL = Cause.PAST_MARGIN, Cause.FLAGS, Cause.UNTESTED_CHANGE, Cause.LACKING, Cause.CATEGORY


def reruns(analysis: Analysis, budget: int) -> pl.DataFrame:
    """The axes and `replicates` of the leads, strongest first, for `budget` episodes of each system."""
    budget = whole_between(1, MOST_TRIALS)("the episodes to rerun", budget)
    if not analysis.axes:
        raise InputError("the runs are one condition, so there is none to choose: name the axes with --axis")
    if REPLICATES in analysis.axes:
        raise InputError(f"an axis is called {REPLICATES!r}, which a grid keeps for its counts: rename it")
    if binned := list(analysis.study.order):
        raise InputError(
            f"{listing(binned)} was cut into ranges, which cannot be run: draw more values in them"
        )
    chosen, trials = _allotted(analysis, budget)
    columns = [pl.col(name).alias(axis) for axis, name in analysis.axes.items()]
    grid = analysis.compared_conditions[chosen].select(columns)
    # A store holds every number as a float, and a function may index by a whole one.
    whole = (one.name for one in analysis.compared_conditions.select(columns) if _is_whole(one))
    return grid.cast(dict.fromkeys(whole, pl.Int64)).with_columns(pl.Series(REPLICATES, trials, pl.Int64))


def _is_whole(column: pl.Series) -> bool:
    return column.dtype.is_float() and bool(((column % 1 == 0) & (column.abs() < 2**53)).all())


def _against(analysis: Analysis, signs: Floats) -> Bools:
    """Where these signs fail a check. A comparison minds a loss, and either way for an event without a kind."""
    if analysis.gate:
        return analysis.gate.failing(signs)
    return (signs != 0) & (signs * np.array([[event.harm] for event in analysis.events]) >= 0)


def leads(analysis: Analysis) -> Floats:
    """Per cell, the normal score of a change against the system, else 0. What already counts needs no rerun."""
    total, _, variance = analysis.family.scores
    z = np.divide(total, np.sqrt(variance), out=np.zeros(total.shape), where=variance > 0)
    proven = _against(analysis, analysis.levels.signs["conditions"]).any(axis=0)
    return np.abs(z) * _against(analysis, np.sign(z)) * ~proven


def _allotted(analysis: Analysis, budget: int) -> tuple[Ints, Ints]:
    """As many leads as give the best chance of confirming a condition that broke, with equal trials.

    More leads are likelier to include it, and leave fewer trials for each. It is taken to have changed about
    as much as the strongest lead seems to have, which weighs each lead by its likelihood ratio.
    """
    z, q = leads(analysis).max(axis=0), analysis.settings.q
    flagged = _against(analysis, analysis.levels.flags).any(axis=0) & (z > 0)
    order = np.lexsort((-z, ~flagged))[: np.count_nonzero(z)]
    if not len(order):
        return order, order
    n = np.arange(1, 200)
    p_min = stats.mcnemar_p_min(n) if analysis.outcomes.paired else stats.fisher_p_min(n, n)
    least = int(n[np.argmax(p_min < q / 2)])
    if budget < (needed := least * max(int(flagged.sum()), 1)):
        raise InputError(f"{budget:,} episodes are too few to confirm the leads: give at least {needed:,}")
    a, b = (arm.n[order] for arm in (analysis.counts.a, analysis.counts.b))
    root = np.sqrt(2 * a * b / (a + b))
    effect = _SHRINK * z[order[0]] / root[0]  # in standard errors of one trial
    likelihood = effect * root * (z[order] - effect * root / 2)
    counts = np.arange(1, min(len(order), budget // least) + 1)
    power = ndtr(effect * np.sqrt(budget / counts) + ndtri(q / 4 / counts))
    worth = np.exp(likelihood - likelihood.max()).cumsum()[: len(counts)] * power
    count = max(int(worth.argmax()) + 1, int(flagged.sum()))
    return order[:count], budget // count + (np.arange(count) < budget % count)


class Settling:
    """A check, and a check of fresh episodes in some of its conditions, with only those in the family."""

    def __init__(self, first: Analysis, rerun: Analysis) -> None:
        if first.gate is None:
            raise InputError("only a check has leads to settle: call check in place of compare")
        _refuse_stale(first, rerun)
        asked = {name: getattr(first.settings, name) for name in ("q", "fail_on", "tolerate", "errors")}
        # The reruns may have been given the axes that the check inferred, and an easier mix must not clear a lead.
        study = replace(rerun.study, unused=rerun.study.unused or first.study.unused)
        self.first, self.again = first, Analysis(study, replace(rerun.settings, scope="all", **asked))
        assert self.again.gate is not None
        self._gates: tuple[Gate, Gate] = first.gate, self.again.gate
        names = [event.name for event in self.again.events]
        if names != (wanted := [event.name for event in first.events]):
            raise InputError(f"the reruns have the events {listing(names)}: give them {listing(wanted)}")
        mine, theirs = (one.compared_conditions["config_hash"].to_numpy() for one in (first, self.again))
        _, self._mine, self._theirs = np.intersect1d(mine, theirs, return_indices=True)
        if len(self._theirs) < len(theirs):
            raise InputError(
                "the reruns have conditions that the check lacks: give them its axes "
                f"({listing(first.axes)}) and its values"
            )

    @cached_property
    def leads(self) -> pl.DataFrame:
        """A row for each condition that was rerun or is flagged, with the event that speaks most against it."""
        gate, mine, theirs = self._gates[1], self._mine, self._theirs
        first, cells = self.first.family, self.again.family

        def widened(values: np.ndarray, blank: float) -> np.ndarray:
            whole = np.full(first.p.shape, blank, values.dtype)
            whole[:, mine] = values[:, theirs]
            return whole

        lo, hi = (widened(end, np.nan) for end in self._plain_intervals())
        # Half of what was seen, since a lead is chosen for its bad luck too.
        bar = np.maximum(np.abs(first.delta) / 2, first.threshold * first.scales[:, None])
        suspected = _against(self.first, first.sign)
        ruled_out = np.where(first.sign > 0, hi, -lo) < bar
        doubted = (suspected & ~ruled_out) | widened(gate.suspects, False)
        confirmed = widened(gate.against["conditions"], False)
        listed = np.flatnonzero(np.isin(np.arange(first.p.shape[1]), mine) | self._flagged)
        state = (2 * confirmed + (doubted & ~confirmed))[:, listed]
        event = (state + suspected[:, listed] * (1 - first.p[:, listed]) / 2).argmax(axis=0)
        columns = {
            "event": pl.Series([one.name for one in first.events]).gather(event),
            "status": pl.Series([CLEARED, OPEN, CONFIRMED]).gather(state.max(axis=0)),
            "flagged": self._flagged[listed],
            "first_delta": first.delta[event, listed],
            "delta": widened(cells.delta, np.nan)[event, listed],
            "ci_lo": lo[event, listed],
            "ci_hi": hi[event, listed],
            "p": widened(cells.p, np.nan)[event, listed],
        }
        table = self.first.compared_conditions[listed].with_columns(
            pl.Series(name, values) for name, values in columns.items()
        )
        return table.fill_nan(None).sort(-pl.Series(state.max(axis=0)), "p", "config", nulls_last=True)

    def _plain_intervals(self) -> list[Floats]:
        """At 95% each: a check passes only if every flagged lead is cleared, which needs no correction."""
        cells = self.again.family
        return cells.stacked(
            lambda one, _: cautious_interval(
                cells.cautions, one, cells.singly[one], one.test.delta, one.interval, LEVEL
            ),
            [np.nan] * 2,
        )

    @cached_property
    def _flagged(self) -> Bools:
        gate = self._gates[0]
        return np.asarray((gate.suspects & ~gate.against["conditions"]).any(axis=0))

    @cached_property
    def doubts(self) -> list[tuple[Analysis, Doubt]]:
        """Those that are not about leads. The reruns' total is of chosen conditions, and rules out nothing."""
        return [
            *((self.first, doubt) for doubt in self.first.doubts if doubt.cause is not Cause.FLAGS),
            *((self.again, doubt) for doubt in self.again.doubts if doubt.cause not in _ABOUT_THE_TOTAL),
        ]

    @cached_property
    def verdict(self) -> str:
        if any(gate.failed for gate in self._gates):
            return FAILED
        unsettled = self.leads.filter("flagged", status=OPEN).height or self._gates[1].suspects.any()
        return INCONCLUSIVE if self.doubts or unsettled else PASSED


def _refuse_stale(first: Analysis, rerun: Analysis) -> None:
    """The episodes that chose a lead would confirm it."""
    old, new = first.study, rerun.study
    ids = {run.id for run in first.stored_runs}
    if any(run.id in ids or run.manifest.own.extends in ids for run in rerun.stored_runs) or all(
        map(np.array_equal, (*old.counts.a, *old.counts.b), (*new.counts.a, *new.counts.b))
    ):
        raise InputError("the reruns hold the episodes that chose the leads: run fresh ones of both systems")
    if old.keys is not None and new.keys is not None:
        repeated = old.keys.to_series().is_in(new.keys.to_series().implode()).any()
    else:
        salts = [
            {run.manifest.run_salt for run in one.runs if not run.manifest.own.pair_by} for one in (old, new)
        ]
        repeated = bool(salts[0] & salts[1])
    if repeated:
        raise InputError(
            "the reruns repeat seeds that chose the leads, and so their luck: run both systems on new seeds"
        )
