"""Score intervals for a rate and for a change in rate. Counts may be fractional."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from rundelta.base.array_types import Array, Floats
from rundelta.stats.arrays.arguments import at_most, counts, inner_share, per_distinct
from rundelta.stats.arrays.columns import clip, keep
from rundelta.stats.arrays.roots import Curves, find_root

Interval = tuple[Floats, Floats]


def wilson(events: ArrayLike, n: ArrayLike, level: ArrayLike = 0.95) -> Interval:
    """Wilson's (1927) interval `(lo, hi)` for a rate. No trials give (0, 1)."""
    events, n = counts(events=events, n=n, whole=False)
    at_most("events", events, "n", n)
    return per_distinct(_wilson, events, n, inner_share("level", level), outputs=2)


def miettinen_nurminen(
    events_a: ArrayLike, n_a: ArrayLike, events_b: ArrayLike, n_b: ArrayLike, level: ArrayLike = 0.95
) -> Interval:
    """Miettinen and Nurminen's (1985) interval `(lo, hi)` for B's rate minus A's, in independent arms.

    An empty arm gives (-1, 1).
    """
    events_a, n_a, events_b, n_b = counts(events_a=events_a, n_a=n_a, events_b=events_b, n_b=n_b, whole=False)
    at_most("events_a", events_a, "n_a", n_a)
    at_most("events_b", events_b, "n_b", n_b)
    return per_distinct(
        _miettinen_nurminen, events_a, n_a, events_b, n_b, inner_share("level", level), outputs=2
    )


def tango(n10: ArrayLike, n01: ArrayLike, pairs: ArrayLike, level: ArrayLike = 0.95) -> Interval:
    """Tango's (1998) interval `(lo, hi)` for B's rate minus A's, in matched pairs.

    `n10` pairs have the event in A only and `n01` in B only. No pairs give (-1, 1).
    """
    n10, n01, pairs = counts(n10=n10, n01=n01, pairs=pairs, whole=False)
    at_most("n10 + n01", n10 + n01, "pairs", pairs)
    return per_distinct(_tango, n10, n01, pairs, inner_share("level", level), outputs=2)


def constrained_variance(
    delta: Floats, events_a: Floats, n_a: Floats, events_b: Floats, n_b: Floats
) -> Floats:
    """Miettinen and Nurminen's variance of the observed change when the true one is `delta`.

    It includes their factor N / (N - 1). The arrays broadcast and are not checked.
    """
    # Name the arms so that the second is higher, and count whichever outcome is rarer.
    total = n_a + n_b
    common = 2 * (events_a + events_b) > total
    events_a, events_b = np.abs(common * n_a - events_a), np.abs(common * n_b - events_b)
    swap = (delta < 0) != common
    x_low, x_high = np.where(swap, events_b, events_a), np.where(swap, events_a, events_b)
    n_low, n_high = np.where(swap, n_b, n_a), np.where(swap, n_a, n_b)
    gap = np.abs(delta)
    low = _lower_rate(gap, x_low, n_low, x_high, n_high)
    return (low * (1 - low) / n_low + (low + gap) * (1 - gap - low) / n_high) * total / (total - 1)


def _lower_rate(gap: Floats, x_low: Floats, n_low: Floats, x_high: Floats, n_high: Floats) -> Floats:
    """The likeliest rate of the lower arm, given the gap: the middle root of a cubic."""
    total, room = n_low + n_high, 1 - gap
    c2 = ((n_low - x_low - x_high) - room * (total + n_low)) / (3 * total)
    c1 = (x_low * (room - gap) + room * (n_high - n_low * gap) - (n_high - x_high)) / total
    c0 = x_low * gap * room / total
    # The cosine formula loses half its digits on two small roots, which rare events bring.
    # So it gives an outer root, and Vieta's formulas give the quadratic that remains.
    side = np.where(c2 > 0, -1.0, 1.0)
    radius = side * np.sqrt(np.maximum(c2 * c2 - c1 / 3, 1e-100))
    cosine = clip((c2 * (c1 / 2 - c2 * c2) - c0 / 2) / (radius * radius * radius), -1, 1)
    outer = 2 * radius * np.cos(np.arccos(cosine) / 3) - c2
    product = -c0 / outer
    centre = (c1 - product) / (2 * outer)
    return clip(centre + side * np.sqrt(np.abs(centre * centre - product)), 0, room)


