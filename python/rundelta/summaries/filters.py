"""`where`: which episodes a comparison sees."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import duckdb
import polars as pl

from rundelta.base.column_names import listed
from rundelta.base.errors import InputError, first_line
from rundelta.store.engine import connect, cursor, identifier, literal, plain_identifier, query, register
from rundelta.store.schema import axis_label

Where = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None

_UNQUOTED = re.compile(r"""\s*([^\s='"<>!()]+)\s*==?\s*([^\s='"<>!(),]+)\s*""")  # task=carrot
_EXAMPLE = 'write one condition on columns, such as "friction < 0.4" or "task = \'carrot\'"'


@dataclass(frozen=True)
class Filter:
    text: str  # one SQL expression
    columns: dict[str, str]  # each name as it was typed, and the column that it means

    @classmethod
    def all_of(
        cls, where: Where, known: Callable[[], Collection[str]], find: Callable[[str], str]
    ) -> list[Self]:
        """`find` gives the column that a name means, or refuses it."""
        texts = []
        for one in where if isinstance(where, list | tuple) else [] if where is None else [where]:
            if isinstance(one, str) and (bare := _UNQUOTED.fullmatch(one)) and bare[2] not in known():
                one = {bare[1]: bare[2]}
            if not isinstance(one, str | Mapping):
                raise InputError(f"cannot filter by {one!r:.80}: {_EXAMPLE}, or give a dict")
            texts += [one] if isinstance(one, str) else [_equals(*item) for item in one.items()]
        return [cls(text, {name: find(name) for name in _names_in(text)}) for text in texts]

    def passes(self, values: Callable[[str], pl.Series]) -> pl.Series:
        """Users' SQL sees only these values, in a database that can reach nothing else."""
        table = pl.DataFrame({name: values(column) for name, column in self.columns.items()})
        with connect() as connection:
            name = register(connection, table)
            connection.execute(f"{query('design/has')}; SET enable_external_access = false")
            try:
                found = connection.table(name).select(duckdb.SQLExpression(self.text)).pl().to_series()
            except duckdb.Error as error:
                raise InputError(f"cannot filter by {self.text!r}: {first_line(error)}") from None
        if found.dtype != pl.Boolean or len(found) != len(table):
            raise InputError(f"{self.text!r} is not true or false of an episode: {_EXAMPLE}")
        return found.fill_null(False)


def condition_filter(config: str) -> str:
    """The filter that picks out one condition."""

    def test(axis: str, value: Any) -> str:
        is_number = isinstance(value, float)
        right = (
            "IS NULL"
            if value is None
            else f"= {axis_label(value) if is_number else literal(axis_label(value))}"
        )
        return f"{plain_identifier(axis)} {right}"

    return " AND ".join(test(*item) for item in json.loads(config).items())


def _equals(name: object, wanted: Any) -> str:
    """As text, and as a number where both are one, so that the column's type does not matter."""
    column, tests = identifier(str(name)), []
    for value in [None] if wanted is None else listed(wanted):
        if value is None:
            tests.append(f"{column} IS NULL")
            continue
        text = literal(axis_label(value) if isinstance(value, bool | int | float) else str(value))
        tests.append(f"{column}::VARCHAR = {text}")
        if not isinstance(value, bool) and (isinstance(value, Real | str)):
            tests.append(
                f"typeof({column}) = 'DOUBLE' AND try_cast({column} AS DOUBLE) = try_cast({text} AS DOUBLE)"
            )
    return " OR ".join(tests) or f"{column} IS NULL AND false"


def _names_in(text: str) -> list[str]:
    """The columns that an expression reads. Anything but an expression over one row is refused."""
    with cursor() as connection:
        found = connection.sql("SELECT json_serialize_sql($1::VARCHAR)", params=[f"SELECT {text}"]).fetchall()
    statements = json.loads(found[0][0]).get("statements", [])
    select = statements[0]["node"] if len(statements) == 1 else {}
    clauses = "modifiers", "where_clause", "group_expressions", "having", "qualify", "sample"
    is_bare = select.get("from_table", {}).get("type") == "EMPTY" and not any(map(select.get, clauses))
    nodes = list(_nodes(select.get("select_list")))
    names = {
        node["column_names"][0].lower(): node["column_names"][0]
        for node in nodes
        if node["class"] == "COLUMN_REF"
    }
    looks_further = any(node["class"] in ("SUBQUERY", "WINDOW", "STAR", "PARAMETER") for node in nodes)
    if not is_bare or len(select["select_list"]) != 1 or looks_further or not names:
        raise InputError(f"cannot filter by {text!r:.200}: {_EXAMPLE}")
    return list(names.values())


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch)
