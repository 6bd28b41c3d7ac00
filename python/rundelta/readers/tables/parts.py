"""Episodes as Parquet parts, in the format's exact schema."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from rundelta.readers.cells import arrow_dictionary, is_opaque, text
from rundelta.readers.columns import Columns
from rundelta.readers.tables.episodes import Episodes
from rundelta.readers.tables.outcomes import error_texts
from rundelta.store.schema import EPISODES

_DICTIONARY = ["run_id", "config_hash", "config", "outcome", "horizon", "error", "wall_time", "backend_meta"]
_WHOLE = r"^(0|-?[1-9][0-9]{0,14})$"
_SHORTEST = r"^-?(0|[1-9][0-9]{0,14})(\.0|\.[0-9]{0,20}[1-9])?(e-[0-9]{1,2})?$"


def write_part(
    path: Path, episodes: Episodes, run_id: str, conditions: pl.DataFrame, labels: list[str], columns: Columns
) -> None:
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
    meta = _meta(episodes, columns)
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
    # Without Arrow's own schema in the file, dictionaries and large strings are read back as plain strings.
    pq.write_table(
        pa.Table.from_arrays(filled, schema=schema),
        path,
        store_schema=False,
        use_dictionary=[
            *_DICTIONARY,
            *(["meta"] if meta is None else []),
            *(["t"] if episodes.times is None else []),
        ],
        write_statistics=["run_id", "config_hash", "outcome", "t", "horizon", "replicate_index"],
    )


def _errors(episodes: Episodes, columns: Columns) -> pl.Series:
    """Why each errored episode has no outcome: the table's own words where it has any."""
    batch, name = episodes.batch, columns.error or "error"
    own = [error_texts(batch, name)] if name in batch.frame else []
    why = pl.coalesce(*own, text(batch[columns.outcome_column]), pl.lit("no outcome"))
    return pl.select(pl.when(pl.Series(episodes.outcome < 0)).then(why)).to_series()


def _meta(episodes: Episodes, columns: Columns) -> pl.Series | None:
    """The columns whose values the episode does not otherwise hold, as JSON objects."""
    batch = episodes.batch
    kept = {"case_id", columns.pair_by if episodes.hashed_keys else None}
    kept |= {columns.outcome_column if columns.pass_mark is not None else None}
    names = sorted(name for name in batch.frame.columns if name in kept or name not in columns.named)
    if not names:
        return None
    members = pl.DataFrame(
        {name: text(batch[name]) if name == "case_id" else _typed(batch[name]) for name in names}
    )
    return members.to_struct().struct.json_encode()


def _typed(column: pl.Series) -> pl.Series:
    """Text as numbers where that loses nothing, as it would of `007`, or of `1.10` beside `1.9`."""
    if column.dtype == pl.Binary:
        return column.bin.encode("base64")
    if is_opaque(column.dtype):
        return text(column)
    if column.dtype != pl.String:
        return column
    column = column.replace("", None)
    first = next(iter(column.head(1_000).drop_nulls()), "")
    fixed = rf"^-?(0|[1-9][0-9]{{0,8}})\.[0-9]{{{min(len(first.partition('.')[2]), 6) or 1}}}$"
    for kind, pattern in [(pl.Int64, _WHOLE), (pl.Float64, _SHORTEST), (pl.Float64, fixed)]:
        if column.head(16).str.contains(pattern).all() and column.str.contains(pattern).all():
            return column.cast(kind)
    is_boolean = first in ("true", "false") and column.is_in(["true", "false"]).all()
    return column == "true" if is_boolean else column
