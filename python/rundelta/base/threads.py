"""Overlapping two pieces of work that spend their time inside DuckDB, Polars or NumPy."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

A = TypeVar("A")
B = TypeVar("B")


def side_by_side(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """If both fail, the first one's error is raised. A process that is limited to one thread gets no second."""
    if pl.thread_pool_size() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()
