"""The null of independent arms: a condition's pooled episodes are dealt to the arms afresh.

The after arm's counts are then multivariate hypergeometric, and are drawn one event after another. Small
arms invert tabulated distributions with a guide table (Chen and Asau 1974), many times quicker than NumPy.
"""

import numpy as np
from scipy.special import gammaln

from rundelta.base.array_types import Array, Ints
from rundelta.base.errors import InputError
from rundelta.stats.arrays.arguments import MOST_TRIALS
from rundelta.stats.arrays.segments import Segments

_SLOT_BITS, _FINE_BITS = 10, 36  # a uniform's leading bits pick a slot; the rest are drawn only when needed
_UNSETTLED = -1
_LARGEST_TABLED = 2000  # pooled episodes; tables grow with them, and past this cost more than they save
_LOG_FACTORIAL = gammaln(np.arange(_LARGEST_TABLED + 1) + 1.0)


class ArmLabels:
    """A `permutation.Null`."""

    joint: bool = True

    def __init__(self, events_a: Ints, n_a: Ints, events_b: Ints, n_b: Ints) -> None:
        self.pooled, self.n, self.n_b = events_a + events_b, n_a + n_b, n_b
        if self.n.max() >= MOST_TRIALS:
            raise InputError(
                f"the layered report takes under {MOST_TRIALS:,} episodes in a condition: split it by another axis"
            )
        self.scale, self.observed = n_a * n_b, events_b * n_a - events_a * n_b
        self.moves = ((self.pooled > 0) & (self.pooled < self.n)).sum(axis=0) > 0

    def draw(self, conditions: Ints, draws: int, rng: np.random.Generator) -> Array:
        pooled, n, n_b = self.pooled[:, conditions], self.n[conditions], self.n_b[conditions]
        tabled = n.max() <= _LARGEST_TABLED
        kind = np.promote_types(np.min_scalar_type(-int((n * n_b).max()) - 1), np.int16)
        changes = np.empty((len(pooled), len(n), draws), kind)
        left, places = n, np.repeat(n_b.astype(kind)[:, None], draws, axis=1)
        for event in np.argsort(pooled.sum(axis=1), kind="stable"):  # rare first, which keeps tables small
            marked = pooled[event]
            if tabled:
                dealt = _from_tables(marked, left - marked, places, rng)
            else:
                dealt = rng.hypergeometric(marked[:, None], (left - marked)[:, None], places)
            left, places = left - marked, places - dealt
            np.multiply(dealt, n.astype(kind)[:, None], out=changes[event])
            changes[event] -= (marked * n_b).astype(kind)[:, None]
        return changes


def _from_tables(marked: Ints, others: Ints, places: Array, rng: np.random.Generator) -> Array:
    """Per condition and draw, how many marked episodes are among `places` taken at random."""
    fewest = places.min(axis=1).astype(np.int64)
    tables = Segments(places.max(axis=1) - fewest + 1)  # one for each number of places
    shift = tables.starts - fewest
    taken = np.arange(tables.sizes.sum()) - tables.spread(shift)
    values, edges = _distributions(tables.spread(marked), tables.spread(others), taken)

    slot = places + shift.astype(np.int32)[:, None]
    slot <<= _SLOT_BITS
    slot |= _short_words(slot.size, rng).reshape(slot.shape) >> 16 - _SLOT_BITS
    dealt = _guide(values, edges).take(slot)
    unsettled = np.flatnonzero(dealt == _UNSETTLED)
    uniform = slot.take(unsettled).astype(np.int64) << _FINE_BITS | rng.integers(
        2**_FINE_BITS, size=len(unsettled)
    )
    dealt.put(unsettled, values[np.searchsorted(edges, uniform, "right")])
    return dealt


def _short_words(count: int, rng: np.random.Generator) -> Array:
    return rng.bit_generator.random_raw(-(-count // 4)).astype("<u8", copy=False).view("<u2")[:count]


def _distributions(marked: Ints, others: Ints, taken: Ints) -> tuple[Array, Ints]:
    """Hypergeometric distributions laid end to end: each value, and its table's number plus its CDF.

    The sums are in fixed point. Values too far out to show in it are left out.
    """
    size = marked + others
    mean = taken * marked / np.maximum(size, 1)
    reach = 8 * np.sqrt(mean * others * (size - taken) / np.maximum(size - 1, 1) ** 2) + 8
    low = np.maximum(np.maximum(taken - others, 0), mean - reach).astype(np.int64)
    high = np.minimum(np.minimum(taken, marked), mean + reach).astype(np.int64)
    support = Segments(high - low + 1)
    x = np.arange(support.sizes.sum()) + support.spread(low - support.starts)
    log = _LOG_FACTORIAL
    margins = log[marked] + log[others] + log[taken] + log[size - taken] - log[size]
    cells = log[x] + log[support.spread(marked) - x] + log[support.spread(taken) - x]
    cells += log[support.spread(others - taken) + x]
    mass, one = np.exp(support.spread(margins) - cells), 2 ** (_SLOT_BITS + _FINE_BITS)
    weights = (mass * support.spread(one / support.total(mass))).astype(np.int64)
    weights[support.starts + np.rint(mean).astype(np.int64) - low] += one - support.total(weights)
    return x.astype(np.int16), np.cumsum(weights)


def _guide(values: Array, edges: Ints) -> Array:
    """The value of every slot that lies within one step of the CDF."""
    slots = edges >> _FINE_BITS
    guide = np.repeat(values, np.diff(slots, prepend=0))
    guide[slots[edges & 2**_FINE_BITS - 1 > 0]] = _UNSETTLED
    return guide
