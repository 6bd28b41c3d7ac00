"""A Polars frame as a bundle's files, with no Python object made per row."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from rundelta.base.errors import listing
from rundelta.base.forks import require_threads
from rundelta.bundles import arrays, rules, writing
from rundelta.bundles.columns import EXACT_INTEGERS, NULL_BITS, as_stored, describe_layout
from rundelta.bundles.errors import BundleError
from rundelta.bundles.rules import LAYOUT_KEY, Direction, Observable

Observables = Mapping[str, Direction | str] | Sequence[Observable]

_REPLICATE_KEYS = ("design_point", "rep")


def frame_files(
    frame: Any, observables: Observables, config: Sequence[str], provenance: Any
) -> writing.Files:
    require_threads()
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, pl.DataFrame):
        raise BundleError(f"frame must be a Polars frame, not {type(frame).__name__}; try pl.DataFrame(...)")
    definitions = _definitions(observables)
    scores = [each.name for each in definitions]
    config = [config] if isinstance(config, str) else list(config)
    _check_columns(frame, scores, config)
    caller = writing.caller_provenance(provenance) | {LAYOUT_KEY: describe_layout(frame)}
    others = [column for column in frame if column.name not in (*scores, *config)]
    annotations = [column.name for column in others if _is_annotation(column)]
    metadata = [column.name for column in others if column.name not in annotations]
    contents = writing.Contents(
        _rows(frame, config),
        _matrix(frame, scores, "scores"),
        scores,
        _matrix(frame, annotations, "annotations") if annotations else None,
        annotations,
        _rows(frame, metadata) if metadata else b"[]",
    )
    return writing.bundle_files(contents, definitions, caller)


def _definitions(observables: Any) -> Sequence[Observable]:
    if isinstance(observables, Mapping):
        return [Observable(name, rules.parse_direction(way, name)) for name, way in observables.items()]
    if not isinstance(observables, Sequence) or not all(isinstance(each, Observable) for each in observables):
        raise BundleError("observables must map columns to 'minimize' or 'maximize', or list Observables")
    rules.check_observables(observables, [each.name for each in observables])
    return observables


def _check_columns(frame: pl.DataFrame, scores: list[str], config: list[str]) -> None:
    if missing := [name for name in scores + config if name not in frame.columns]:
        raise BundleError(f"the frame has no column {listing(missing)}; it has {listing(frame.columns)}")
    rules.check_names(scores + config, "observables and config")
    for column in map(frame.get_column, scores):
        if not (column.dtype in (pl.Boolean, pl.Null) or _fits_float(column)):
            raise BundleError(
                f"observable {column.name!r} holds {column.dtype} values that a Float64 cannot; "
                "cast it, or leave it out of observables"
            )


def _fits_float(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        ends: tuple[Any, Any] = column.min(), column.max()
        return all(abs(end or 0) <= EXACT_INTEGERS for end in ends)
    return column.dtype.is_float()


def _is_annotation(column: pl.Series) -> bool:
    return column.name not in ("", *_REPLICATE_KEYS) and _fits_float(column)


def _unnamed(frame: pl.DataFrame, names: list[str]) -> list[pl.Series]:
    """Series methods look their column up by name, and would take `^a$` for a pattern."""
    return [frame.get_column(name).alias("") for name in names]


def _matrix(frame: pl.DataFrame, names: list[str], name: str) -> np.ndarray:
    shape = frame.height, len(names)
    arrays.check_matrix(np.broadcast_to(0.0, shape), name, shape)  # the size limit, before allocating
    matrix = np.empty(shape, order="F")
    for values, column in zip(matrix.T, _unnamed(frame, names), strict=True):
        values[:] = column.cast(pl.Float64).to_numpy()
        if column.has_nulls():
            values.view(np.uint64)[column.is_null().to_numpy()] = NULL_BITS
    return matrix


def _rows(frame: pl.DataFrame, names: list[str]) -> bytes:
    if not names:
        return b"[" + b",".join([b"{}"] * frame.height) + b"]"
    columns = dict(zip(names, map(as_stored, _unnamed(frame, names)), strict=True))
    for name, column in columns.items():
        if not _is_finite(column):  # Polars would write null
            raise BundleError(
                f"column {name!r} holds NaN or infinity, as only scores and annotations may; use null or text"
            )
    text = io.BytesIO()
    pl.DataFrame(columns).write_json(text)
    return text.getvalue()


def _is_finite(column: pl.Series) -> bool:
    if isinstance(column.dtype, pl.List):
        return _is_finite(column.explode())
    if isinstance(column.dtype, pl.Struct):
        return all(_is_finite(field.alias("")) for field in column.struct.unnest())
    return not column.dtype.is_float() or bool(column.is_finite().all())
