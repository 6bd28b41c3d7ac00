"""The kernels of `rundelta.stats` as Polars expressions.

An argument is a column name, an expression or a number. Null gives null. A result takes the name of its
first argument, as is usual in Polars; a pair of results is a struct.
"""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from rundelta import stats

__all__ = [
    "benjamini_hochberg",
    "fisher",
    "fisher_mde",
    "fisher_p_min",
    "fisher_power",
    "holm",
    "mcnemar",
    "mcnemar_mde",
    "mcnemar_p_min",
    "mcnemar_power",
    "miettinen_nurminen",
    "pass_all_k",
    "pass_at_k",
    "tango",
    "wilson",
]

Column = str | pl.Expr | float
_INTERVAL, _LIMITS = ("lo", "hi"), ("rise", "fall")


def fisher(events_a: Column, n_a: Column, events_b: Column, n_b: Column) -> pl.Expr:
    """Fisher's exact two-sided p for independent arms."""
    return _apply(stats.fisher, events_a, n_a, events_b, n_b)


def mcnemar(n10: Column, n01: Column) -> pl.Expr:
    """McNemar's exact two-sided p, from the pairs with the event in A only and in B only."""
    return _apply(stats.mcnemar, n10, n01)


def wilson(events: Column, n: Column, level: Column = 0.95) -> pl.Expr:
    """Wilson's interval for a rate, as a struct of `lo` and `hi`."""
    return _apply(stats.wilson, events, n, level, fields=_INTERVAL)


def miettinen_nurminen(
    events_a: Column, n_a: Column, events_b: Column, n_b: Column, level: Column = 0.95
) -> pl.Expr:
    """The interval for B's rate minus A's in independent arms, as a struct of `lo` and `hi`."""
    return _apply(stats.miettinen_nurminen, events_a, n_a, events_b, n_b, level, fields=_INTERVAL)


def tango(n10: Column, n01: Column, pairs: Column, level: Column = 0.95) -> pl.Expr:
    """The interval for B's rate minus A's in matched pairs, as a struct of `lo` and `hi`."""
    return _apply(stats.tango, n10, n01, pairs, level, fields=_INTERVAL)


def benjamini_hochberg(p: Column) -> pl.Expr:
    """Benjamini-Hochberg q-values. The family is the column's non-null values, or the group's."""
    return _apply(stats.benjamini_hochberg, p, elementwise=False)


def holm(p: Column) -> pl.Expr:
    """Holm's adjusted p-values. The family is the column's non-null values, or the group's."""
    return _apply(stats.holm, p, elementwise=False)


def fisher_p_min(n_a: Column, n_b: Column) -> pl.Expr:
    """The least p that Fisher's test can give with arms of these sizes."""
    return _apply(stats.fisher_p_min, n_a, n_b)


def mcnemar_p_min(pairs: Column) -> pl.Expr:
    """The least p that McNemar's test can give with this many pairs."""
    return _apply(stats.mcnemar_p_min, pairs)


def fisher_mde(
    events_a: Column, n_a: Column, n_b: Column, alpha: Column = 0.05, power: Column = 0.8
) -> pl.Expr:
    """The least changes that Fisher's test detects, as a struct of `rise` and `fall`."""
    return _apply(stats.fisher_mde, events_a, n_a, n_b, alpha, power, fields=_LIMITS)


def mcnemar_mde(events_a: Column, pairs: Column, alpha: Column = 0.05, power: Column = 0.8) -> pl.Expr:
    """The least changes that McNemar's test detects, as a struct of `rise` and `fall`."""
    return _apply(stats.mcnemar_mde, events_a, pairs, alpha, power, fields=_LIMITS)


def fisher_power(rate_a: Column, rate_b: Column, n_a: Column, n_b: Column, alpha: Column = 0.05) -> pl.Expr:
    """The exact chance that Fisher's test flags the change between two true rates."""
    return _apply(stats.fisher_power, rate_a, rate_b, n_a, n_b, alpha)


def mcnemar_power(p10: Column, p01: Column, pairs: Column, alpha: Column = 0.05) -> pl.Expr:
    """The exact chance that McNemar's test flags the change, given the chances of each discordant pair."""
    return _apply(stats.mcnemar_power, p10, p01, pairs, alpha)


def pass_at_k(passed: Column, n: Column, k: Column) -> pl.Expr:
    """pass@k: the unbiased chance that at least one of `k` attempts passes. Null when n < k."""
    return _apply(stats.pass_at_k, passed, n, k)


def pass_all_k(passed: Column, n: Column, k: Column) -> pl.Expr:
    """pass^k: the unbiased chance that all of `k` attempts pass. Null when n < k."""
    return _apply(stats.pass_all_k, passed, n, k)


def _apply(
    kernel: Callable[..., Any], *arguments: Column, fields: tuple[str, ...] = (), elementwise: bool = True
) -> pl.Expr:
    def call(columns: Sequence[pl.Series]) -> pl.Series:
        result = kernel(*((c.cast(pl.Float64) if c.dtype.is_decimal() else c).to_numpy() for c in columns))
        series = [pl.Series(values, nan_to_null=True) for values in (result if fields else [result])]
        return pl.DataFrame(dict(zip(fields, series, strict=True))).to_struct() if fields else series[0]

    dtype = pl.Struct(dict.fromkeys(fields, pl.Float64)) if fields else pl.Float64
    columns = [column if isinstance(column, str | pl.Expr) else pl.lit(column) for column in arguments]
    return pl.map_batches(columns, call, dtype, is_elementwise=elementwise)
