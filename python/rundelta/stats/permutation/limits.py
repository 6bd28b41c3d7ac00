"""The least rise, shared by a group of conditions, that the layered report would find there."""

import numpy as np
from scipy.special import ndtr, ndtri

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.limits.grid import STEP, STEPS, last_step


def group_mde(events_a: Ints, n_a: Ints, n_b: Ints, group: Ints, q: float, power: float) -> Floats:
    """Per group, the largest limit over the events, or 1 where one has none.

    Power is the normal approximation to the chance that both the root and the group reject on location.
    """
    size, seen = int(group.max()) + 1, n_a > 0
    z_group, z_root = -ndtri(q / np.array([2 * size, 4 * len(events_a)]))
    limits = np.zeros(size)
    for events in events_a:
        rise = _Rise(events[seen] / n_a[seen], n_a[seen], n_b[seen], group[seen], size, z_group, z_root)
        limits = np.maximum(limits, rise.limit(power))
    return limits


class _Rise:
    """Every rate of one group rises by t, as far as it has room.

    The total's mean and variance are piecewise quadratic in t, so sums over the conditions in order of
    room give them in constant time.
    """

    def __init__(
        self, rate: Floats, n_a: Ints, n_b: Ints, group: Ints, size: int, z_group: float, z_root: float
    ) -> None:
        self.z_group, self.z_root = z_group, z_root
        spread, steps = rate * (1 - rate), last_step(1 - rate).astype(np.int64)
        self.base = np.bincount(group, spread / n_a, size)
        null = np.bincount(group, spread * (1 / n_a + 1 / n_b), size)
        self.elsewhere = null.sum() - null
        self.last = np.zeros(size, np.int64)
        np.maximum.at(self.last, group, steps)

        keys = group * (STEPS + 1) + steps
        order = np.argsort(keys, kind="stable")
        self.keys, self.edges = keys[order], np.searchsorted(group[order], np.arange(size + 1))
        terms = np.array([1 - rate, spread / n_b, (1 - 2 * rate) / n_b, 1 / n_b])[:, order]
        self.room, *self.variance = np.pad(terms.cumsum(axis=1), [(0, 0), (1, 0)])

    def least_power(self, groups: Ints, low: Ints, high: Ints) -> Floats:
        """A lower bound over these steps, which at a single step is the power itself."""
        t, start, stop = low * STEP, self.edges[groups], self.edges[groups + 1]
        rising = np.searchsorted(self.keys, groups * (STEPS + 1) + low)
        mean = self.room[rising] - self.room[start] + t * (stop - rising)
        constant, linear, square = (sums[stop] - sums[rising] for sums in self.variance)
        growth = (high - low) * STEP * np.maximum(1 - 2 * t, 0) * square
        variance = self.base[groups] + np.maximum(constant + t * linear - t * t * square, 0) + growth
        with np.errstate(divide="ignore"):
            alone, in_grid = mean / np.sqrt(variance), mean / np.sqrt(variance + self.elsewhere[groups])
        return ndtr(alone - self.z_group) * ndtr(in_grid - self.z_root)

    def limit(self, power: float) -> Floats:
        """Power can dip, so walk down from the last step, in strides over which it is sure to hold."""
        top, groups = self.last.copy(), np.flatnonzero(self.last > 0)
        groups = groups[self.least_power(groups, top[groups], top[groups]) >= power]
        stride = (top[groups] + 1) // 2
        while len(groups):
            high = top[groups]
            low = np.maximum(high - stride + 1, 1)
            holds = self.least_power(groups, low, high) >= power
            top[groups] = np.where(holds, low - 1, high)
            stride = np.where(holds, stride + stride // 4 + 1, (high - low + 1) // 2)
            going = (top[groups] > 0) & (stride > 0)
            groups, stride = groups[going], stride[going]
        return np.where(top < self.last, (top + 1) / STEPS, 1.0)
