"""Columns and labels as users name them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from rundelta.base.canonical import digest

Label = str | bool | float
Labels = Label | Iterable[Label] | None
Names = str | Iterable[str] | None

SOURCE_FILE = "source_file"  # the column that tells apart the files of one source
SAME_TWICE = "Both sides are the same run, so nothing can differ."
REPEATED_KEY = "add the axis that tells them apart, or leave out --pair-by"


def listed(value: Any) -> list[Any]:
    """None, one value or several, as a list without repeats."""
    if value is None:
        return []
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return list(dict.fromkeys(value)) if several else [value]


@lru_cache(1024)
def name_key(name: str) -> str:
    """What is left of a column's name without its case, spaces and underscores."""
    return re.sub(r"[\s_\-\"\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def words(name: str) -> str:
    """`taskId` and `task_id` are "task id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def salt(pair_by: str) -> str:
    """Equal salts are what says that two runs pair."""
    return digest(f"rundelta pair_by {name_key(pair_by)}")[:16]


def called(name: str, columns: Collection[str]) -> list[str]:
    """The columns that a user may mean: the one spelled so, or else all that differ only as `name_key` allows."""
    return [name] if name in columns else [own for own in columns if name_key(own) == name_key(name)]