def paired_variance(delta: Floats, n10: Floats, n01: Floats, pairs: Floats) -> Floats:
    """Tango's variance, mirrored for a negative `delta` so that no terms cancel."""
    gap, against = np.abs(delta), np.where(delta < 0, n01, n10)
    spread, discordant = gap * (1 - gap), n10 + n01
    w = (2 * (pairs + against) - discordant) * gap - discordant
    return ((np.sqrt(w * w + 8 * pairs * against * spread) - w) / (2 * pairs) + spread) / pairs


def quantile(level: Floats | float) -> Floats:
    """The standard errors that an interval at this level reaches on each side."""
    return np.asarray(-ndtri((1 - np.float64(level)) / 2))


def _wilson(events: Floats, n: Floats, level: Floats) -> Interval:
    z = quantile(level)
    reach = events + z * z / 2 + z * np.sqrt(events * np.maximum(n - events, 0) / n + z * z / 4)
    # The two bounds multiply to events² / (n (n + z²)), which gives the lower without cancellation.
    low, high = events * events / (n * reach), np.minimum(reach / (n + z * z), 1)
    return np.where(events > 0, low, 0), np.where(events < n, high, 1)


def _miettinen_nurminen(
    events_a: Floats, n_a: Floats, events_b: Floats, n_b: Floats, level: Floats
) -> Interval:
    rate_a, rate_b = events_a / n_a, events_b / n_b
    (low_a, high_a), (low_b, high_b) = _wilson(events_a, n_a, level), _wilson(events_b, n_b, level)
    # Newcombe's hybrid interval is a close first guess.
    squares = (high_a - rate_a) ** 2 + (rate_b - low_b) ** 2, (rate_a - low_a) ** 2 + (high_b - rate_b) ** 2
    estimate = np.where(n_a + n_b > 1, rate_b - rate_a, np.nan)

    def variance(delta: Floats, rows: Array) -> Floats:
        return constrained_variance(delta, *keep(rows, events_a, n_a, events_b, n_b))

    return score_interval(estimate, variance, quantile(level), np.sqrt(squares))


def _tango(n10: Floats, n01: Floats, pairs: Floats, level: Floats) -> Interval:
    estimate, z = (n01 - n10) / pairs, quantile(level)
    guess = z * np.sqrt(n10 + n01 - pairs * estimate**2 + z * z) / (pairs + z * z)

    def variance(delta: Floats, rows: Array) -> Floats:
        return paired_variance(delta, *keep(rows, n10, n01, pairs))

    return score_interval(estimate, variance, z, guess)


def score_interval(estimate: Floats, variance: Curves, z: Floats, reach: Floats) -> Interval:
    """The changes within `z` standard errors of the estimate, or all of them where that is NaN.

    `variance` is the estimate's, given a true change. `reach` guesses how far the interval goes down and up.
    """
    # One search for each problem's way down, then one for its way up.
    problems = np.broadcast_arrays([[-1], [1]], np.arange(len(estimate)), clip(estimate, -1, 1), z, reach)
    side, problem, estimate, z, reach = (both.ravel() for both in problems)

    def excess(distance: Floats, rows: Array) -> Floats:
        return distance / np.sqrt(variance(estimate[rows] + side[rows] * distance, problem[rows])) - z[rows]

    room = 1 - side * estimate
    distance = find_root(excess, np.zeros_like(z), -z, room, reach)
    low, high = np.where(distance < room, estimate + side * distance, side).reshape(2, -1)
    return low, high
