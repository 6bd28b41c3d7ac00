"""Refusing to work in a forked process, where Polars would wait for ever on threads that were left behind."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from rundelta.base.errors import RundeltaError

_had_threads = _lost_threads = False


class NeedsThreads:
    """Its methods and lazy attributes refuse in such a process, at no cost in any other."""


def require_threads() -> None:
    if _lost_threads:
        raise RundeltaError(
            "this process was forked after Polars had started its threads, and would hang: "
            'start workers with multiprocessing.get_context("spawn")'
        )


def _polars_has_threads() -> bool:
    """Whether by our work or the caller's. A fork before its first query is safe, but only Linux can tell."""
    if "polars" not in sys.modules or sys.platform != "linux":
        return "polars" in sys.modules
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has ended
            if name.read_bytes() == b"polars-0\n":
                return True
    return False


def _before_fork() -> None:
    global _had_threads
    _had_threads = _had_threads or _polars_has_threads()


def _refusing(self: object, name: str) -> Any:
    if not name.startswith("__") and name not in vars(self):
        require_threads()
    return object.__getattribute__(self, name)


def _in_child() -> None:
    global _lost_threads
    if _lost_threads := _had_threads:
        NeedsThreads.__getattribute__ = _refusing


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
