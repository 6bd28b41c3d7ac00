"""Exact power and detection limits of McNemar's test.

Power is a binomial mean over the number of discordant pairs. Given that number, the chance of a flag
is a binomial tail, and each follows from the one before by a single term.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, gammaln, ndtri

from rundelta.base.array_types import Array, Floats
from rundelta.stats.arrays.arguments import (
    LEAST_ALPHA,
    at_most,
    broadcast_shape,
    counts,
    inner_share,
    per_distinct,
    share,
)
from rundelta.stats.arrays.columns import accumulate, clip
from rundelta.stats.arrays.roots import first_true
from rundelta.stats.exact import sign_test
from rundelta.stats.limits import binomial, grid

_TILE = 2**10


def mcnemar_mde(
    events_a: ArrayLike, pairs: ArrayLike, alpha: ArrayLike = 0.05, power: ArrayLike = 0.8
) -> tuple[Floats, Floats]:
    """The least `(rise, fall)` from A's rate that McNemar's test flags at `alpha` with this `power`.

    Each is the first multiple of 0.0001 from which exact power stays at or above the target, or NaN.
    The two sides of a pair are taken as independent.
    """
    events_a, pairs = counts(events_a=events_a, pairs=pairs)
    at_most("events_a", events_a, "pairs", pairs)
    alpha, power = inner_share("alpha", alpha, LEAST_ALPHA), inner_share("power", power)
    return per_distinct(_limits, alpha, pairs, events_a, power, outputs=2)


def mcnemar_power(p10: ArrayLike, p01: ArrayLike, pairs: ArrayLike, alpha: ArrayLike = 0.05) -> Floats:
    """The exact chance that McNemar's test gives p < `alpha` with the change pointing the true way.

    A pair has the event in A only with chance `p10`, and in B only with chance `p01`.
    """
    p10, p01 = share("p10", p10), share("p01", p01)
    broadcast_shape(p10, p01)
    at_most("p10 + p01", p10 + p01, "1", np.ones(()))
    against, towards = np.minimum(p10, p01), np.maximum(p10, p01)
    return per_distinct(
        _power, inner_share("alpha", alpha, LEAST_ALPHA), *counts(pairs=pairs), against, towards
    )


def _limits(alpha: Floats, pairs: Floats, events_a: Floats, target: Floats) -> Floats:
    # Power only grows with B's rate: an event added to B never raises the p of a rise.
    base = np.concatenate([events_a / pairs, 1 - events_a / pairs])
    pairs, alpha, target = np.tile([pairs, alpha, target], 2)

    def power_at(rate: Floats, rows: Array) -> Floats:
        return _power(alpha[rows], pairs[rows], base[rows] * np.maximum(1 - rate, 0), (1 - base[rows]) * rate)

    return grid.change(grid.first_step(power_at, base, pairs, pairs, alpha, target), base).reshape(2, -1)


def _power(alpha: Floats, pairs: Floats, against: Floats, towards: Floats) -> Floats:
    result = np.empty(len(alpha))
    for level in set(alpha.tolist()):
        rows = alpha == level
        result[rows] = _power_at_level(level, pairs[rows], against[rows], towards[rows])
    return clip(result, 0, 1)


def _power_at_level(alpha: float, pairs: Floats, against: Floats, towards: Floats) -> Floats:
    contrary = np.fmax(against / (against + towards), 1e-300)

    def chance_of_flag(first: Array, height: int, rows: Array) -> Floats:
        (allowed, before, sign, by_theta, by_rest), start = _edge(alpha, first, height)
        theta, k, j, at = contrary[rows], allowed[start], before[start], start + np.arange(height)[:, None]
        terms = by_theta.take(at, mode="clip")
        terms *= theta
        terms += by_rest.take(at, mode="clip") * (1 - theta)
        log_ways = np.where(k > 0, gammaln(first) - gammaln(k) - gammaln(first - k + 1), 0)
        terms[0] = np.exp(log_ways + j * np.log(theta) + (first - j) * np.log1p(-theta))
        accumulate(np.multiply, terms)
        terms *= sign.take(at, mode="clip")
        terms[0] = np.where(k > 0, 1 - betainc(k, first - k + 1, theta), 0)
        return accumulate(np.add, terms)

    return binomial.expectation(chance_of_flag, pairs, against + towards)


def _edge(alpha: float, first: Array, height: int) -> tuple[Floats, Array]:
    """The rows of `_tile` over `height` totals from each of `first`, and where each of those starts."""
    low, offset = np.divmod(first, _TILE)
    tiles = sorted(
        {tile + k for tile in set(low.tolist()) for k in range((offset.max() + height) // _TILE + 1)}
    )
    table = np.concatenate([_tile(alpha, tile) for tile in tiles], axis=1)
    return table, np.searchsorted(tiles, low) * _TILE + offset


@lru_cache(maxsize=1024)
def _tile(alpha: float, tile: int) -> Floats:
    """For each discordant total: how many minority counts are flagged, and the term that moves the tail.

    With k flagged at total t and j at t - 1, the tail gains C(t - 1, k - 1) θ^j (1 - θ)^(t - j) if k > j,
    and loses it otherwise. The rows are k, j, that sign, and the term over the one before as a multiple of
    θ and of 1 - θ.
    """
    totals = np.arange(tile * _TILE - 2, (tile + 1) * _TILE, dtype=np.float64)
    allowed = _flagged_minorities(np.maximum(totals, 0), alpha)
    t, k, j, grew = totals[2:], allowed[2:], allowed[1:-1], allowed[1:-1] > allowed[:-2]
    ways = np.where(j > 0, (t - 1) / np.where(k > j, j, t - k), 1)
    return np.stack([k, j, np.where(k > j, 1, -1) * (k > 0), ways * grew, ways * ~grew])


def _flagged_minorities(totals: Floats, alpha: float) -> Floats:
    """How many minority counts (0, 1...) give p < alpha."""
    # Cornish and Fisher's expansion leaves few totals in doubt, and the test itself decides those.
    z, root = -ndtri(np.float64(alpha / 2)), np.sqrt(np.maximum(totals, 1))
    guess = (totals + 1 - z * root + z * (z * z - 1) / (12 * root)) / 2
    doubt = 1e-6 + (1 + z**5 / 50) / root**3
    low, high = (clip(np.floor(guess + side), 0, totals // 2) for side in (-doubt, doubt))
    return first_true(lambda count, rows: sign_test(count, totals[rows] - count) >= alpha, low, high)
