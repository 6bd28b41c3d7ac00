"""Holm's procedure, charging each exact test only what it can spend (Heller and Gur 2011).

Given its margins, a small table can reach only a few p-values, so its chance of p ≤ t is the greatest of them
up to t, and often 0. Holm's procedure takes that chance to be t.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.arrays.arguments import kernel_settings
from rundelta.stats.arrays.columns import blocks
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.exact import sign_test
from rundelta.stats.hypergeometric import log_mass, table

_MOST_TABLES = 2**15  # listed for one family; margins with more are nearly continuous, and are taken to be
_MOST_EACH = 2**7
_TIE = 1e-11  # chances closer than this, in proportion, are equal


@dataclass(frozen=True)
class Family:
    """The null distributions of some tests' p-values. Tests with the same margins are of one `kind`.

    `attainable` lists the p-values that each kind can reach, in order of `owner` and then of size. A kind with
    none listed is continuous. Families add, which sets their tests end to end.
    """

    kind: Ints  # per test
    kinds: int
    owner: Ints
    attainable: Floats

    @classmethod
    def continuous(cls, tests: int) -> Self:
        """Tests of which we know only that p ≤ t has a chance of at most t."""
        return cls(np.zeros(tests, np.int64), 1, np.empty(0, np.int64), np.empty(0))

    @classmethod
    @kernel_settings()
    def fisher(cls, events_a: ArrayLike, n_a: ArrayLike, events_b: ArrayLike, n_b: ArrayLike) -> Self:
        """The tests of `stats.fisher` on these tables, laid flat."""
        a, n_a, b, n_b = (column.ravel() for column in np.broadcast_arrays(events_a, n_a, events_b, n_b))
        # Neither the order of the arms nor which outcome is counted changes the distribution.
        margins = np.minimum(n_a, n_b), np.maximum(n_a, n_b), np.minimum(a + b, n_a + n_b - a - b)
        found, kind = distinct(*(np.nan_to_num(margin) for margin in margins))
        n, other, events = np.array(found, np.float64)
        most = np.minimum(n, events)
        listed = _affordable(most + 1)
        owners, levels = [np.empty(0, np.int64)], [np.empty(0)]
        for block in blocks(most[listed] + 1):
            rows = listed[block]
            p = _fisher_levels(n[rows], other[rows], events[rows])
            owners.append(rows[np.nonzero(p >= 0)[0]])
            levels.append(p[p >= 0])
        owner = np.concatenate(owners)
        order = owner.argsort(kind="stable")
        return cls(kind, len(n), owner[order], np.concatenate(levels)[order])

    @classmethod
    def mcnemar(cls, discordant: ArrayLike) -> Self:
        """The tests of `stats.mcnemar` with these totals n10 + n01, laid flat. Fractional ones are continuous."""
        totals, kind = np.unique(
            np.nan_to_num(np.asarray(discordant, np.float64).ravel()), return_inverse=True
        )
        sizes = np.where(totals % 1 == 0, totals // 2 + 1, np.inf)
        listed = _affordable(sizes)
        each = Segments(sizes[listed].astype(np.int64))
        owner = each.spread(listed)
        fewer = np.arange(len(owner), dtype=np.float64) - each.spread(each.starts)
        with kernel_settings():
            return cls(kind, len(totals), owner, sign_test(fewer, totals[owner] - fewer))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.append(self.kind, other.kind + self.kinds),
            self.kinds + other.kinds,
            np.append(self.owner, other.owner + self.kinds),
            np.append(self.attainable, other.attainable),
        )

    def total(self, t: ArrayLike) -> Floats:
        """The sum over the tests of the chance that p ≤ t, with nothing changed."""
        t = np.asarray(t, np.float64)
        levels, sums, continuous = self._staircase(t.max(initial=0) * (1 + _TIE))
        return sums[np.searchsorted(levels, t * (1 + _TIE), "right")] + continuous * t

    def spend(self, alpha: float) -> float:
        """The least level at which the first step counts all that it does at `alpha`; 0 if that is nothing.

        It depends on the margins alone, so the rest of `alpha` may go to other tests, provided that this
        family is then judged by `step_down(p) < spend(alpha)`: later steps could use all of `alpha`.
        """
        levels, sums, continuous = self._staircase(alpha)
        # Equal levels are one step, to be taken whole or not at all.
        last = np.flatnonzero(np.diff(levels, append=np.inf) > _TIE * levels)
        levels, sums = np.append(0, levels[last]), np.append(0, sums[last + 1])
        step = np.searchsorted(sums + continuous * levels, alpha, "right") - 1
        reached = sums[step] + continuous * np.append(levels, alpha)[step + 1]
        return min(float(reached) * (1 + 1e-9), alpha)

    def step_down(self, p: ArrayLike, exact_to: float = 0.05) -> Floats:
        """Adjusted p-values, which bound the chance of any false alarm and never exceed Holm's.

        A p above `exact_to` cannot count at that level, and becomes 1. A p may have been raised from
        the exact test's own. NaN passes through, and its test is no part of the family.
        """
        shape, p = np.shape(p), np.asarray(p, np.float64).ravel()
        adjusted, small = np.where(np.isnan(p), p, 1), np.flatnonzero(p <= exact_to)
        values, step = np.unique(p[small], return_inverse=True)
        copies = np.bincount(self.kind[~np.isnan(p)], minlength=self.kinds)
        sums = self._sums_left(values, step, self.kind[small], copies)
        ties = np.bincount(step)
        most = np.minimum(values * (copies.sum() - ties.cumsum() + ties), 1)  # Holm's
        adjusted[small] = np.maximum.accumulate(np.clip(sums, values, most))[step]
        return adjusted.reshape(shape)

    def _sums_left(self, values: Floats, step: Ints, kind: Ints, copies: Ints) -> Floats:
        """At each of the rising `values`, the sum over the tests still left. Those of `kind` leave after `step`.

        Each rise of a distribution is added once for every test of its kind that is left by then, and a test
        that leaves takes away what it had added.
        """
        steps = len(values) + 1
        due = np.searchsorted(values, self.attainable * (1 - _TIE))
        rises, leaving = self.owner * steps + due, np.sort(kind * steps + step)
        gone = np.searchsorted(leaving, rises) - np.searchsorted(leaving, self.owner * steps)
        added = np.bincount(due, self._rises * (copies[self.owner] - gone), steps)

        kind, step = np.divmod(leaving, steps)
        reached = np.searchsorted(rises, leaving, "right")
        had = np.append(0, self.attainable)[reached] * (np.append(-1, self.owner)[reached] == kind)
        discrete = (added - np.bincount(step + 1, had, steps)).cumsum()
        smooth = self._continuous
        continuous = copies[smooth].sum() - np.bincount(step + 1, smooth[kind], steps).cumsum()
        return discrete[:-1] + continuous[:-1] * values

    def _staircase(self, up_to: float) -> tuple[Floats, Floats, int]:
        """The attainable levels in order, the discrete sum from 0 and at each, and the continuous tests."""
        copies = np.bincount(self.kind, minlength=self.kinds)
        rows = np.flatnonzero(self.attainable <= up_to)
        rows = rows[self.attainable[rows].argsort()]
        sums = np.append(0, (self._rises[rows] * copies[self.owner[rows]]).cumsum())
        return self.attainable[rows], sums, int(copies[self._continuous].sum())

    @cached_property
    def _rises(self) -> Floats:
        first = np.diff(self.owner, prepend=-1) > 0
        return np.where(first, self.attainable, np.diff(self.attainable, prepend=0))

    @cached_property
    def _continuous(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=self.kinds) == 0


def _affordable(sizes: Floats) -> Ints:
    """The kinds whose tables are listed: the smallest, which are the most discrete."""
    order = sizes.argsort(kind="stable")
    return np.sort(order[(sizes[order].cumsum() <= _MOST_TABLES) & (sizes[order] <= _MOST_EACH)])


def _fisher_levels(n: Floats, other: Floats, events: Floats) -> Floats:
    """A row for each margin, with its attainable p-values in order, among NaNs. `other` holds all events."""
    most = np.minimum(n, events)
    row, x = np.nonzero(np.arange(most.max() + 1) <= most[:, None])
    mass = np.full((len(n), x.max() + 1), np.inf)
    mass[row, x] = np.exp(log_mass(table(x.astype(np.float64), n[row], other[row], events[row])))
    mass.sort(axis=1)
    last_of_tie = np.diff(mass, append=np.inf) > _TIE * mass
    return np.where(last_of_tie, mass.cumsum(axis=1), np.nan)
