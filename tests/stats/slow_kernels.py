"""The kernels' definitions, written plainly in exact or many-digit arithmetic."""

from bisect import bisect_right
from fractions import Fraction
from functools import cache
from itertools import accumulate
from math import comb

import mpmath
import numpy as np
from scipy.special import gammaln, xlog1py, xlogy
from scipy.stats import binom

from rundelta import stats

mp = mpmath.MPContext()
mp.dps = 40


@cache
def fisher_margin(n_a, n_b, events):
    """The p of every table with this total, by A's count."""
    possible = range(max(0, events - n_b), min(n_a, events) + 1)
    ways = {x: comb(n_a, x) * comb(n_b, events - x) for x in possible}
    ordered = sorted(ways.values())
    sums = list(accumulate(ordered))
    return {x: Fraction(sums[bisect_right(ordered, own) - 1], sums[-1]) for x, own in ways.items()}


def fisher(events_a, n_a, events_b, n_b):
    return fisher_margin(n_a, n_b, events_a + events_b)[events_a]


def fisher_by_window(events_a, n_a, events_b, n_b, reach):
    """Fisher's p for huge arms, over the counts within `reach` of the one seen."""
    events = events_a + events_b
    low, high = max(0, events - n_b, events_a - reach), min(n_a, events, events_a + reach)
    mass = [mp.mpf(1)]
    for x in range(low, high):
        mass.append(mass[-1] * ((n_a - x) * (events - x)) / ((x + 1) * (n_b - events + x + 1)))
    limit = mass[events_a - low] * (1 + mp.mpf("1e-14"))
    return mp.fsum(m for m in mass if m <= limit) / mp.fsum(mass)


@cache
def mcnemar(n10, n01):
    total = n10 + n01
    return min(1, Fraction(2 * sum(comb(total, k) for k in range(min(n10, n01) + 1)), 2**total))


def bisect(rising, low, high):
    low, high = mp.mpf(low), mp.mpf(high)
    for _ in range(62):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return (low + high) / 2


def score_interval(estimate, variance, level):
    z_squared = 2 * mp.erfinv(level) ** 2
    low = (
        bisect(lambda d: z_squared * variance(d) - (d - estimate) ** 2, -1, estimate) if estimate > -1 else -1
    )
    high = bisect(lambda d: (d - estimate) ** 2 - z_squared * variance(d), estimate, 1) if estimate < 1 else 1
    return float(low), float(high)


def miettinen_nurminen(x_a, n_a, x_b, n_b, level):
    def variance(d):
        def descent(a):
            return (n_a * a - x_a) * (a + d) * (1 - a - d) + (n_b * (a + d) - x_b) * a * (1 - a)

        a = bisect(descent, max(0, -d), min(1, 1 - d))
        return (a * (1 - a) / n_a + (a + d) * (1 - a - d) / n_b) * (n_a + n_b) / (n_a + n_b - 1)

    return score_interval(mp.mpf(x_b) / n_b - mp.mpf(x_a) / n_a, variance, level)


def tango(n10, n01, pairs, level):
    def variance(d):
        w = (2 * pairs - mp.mpf(n01) + n10) * d - n10 - n01
        return ((mp.sqrt(abs(w * w + 8 * d * (1 - d) * pairs * n10)) - w) / (2 * pairs) + d * (1 - d)) / pairs

    return score_interval((mp.mpf(n01) - n10) / pairs, variance, level)


@cache
def fisher_rises(n_a, n_b, alpha):
    """Whether each table is flagged as a rise. Large designs use the fast p, which is tested apart."""
    a, b = np.mgrid[: n_a + 1, : n_b + 1]
    if n_a + n_b > 200:
        p = stats.fisher(a, n_a, b, n_b)
    else:
        p = np.array([[float(fisher(i, n_a, j, n_b)) for j in range(n_b + 1)] for i in range(n_a + 1)])
    return (p < alpha) & (b * n_a > a * n_b)


def chances(n, rates):
    k, rates = np.arange(n + 1), np.clip(rates, 0, 1)[..., None]
    return np.exp(
        gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + xlogy(k, rates) + xlog1py(n - k, -rates)
    )


def fisher_power(rate_a, rates_b, n_a, n_b, alpha):
    """Summed by parts over B's count, which is quick when A is small."""
    steps = np.diff(chances(n_a, rate_a) @ fisher_rises(n_a, n_b, alpha), prepend=0)
    at = np.flatnonzero(steps)
    return binom.sf(at - 1, n_b, np.clip(rates_b, 0, 1)[..., None]) @ steps[at]


def mcnemar_power(p10, p01, pairs, alpha):
    power, discordant = 0, chances(pairs, p10 + p01)
    for total in range(pairs + 1):
        flagged = sum(float(mcnemar(k, total - k)) < alpha for k in range(total // 2))
        power += discordant[..., total] * binom.cdf(flagged - 1, total, np.clip(p10 / (p10 + p01), 0, 1))
    return power


def limits(power_at, base, target):
    """The rise and the fall, from the power at every point of the grid."""

    def rise(base):
        steps = np.arange(1, int((1 - base) / 1e-4 + 1e-9) + 1) * 1e-4
        stays = np.logical_and.accumulate((power_at(base, base + steps) >= target)[::-1])[::-1]
        return steps[stays][0] if stays.any() else np.nan

    return rise(base), rise(1 - base)


def fisher_mde(events_a, n_a, n_b, alpha, power):
    return limits(lambda a, b: fisher_power(a, b, n_a, n_b, alpha), events_a / n_a, power)


def mcnemar_mde(events_a, pairs, alpha, power):
    return limits(lambda a, b: mcnemar_power(a * (1 - b), (1 - a) * b, pairs, alpha), events_a / pairs, power)
