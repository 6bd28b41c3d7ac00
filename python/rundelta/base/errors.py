"""Expected failures. Each message is one line that names the cause and the way out."""

from collections.abc import Collection, Iterable
from itertools import islice

from rundelta.base.urls import with_urls


class RundeltaError(Exception):
    """A request that rundelta refuses."""

    def __str__(self) -> str:
        return with_urls(super().__str__())


class InputError(RundeltaError, ValueError):
    """A setting, table or document that cannot be used as given."""


class StoreError(RundeltaError):
    """A store, run or artifact that is missing, damaged or of a newer format."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, for a message that offers a choice."""
    shown = [repr(name) for name in islice(names, most + 1)]
    shown = [name if len(name) <= 200 else f"{name[:200]}..." for name in shown]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "") or "none"


def first_line(error: BaseException) -> str:
    """Another library's message, cut to fit inside one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def hides_interrupt(error: BaseException) -> bool:
    """DuckDB raises an error of its own around Ctrl-C, or in its place."""
    in_its_place = type(error) is RuntimeError and str(error) == "Query interrupted"
    return in_its_place or isinstance(error.__cause__ or error.__context__, KeyboardInterrupt)


def require_known(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a keyword that does not exist, and offer those nearest to it."""
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            nearest = get_close_matches(name, known, cutoff=0.7)
            raise InputError(f"there is no option {name!r}: use {listing(nearest or known, 40)}")
