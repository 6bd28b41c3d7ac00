"""The chance of a 2×2 table given its margins: a ratio of factorials, which must not lose their digits."""

from functools import cache

import numpy as np

from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.columns import total

TABULATED = 2**15  # tables of fewer episodes look their factorials up


@cache
def _log_factorials(count: int) -> Array:
    """log k! as a whole power of two (the real part) and the log of the rest, so that sums lose no digits."""
    k = np.maximum(np.arange(float(count)), 1)
    power = np.log2(k).cumsum().astype(np.int32)
    factor = np.ldexp(k, -np.diff(power, prepend=0))
    rest = factor.cumprod()
    # Splitting one factor in two gives each product's rounding error exactly (Dekker 1971).
    head = rest[:-1].astype(np.float32)
    error = (head * factor[1:] - rest[1:]) + (rest[:-1] - head) * factor[1:]
    return power + 1j * (np.log(rest) + np.append(0, (error / rest[1:]).cumsum()))


def log_mass(cells: Floats) -> Floats:
    """The log of each table's chance. The rows are the cells of one diagonal, then those of the other."""
    a, d, b, c = cells.astype(np.intp)
    top, bottom = a + b, c + d
    size = top + bottom
    large = size >= TABULATED
    known = _log_factorials(max(2 ** int((size * ~large).max(initial=0)).bit_length(), 2**10))
    logs = known.take(top, mode="clip")
    for margin in bottom, a + c, b + d:
        logs += known.take(margin, mode="clip")
    for count in size, a, b, c, d:
        logs -= known.take(count, mode="clip")
    result = logs.real * np.log(2) + logs.imag
    if large.any():
        result[large] = _log_mass_by_deviance(cells.compress(large, axis=1))
    return result


@np.errstate(divide="ignore", invalid="ignore")
def _log_mass_by_deviance(cells: Floats) -> Floats:
    """As in Loader (2000), the factorials' huge leading terms are cancelled on paper."""
    a, d, b, c = cells.astype(np.int64)
    rows, columns = cells + cells[[2, 3, 0, 1]], cells + cells[::-1]
    excess = np.outer([1, 1, -1, -1], a * d - b * c)
    # fmax replaces the log 0 or NaN of an empty cell, whose term is 0.
    terms = cells * np.log1p(np.fmax(excess / (rows * columns), 2**-53 - 1)) + _rest(cells)
    return total(_rest(rows[:2]) + _rest(columns[:2])) - _rest(rows[0] + rows[1]) - total(terms)


def _stirling_series(k: Floats) -> Floats:
    r = 1 / (k * k)
    series = 1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * 691 / 360360))))
    return np.log(2 * np.pi * k) / 2 + series / k


_FEW = np.arange(1.0, 12)
_RESTS = np.concatenate([[0], np.log(_FEW.cumprod() / _FEW**_FEW * np.exp(_FEW))])


def _rest(k: Floats) -> Floats:
    """log k! less its leading terms, k log k - k."""
    return np.where(k < len(_RESTS), _RESTS.take(k.astype(np.intp), mode="clip"), _stirling_series(k))
