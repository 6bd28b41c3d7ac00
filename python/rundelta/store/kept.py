"""A user's other columns, which the format keeps in `meta`, as typed columns."""

from collections import defaultdict
from collections.abc import Iterable

from rundelta.store.engine import cursor, identifier, literal, query
from rundelta.store.manifest import Kept, KeptType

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


def find_kept(episodes: str) -> dict[str, Kept]:
    """The kept columns of these episodes, by reading their `meta`."""
    with cursor() as connection:
        shapes = connection.sql(query("views/kept", episodes=episodes)).fetchall()
        timed = connection.sql(f"SELECT 1 FROM {episodes} WHERE wall_time > 0 LIMIT 1").fetchall()
    types = defaultdict[str, set[KeptType]](set)
    for names, kinds in shapes:
        for name, kind in zip(names, kinds, strict=True):
            types[name] |= {_FROM_JSON[kind]} if kind in _FROM_JSON else set()
    clock = {"wall_time": Kept(type="DOUBLE", column="wall_time")} if timed else {}
    return clock | {name: Kept(type=common_type(types[name])) for name in sorted(types)}


def json_pointer(name: str) -> str:
    return literal("/" + name.replace("~", "~0").replace("/", "~1"))


def kept_value(name: str, kept: Kept) -> str:
    """SQL for a kept column, over a run's parts."""
    if kept.column:
        return identifier(kept.column)
    if kept.type == "JSON":
        return f"nullif(json_extract(meta, {json_pointer(name)})::VARCHAR, 'null')::JSON"
    return f"json_extract_string(meta, {json_pointer(name)})::{kept.type}"
