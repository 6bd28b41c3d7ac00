"""A user's other columns, which the format keeps in `meta`, as typed columns."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from rundelta.base.canonical import digest
from rundelta.store.engine import cursor, identifier, literal, query
from rundelta.store.manifest import Kept, KeptType

# The types that get a Parquet column besides their place in `meta`.
POLARS = {"BIGINT": pl.Int64, "DOUBLE": pl.Float64, "BOOLEAN": pl.Boolean}
_FROM_JSON: dict[str, KeptType] = {
    "UBIGINT": "BIGINT",
    "BIGINT": "BIGINT",
    "DOUBLE": "DOUBLE",
    "BOOLEAN": "BOOLEAN",
    "VARCHAR": "VARCHAR",
    "ARRAY": "JSON",
    "OBJECT": "JSON",
}


def common_type(types: Iterable[KeptType]) -> KeptType:
    """The type that holds values of all these. A column with no value at all is DOUBLE."""
    kinds = set(types)
    if len(kinds) == 1:
        return kinds.pop()
    return "DOUBLE" if kinds <= {"BIGINT", "DOUBLE"} else "JSON" if "JSON" in kinds else "VARCHAR"


def column_for(name: str) -> str:
    """The Parquet column that repeats a kept one. Engines differ over case, dots and quotes in names."""
    return f"meta_{name}" if re.fullmatch(r"[a-z0-9_]+", name) else f"meta_{digest(name)[:16]}"


def find_kept(episodes: str) -> dict[str, dict[str, Kept]]:
    """By run id, the kept columns of these episodes, from reading their `meta`."""
    with cursor() as connection:
        shapes = connection.sql(query("views/kept", episodes=episodes)).fetchall()
    types = defaultdict[str, dict[str, set[KeptType]]](lambda: defaultdict(set))
    for run_id, names, kinds in shapes:
        for name, kind in zip(names, kinds, strict=True):
            types[run_id][name] |= {_FROM_JSON[kind]} if kind in _FROM_JSON else set()
    return {
        run_id: {name: Kept(type=common_type(found[name])) for name in sorted(found)}
        for run_id, found in types.items()
    }


def find_clock(episodes: str) -> dict[str, Kept]:
    """The format's `wall_time` as a kept column, unless its writer only filled it with zeros."""
    with cursor() as connection:
        timed = connection.sql(f"SELECT 1 FROM {episodes} WHERE wall_time > 0 LIMIT 1").fetchall()
    return {"wall_time": Kept(type="DOUBLE", column="wall_time")} if timed else {}


def numbers_in_meta(episodes: str, names: Sequence[str]) -> list[tuple[str, str]] | None:
    """SQL for each of these as a number and as text, if the first episodes show that `meta` has them all.

    That spares finding every key and its type, and the numbers share one parse of each episode's JSON.
    """
    if len({name.lower() for name in names}) < len(names):  # the fields of a struct have no case
        return None
    parsed = f"from_json(meta, {literal(json.dumps(dict.fromkeys(names, 'DOUBLE')))})"
    numbers = [f"struct_extract({parsed}, {literal(name)})" for name in names]
    counts = ", ".join(f"count({number})" for number in numbers)
    with cursor() as connection:
        seen = connection.sql(f"SELECT {counts} FROM (SELECT meta FROM {episodes} LIMIT 1000)").fetchall()[0]
    texts = (kept_value(name, Kept(type="VARCHAR")) for name in names)
    return list(zip(numbers, texts, strict=True)) if all(seen) else None


def json_pointer(name: str) -> str:
    return literal("/" + name.replace("~", "~0").replace("/", "~1"))


def kept_value(name: str, kept: Kept) -> str:
    """SQL for a kept column, over a run's parts."""
    if kept.column:
        return identifier(kept.column)
    if kept.type == "JSON":
        return f"nullif(json_extract(meta, {json_pointer(name)})::VARCHAR, 'null')::JSON"
    return f"json_extract_string(meta, {json_pointer(name)})::{kept.type}"
