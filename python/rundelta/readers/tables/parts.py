"""Episodes as Parquet parts, in the format's schema, with the kept numbers and booleans as columns too."""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from rundelta.readers.cells import MISSING, arrow_dictionary, text, typed
from rundelta.readers.columns import Columns
from rundelta.readers.tables.episodes import Episodes
from rundelta.readers.tables.outcomes import error_texts
from rundelta.store.inventory import Part
from rundelta.store.kept import POLARS, column_for, common_type
from rundelta.store.manifest import Kept, KeptType
from rundelta.store.schema import EPISODES

_DICTIONARY = ["run_id", "config_hash", "config", "outcome", "horizon", "error", "wall_time", "backend_meta"]
_NOT_FINITE = r"(?i)^([-+]?inf(inity)?|nan)$"
_MAYBE_TYPED = rf"(?i)^(-?[0-9][0-9.e-]*|true|false)$|{_NOT_FINITE}|{MISSING.pattern}"

# What one batch shows of a column. It has no value at all, or only words for none, such as `NA`.
Seen = KeptType | Literal["empty", "missing"]


class Written(NamedTuple):
    part: Part
    types: dict[str, Seen]  # of the kept columns


def kept_columns(written: list[Written]) -> tuple[dict[str, Kept], bool]:
    """The kept columns of a run, and whether each of its parts holds them so."""
    kept, agreed = {}, True
    for name in sorted({name for one in written for name in one.types}):
        seen = {one.types.get(name, "empty") for one in written}
        kinds = [kind for kind in seen if kind != "empty" and kind != "missing"]
        kind = common_type(kinds or (["VARCHAR"] if "missing" in seen else []))
        has_column = bool(kinds) and kind in POLARS
        kept[name] = Kept(type=kind, column=column_for(name) if has_column else None)
        agreed &= len(seen) == 1 if has_column else kind == "JSON" or len(kinds) <= 1
    return kept, agreed


def write_part(
    path: Path,
    episodes: Episodes,
    run_id: str,
    conditions: pl.DataFrame,
    labels: list[str],
    columns: Columns,
    settled: Mapping[str, Kept],
) -> Written:
    """`settled` has the kept columns as an earlier reading of the whole run found them."""
    import pyarrow.parquet as pq

    size, errored = len(episodes.condition), episodes.outcome < 0
    present = np.flatnonzero(np.bincount(episodes.condition))
    local = np.zeros(present[-1] + 1, np.int32)
    local[present] = np.arange(len(present))
    codes, zeros = local[episodes.condition], np.zeros(size, np.int8)
    times = episodes.times
    if times is None:
        one = pl.Series(np.where(errored, np.nan, 1.0), nan_to_null=True)
        times = pl.DataFrame({"t": one, "horizon": one, "untimed": pl.Series(zeros)})
    index = pl.Series(episodes.replicate_index).to_arrow()
    kept = _kept(episodes, columns, settled)
    meta = _meta({name: cells for name, (cells, _) in kept.items()}) if kept else None
    arrays = {
        "run_id": arrow_dictionary(zeros, [run_id]),
        "config_hash": arrow_dictionary(codes, conditions["config_hash"].gather(present)),
        "config": arrow_dictionary(codes, conditions["config"].gather(present)),
        "seed": index,
        "replicate_index": index,
        "outcome": episodes.outcomes(labels),
        "t": times["t"].to_arrow(),
        "horizon": times["horizon"].to_arrow(),
        "meta": arrow_dictionary(zeros, ["{}"]) if meta is None else meta.to_arrow(),
        "error": _errors(episodes, columns).to_arrow() if errored.any() else None,
        "wall_time": pl.Series(np.zeros(size)).to_arrow(),
        "backend_meta": arrow_dictionary(times["untimed"].cast(pl.Int8), ["{}", '{"untimed":true}']),
        "case_id": episodes.case_ids(),
    }
    filled = [pa.nulls(size, f.type) if (array := arrays.get(f.name)) is None else array for f in EPISODES]
    schema = pa.schema(field.with_type(array.type) for field, array in zip(EPISODES, filled, strict=True))
    added = {column_for(name): cells.to_arrow() for name, (cells, kind) in kept.items() if kind in POLARS}
    schema = pa.schema([*schema, *(pa.field(name, array.type) for name, array in added.items())])
    # Without Arrow's own schema in the file, dictionaries and large strings are read back as plain strings.
    pq.write_table(
        pa.Table.from_arrays([*filled, *added.values()], schema=schema),
        path,
        store_schema=False,
        use_dictionary=[
            *_DICTIONARY,
            *(["meta"] if meta is None else []),
            *(["t"] if episodes.times is None else []),
        ],
        write_statistics=["run_id", "config_hash", "outcome", "t", "horizon", "replicate_index"],
    )
    return Written(Part.of(path, path.name, size), {name: kind for name, (_, kind) in kept.items()})


