"""The chance of passing in k attempts, estimated without bias from n."""

import numpy as np
from numpy.typing import ArrayLike

from rundelta.base.array_types import Array, Floats
from rundelta.stats import hypergeometric
from rundelta.stats.arrays.arguments import at_most, counts, per_distinct
from rundelta.stats.hypergeometric import log_mass


def pass_at_k(passed: ArrayLike, n: ArrayLike, k: ArrayLike) -> Floats:
    """pass@k (Chen et al. 2021): the chance that at least one of `k` attempts passes. NaN when n < k."""
    return per_distinct(_any_drawn, *_attempts(passed, n, k))


def pass_all_k(passed: ArrayLike, n: ArrayLike, k: ArrayLike) -> Floats:
    """pass^k (Yao et al. 2024): the chance that all of `k` attempts pass. NaN when n < k."""
    return per_distinct(_all_drawn, *_attempts(passed, n, k))


def _attempts(passed: ArrayLike, n: ArrayLike, k: ArrayLike) -> tuple[Array, Array, Array]:
    passed, n, k = counts(passed=passed, n=n, k=k)
    at_most("passed", passed, "n", n)
    return passed, n, k


def _any_drawn(passed: Floats, n: Floats, k: Floats) -> Floats:
    return hypergeometric.rounded(0.0 - np.expm1(_log_all_drawn(n - passed, n, k)), k, n)


def _all_drawn(passed: Floats, n: Floats, k: Floats) -> Floats:
    return hypergeometric.rounded(np.exp(_log_all_drawn(passed, n, k)), k, n)


def _log_all_drawn(marked: Floats, n: Floats, k: Floats) -> Floats:
    """log of C(marked, k) / C(n, k)."""
    drawn = np.minimum(k, marked)
    log_chance = np.minimum(log_mass(hypergeometric.table(drawn, marked, n - marked, drawn)), 0)
    return np.select([n < k, marked < k, (k == 0) | (marked == n)], [np.nan, -np.inf, 0], log_chance)
