"""JSON tables: records, one a line or in an array, or a single object that holds a table."""

import glob
import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from rundelta.base.column_names import name_key
from rundelta.base.errors import InputError, listing
from rundelta.readers.columns import Columns
from rundelta.readers.files.records import as_text, columns_of
from rundelta.readers.files.table import File, Table, batch_rows, named_among, suffix
from rundelta.store.engine import literal, query, shared_database

MOST_RECORD_BYTES = 16 * 2**20
MOST_DOCUMENT_BYTES = 256 * 2**20
_MOST_LOOKUPS = 200  # keys of a record, past which it is quicker to take them all


def open_json(file: File, columns: Columns) -> Table:
    with file.open() as stream:
        is_array = stream.read(64).lstrip().startswith(b"[")
    may_be_document = suffix(file.path) == ".json" and not is_array
    records = query(
        "readers/json_records",
        file=literal(glob.escape(str(file.path.absolute()))),
        compression=literal(file.compression or "uncompressed"),
        most=MOST_DOCUMENT_BYTES if may_be_document else MOST_RECORD_BYTES,  # DuckDB's buffers are this large
    )
    with shared_database().cursor() as connection:
        shapes = connection.sql(query("readers/json_shapes", records=records)).fetchall()
    count, size = sum(shape[2] for shape in shapes), sum(shape[3] for shape in shapes)
    if count == 1 and (inner := _table_within(file, columns)):
        return inner
    if not all(is_object for is_object, *_ in shapes):
        raise InputError(
            f'{file.origin} holds values that are not objects: write an episode as {{"outcome": ...}}'
        )
    names = sorted({name for _, keys, _, _ in shapes for name in keys})
    _require_one_spelling(file, [keys for _, keys, _, _ in shapes], columns)

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        wanted, is_wide = [names[place] for place in places], len(places) > _MOST_LOOKUPS
        sql = query("readers/json_members", records=records) if is_wide else _lookups(records, wanted)
        rows = batch_rows(size / count + 16 * len(places))  # a cell takes room even where its key is absent
        with shared_database().cursor() as connection:
            for frame in map(pl.DataFrame, connection.sql(sql).to_arrow_reader(rows)):
                yield _spread(frame, wanted) if is_wide else frame

    return Table(file.origin, names, read)


def _lookups(records: str, names: list[str]) -> str:
    pointers = ", ".join(literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names)
    cells = ", ".join(f'cells[{at}] AS "{at}"' for at in range(1, len(names) + 1))
    return query("readers/json_cells", records=records, pointers=pointers, cells=cells)


def _spread(members: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Each record's lists of keys and of cells, as a column for each name."""
    size, long = len(members), members.with_row_index().explode("keys", "cells")
    long = long.with_columns(pl.col("keys").cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64))
    long = long.drop_nulls("keys")
    flat = pl.repeat(None, size * len(names), dtype=pl.String, eager=True)
    flat = flat.scatter(long["keys"] * size + long["index"], long["cells"])
    return pl.DataFrame({str(at): flat.slice(at * size, size) for at in range(len(names))})


def _require_one_spelling(file: File, shapes: list[list[str]], columns: Columns) -> None:
    """Records that say `Outcome` among others that say `outcome` would read as having none."""
    for name in columns.named:
        spellings = [{key for key in keys if name_key(key) == name_key(name)} for keys in shapes]
        if (used := [keys for keys in spellings if keys]) and not set.intersection(*used):
            raise InputError(
                f"{file.origin} has the keys {listing(sorted(set.union(*used)))} in different records: use one"
            )


def _table_within(file: File, columns: Columns) -> Table | None:
    with file.open() as stream:
        document = json.loads(stream.read())
    if _are_records(document):  # DuckDB takes an array after a byte-order mark for one value
        document = {"records": document}
    cells = _columns_within(document, file, columns) if isinstance(document, dict) else None
    if cells is None:
        return None
    frame = pl.DataFrame({name: as_text(values) for name, values in cells.items()})
    return Table(file.origin, frame.columns, lambda places: [frame[:, places]])


def _columns_within(document: dict[str, Any], file: File, columns: Columns) -> dict[str, list[Any]] | None:
    """The table in an object: under one of its keys, or laid out in one of the ways that pandas has."""
    members, (outer, *keys) = list(document.values()), columns.outcome_column.split(".")
    if keys and isinstance(document.get(outer), dict) and keys[0] in document[outer]:
        return None  # the object is itself one episode
    if named_among(document, columns):
        if all(isinstance(member, list) for member in members):
            return document
        if all(isinstance(member, dict) for member in members):
            index = list({key: None for member in members for key in member})
            return {name: [member.get(key) for key in index] for name, member in document.items()}
        return None
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        if not all(isinstance(row, list) for row in document["data"]):
            raise InputError(f"{file.origin} has a row in 'data' that is not a list: export it again")
        names = [str(name) for name in document["columns"]]
        return columns_of([dict(zip(names, row, strict=True)) for row in document["data"]])
    if _are_records(members):
        return columns_of([{"key": key} | record for key, record in document.items()])
    tables = {key: columns_of(member) for key, member in document.items() if _are_records(member)}
    fitting = {key: table for key, table in tables.items() if named_among(table, columns)}
    if len(fitting) > 1:
        raise InputError(
            f"{file.origin} has a table under each of {listing(fitting)}: save the one you want alone"
        )
    return next(iter((fitting or tables).values()), None)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)