def _errors(episodes: Episodes, columns: Columns) -> pl.Series:
    """Why each errored episode has no outcome: the table's own words where it has any."""
    batch, name = episodes.batch, columns.error or "error"
    own = [error_texts(batch, name)] if name in batch.frame else []
    why = pl.coalesce(*own, text(batch[columns.outcome_column]), pl.lit("no outcome"))
    return pl.select(pl.when(pl.Series(episodes.outcome < 0)).then(why)).to_series()


def _kept(
    episodes: Episodes, columns: Columns, settled: Mapping[str, Kept]
) -> dict[str, tuple[pl.Series, Seen]]:
    """The columns whose values the episode does not otherwise hold."""
    hashed = columns.key if episodes.hashed_keys else None
    given = {
        one.name: one.alias("")
        for one in episodes.batch.frame
        if columns.keeps(one.name) or one.name == hashed
    }
    nothing, kept = pl.repeat(None, len(episodes.batch), eager=True).alias(""), {}
    for name in sorted(given.keys() | settled.keys()):
        column = given.get(name, nothing)
        cells, kind = (text(column), "VARCHAR") if name == "case_id" else as_kept(column)
        due = settled.get(name)
        if due and due.column and kind != due.type:
            cells, kind = (cells if kind in POLARS else nothing).cast(POLARS[due.type]), due.type
        elif due and due.type == "VARCHAR" and kind in POLARS:
            cells, kind = column.cast(pl.String).replace("", None), due.type
        kept[name] = cells, kind
    return kept


def as_kept(column: pl.Series) -> tuple[pl.Series, Seen]:
    cells = typed(column.cast(pl.String) if column.dtype == pl.Decimal else column)
    if cells.null_count() == len(cells):
        return cells, "empty"
    if cells.dtype == pl.String:
        return _from_text(cells)
    if cells.dtype.is_integer():
        whole = cells.cast(pl.Int64, strict=False)
        return (whole, "BIGINT") if whole.null_count() == cells.null_count() else (text(cells), "VARCHAR")
    if cells.dtype.is_float():  # by way of text, a 32-bit 0.7 stays 0.7
        return cells if cells.dtype == pl.Float64 else cells.cast(pl.String).cast(pl.Float64), "DOUBLE"
    return cells, "BOOLEAN" if cells.dtype == pl.Boolean else "JSON" if cells.dtype.is_nested() else "VARCHAR"


def _from_text(cells: pl.Series) -> tuple[pl.Series, Seen]:
    """`inf`, `nan` or `NA` among numbers, and `True` as Python or R spells it, do not make a column text."""
    if not cells.head(16).str.contains(_MAYBE_TYPED).all():
        return cells, "VARCHAR"
    odd, absent = (cells.str.contains(pattern) for pattern in (_NOT_FINITE, MISSING.pattern))
    rest = typed(cells.set(odd | absent, None).str.to_lowercase())
    if rest.null_count() == len(rest) and not odd.any():
        return cells, "missing"
    if odd.any() and rest.dtype.is_numeric():
        return cells.set(absent & ~odd, None).cast(pl.Float64), "DOUBLE"
    return (cells, "VARCHAR") if rest.dtype == pl.String or odd.any() else as_kept(rest)


def _meta(kept: dict[str, pl.Series]) -> pl.Series:
    """A JSON object for each row. The format spells NaN and infinities as Python does; Polars writes null."""

    def pieces() -> Iterator[pl.Series]:
        for special, names in groupby(kept, lambda name: _has_special(kept[name])):
            if not special:
                yield _objects({name: kept[name] for name in names})
                continue
            for name in names:
                words = kept[name].cast(pl.String).replace({"inf": "Infinity", "-inf": "-Infinity"})
                yield f"{{{json.dumps(name, ensure_ascii=False)}:" + words.fill_null("null") + "}"

    if len(objects := list(pieces())) == 1:
        return objects[0]
    members = pl.concat_str(
        (one.str.strip_prefix("{").str.strip_suffix("}") for one in objects), separator=","
    )
    return pl.select("{" + members + "}").to_series()


def _has_special(cells: pl.Series) -> bool:
    return cells.dtype.is_float() and not cells.is_finite().all()


def _objects(columns: dict[str, pl.Series]) -> pl.Series:
    return pl.DataFrame(columns).to_struct().struct.json_encode()
