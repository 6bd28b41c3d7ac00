"""Small pieces of prose that messages and reports share."""

import re
from collections.abc import Callable, Sequence

from rundelta.base.urls import with_urls

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, spell: Callable[[str], str] = ascii) -> str:
    """Spell out control characters, so that users' text cannot move a cursor or break a line."""
    return _CONTROLS.sub(lambda found: spell(found[0])[1:-1], with_urls(str(text)))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 run`, `1,200 runs`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def first_few(texts: Sequence[str], most: int) -> str:
    """`a, b, …`."""
    return ", ".join(texts[:most]) + ", …" * (len(texts) > most)
