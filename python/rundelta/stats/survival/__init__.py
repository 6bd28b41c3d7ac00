"""Life tables, and the Aalen-Johansen incidence of competing events.

A comparison's life table has one row for each condition and each time at which an episode of either run
ended there, sorted by condition and then by time. Times may be discrete or continuous. It is passed as two
`Arm`s, before and after, over the same rows:

    condition  time | events[0]  events[1]  other  censored | the same for the after run
            0   0.0 |         1          0      0         0 | ...
            0   2.5 |         0          0      0         0 |     (only after episodes ended here)
            0  20.0 |         2          1      4         3 |
            1   1.0 |         0          2      1         0 |

- Every episode with an outcome is counted once, and each arm has an episode in every condition.
- `events` has the compared outcomes, `other` the rest, `censored` the episodes last seen running.
- An episode cut at the horizon is `censored` at the horizon. No row lies past it.
- `conditions` is `Segments(rows per condition)`. The times themselves are not needed, only their order.
- An episode is at risk at its own time, so a tie of events and censorings counts the events first.

Results per cell have the shape (events, conditions).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.arrays.segments import Segments


@dataclass(frozen=True)
class Arm:
    """One run's side of a life table. Counts are int64, with the rows along the last axis."""

    conditions: Segments  # how many rows each condition has; the same for both arms
    events: Ints  # shape (events, rows)
    other: Ints
    censored: Ints

    @cached_property
    def ended(self) -> Ints:
        """Per row: the episodes that left, for any reason."""
        return self.events.sum(axis=0) + self.other + self.censored

    @cached_property
    def n(self) -> Ints:
        """Per condition: the episodes."""
        return self.conditions.total(self.ended)

    @cached_property
    def at_risk(self) -> Ints:
        """Per row: the episodes that lasted at least until its time."""
        return self.conditions.spread(np.cumsum(self.n)) - np.cumsum(self.ended) + self.ended


class Incidence(NamedTuple):
    """Per cell, the chance of ending in the event by the horizon.

    For an interval on a change, give both runs' `events` and `size` to `miettinen_nurminen` or, flattened, to
    `stratified_score_interval`. They have the right rate and variance, and without censoring they are the counts.
    """

    rate: Floats
    variance: Floats
    events: Floats  # rate × size
    size: Floats  # the number of uncensored episodes that would tell as much


def incidence_curves(arm: Arm) -> Floats:
    """The incidence of each event up to and including each row's time, with the shape (events, rows).

    Aalen and Johansen (1978). A curve stays level after its arm's last episode.
    """
    counted = arm.events * _weights(arm)
    curves = np.array([arm.conditions.before(row) + row for row in counted]).reshape(counted.shape)
    return np.clip(curves / arm.conditions.spread(arm.n), 0, 1)


def incidence(arm: Arm) -> Incidence:
    """The end of each incidence curve, with its delta-method variance (Marubini and Valsecchi 1995).

    Unless an episode is censored while others go on, these are exactly x/n and the binomial variance.
    """
    conditions, n = arm.conditions, arm.n
    left = arm.at_risk - arm.ended
    early = (arm.censored > 0) & (left > 0)
    if not early.any():
        events, size = np.array(np.broadcast_arrays(conditions.total(arm.events), n), np.float64)
        rate = events / size
        return Incidence(rate, rate * (1 - rate) / size, events, size)
    weights = _weights(arm)
    # Greenwood's sum telescopes between censorings, which leaves a term for each of those.
    greenwood = np.divide(arm.censored, left * (left + arm.censored), out=np.zeros(len(left)), where=early)
    total, square = np.empty((2, len(arm.events), len(n)))
    for event, ends in enumerate(arm.events):
        counted = ends * weights
        total[event] = conditions.total(counted)
        later = conditions.spread(total[event]) - conditions.before(counted) - counted
        square[event] = conditions.total(counted * weights - later**2 * greenwood)
    rate = np.minimum(total / n, 1)
    certain = (rate == 0) | (rate > 1 - 1e-12)
    variance = np.where(certain, 0, (square - total**2 / n) / n**2)
    # A rate of 0 or 1 has no variance to go by: count the episodes that would have been watched to the end.
    watched = n / np.maximum.reduceat(weights, conditions.starts)
    size = np.divide(rate * (1 - rate), variance, out=np.tile(watched, (len(rate), 1)), where=~certain)
    return Incidence(rate, variance, rate * size, size)


def _weights(arm: Arm) -> Floats:
    """The episodes that each ending stands for: the censored pass theirs to those left (Efron 1967)."""
    left = arm.at_risk - arm.ended
    handed = np.divide(arm.censored, left, out=np.zeros(len(left)), where=left > 0)
    return np.exp(arm.conditions.before(np.log1p(handed)))
