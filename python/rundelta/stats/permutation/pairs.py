"""The null of matched pairs: each pair trades arms on a fair coin.

Every pair with two different outcomes gets a bit, so one random word swaps 64 pairs, for all events at once.
"""

from typing import NamedTuple

import numpy as np

from rundelta.base.array_types import Array, Ints
from rundelta.stats.arrays.segments import Segments

_MOST_BITS = 2048  # past this many pairs in a condition, a binomial draw for each kind is quicker
_ALL = np.uint64(2**64 - 1)


class Kinds(NamedTuple):
    """How many pairs of a condition hold two given outcomes, in either order. Sorted by condition.

    An outcome is an event's number, or the number of events for any other outcome.
    """

    condition: Ints
    first: Ints
    second: Ints
    pairs: Ints


class PairSwaps:
    """A `permutation.Null`. `gain` is n01 − n10 per cell."""

    def __init__(self, kinds: Kinds, gain: Ints, pairs: Ints, *, joint: bool = True) -> None:
        self.kinds, self.observed, self.scale, self.joint = kinds, gain, np.maximum(pairs, 1), joint
        self.bits = np.bincount(kinds.condition, kinds.pairs, len(pairs)).astype(np.int64)
        self.moves = self.bits > 0
        self.words = Segments(np.where(self.bits <= _MOST_BITS, -(-self.bits // 64), 0))
        self.involved, self.as_second = self._masks()

    def _masks(self) -> tuple[Array, Array]:
        """Per event and word: the pairs that hold the event, and those that hold it as their second."""
        small = self.bits[self.kinds.condition] <= _MOST_BITS
        condition, first, second, pairs = (column[small] for column in self.kinds)
        before = np.cumsum(pairs) - pairs
        start = 64 * self.words.starts[condition] + before - before[np.searchsorted(condition, condition)]
        pieces = Segments((start + pairs - 1) // 64 - start // 64 + 1)  # a kind can span words
        word = pieces.spread(start // 64 - pieces.starts) + np.arange(pieces.sizes.sum())
        low = np.maximum(pieces.spread(start) - 64 * word, 0)
        high = np.minimum(pieces.spread(start + pairs) - 64 * word, 64)
        bits = _ALL >> (64 - high + low).astype(np.uint64) << low.astype(np.uint64)
        masks = np.zeros((2, len(self.observed) + 1, self.words.sizes.sum()), np.uint64)
        for mask, outcome in zip(masks, (first, second), strict=True):
            np.bitwise_or.at(mask, (pieces.spread(outcome), word), bits)
        return (masks[0] | masks[1])[:-1], masks[1, :-1]

    def draw(self, conditions: Ints, draws: int, rng: np.random.Generator) -> Array:
        bits, words = self.bits[conditions], self.words.sizes[conditions]
        kind = np.min_scalar_type(-int(bits.max()) - 1)
        gains = np.zeros((len(self.observed), len(conditions), draws), kind)
        for place in range(words.max()):
            rows = slice(None) if words.min() > place else np.flatnonzero(words > place)
            self._swap_words(gains, rows, self.words.starts[conditions[rows]] + place, rng)
        for row in np.flatnonzero(words == 0):
            gains[:, row] = self._swap_many(conditions[row], draws, rng)
        return gains

    def _swap_words(self, gains: Array, rows: slice | Ints, words: Ints, rng: np.random.Generator) -> None:
        coins = rng.bit_generator.random_raw((len(words), gains.shape[2]))
        landed = np.empty_like(coins)
        for event, (involved, as_second) in enumerate(
            zip(self.involved[:, words, None], self.as_second[:, words, None], strict=True)
        ):
            np.bitwise_and(coins, involved, out=landed)
            if as_second.any():
                landed ^= as_second
            in_after = np.bitwise_count(landed).view(np.int8)
            gains[event, rows] += in_after - (np.bitwise_count(involved).view(np.int8) - in_after)

    def _swap_many(self, condition: int, draws: int, rng: np.random.Generator) -> Ints:
        gains = np.zeros((len(self.observed) + 1, draws), np.int64)
        for kind in range(*np.searchsorted(self.kinds.condition, [condition, condition + 1])):
            pairs = self.kinds.pairs[kind]
            gain = 2 * rng.binomial(pairs, 0.5, draws) - pairs
            gains[self.kinds.first[kind]] += gain
            gains[self.kinds.second[kind]] -= gain
        return gains[:-1]
