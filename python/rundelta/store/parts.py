"""A run's Parquet parts: how they are named, listed and read."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rundelta.store.engine import identifier, literal
from rundelta.store.schema import EPISODES

_TYPES = {
    field.name: {"string": "VARCHAR", "int64": "BIGINT", "double": "DOUBLE"}[str(field.type)]
    for field in EPISODES
}


def part_name(number: int) -> str:
    return f"part-{number:05d}.parquet"


def next_number(parts: Iterable[str]) -> int:
    numbers = (Path(part).stem.removeprefix("part-") for part in parts)
    return max((int(number) for number in numbers if number.isdecimal()), default=-1) + 1


def list_parts(folder: Path) -> list[str]:
    """The names of the parts in a folder, in the order in which they were written."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (thousands of parts)
    parts = sorted(name for name in names if name.startswith("part-") and name.endswith(".parquet"))
    return sorted(parts, key=len)  # part-100000 follows part-99999


def read_parts(patterns: Sequence[str], added: Mapping[str, str] | None = None) -> str:
    """Parts under the format's 16 columns, those `added` by SQL type, and their path as `_part`.

    Patterns are globs.
    """
    types = {**_TYPES, **(added or {})}
    if not patterns:
        nulls = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in types.items())
        return f"(SELECT {nulls}, '' AS _part WHERE false)"
    # A stated schema fills the columns that older parts lack, without opening every part first.
    columns = ", ".join(
        f"{literal(name)}: {{name: {literal(name)}, type: '{kind}', default_value: NULL}}"
        for name, kind in types.items()
    )
    files = ", ".join(map(literal, patterns))
    options = "hive_partitioning = false, filename = '_part'"
    return f"read_parquet([{files}], {options}, schema = MAP {{{columns}}})"
