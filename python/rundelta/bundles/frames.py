"""Bundles to and from Polars and DuckDB, each in one call. Both load on first use."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rundelta.base.errors import first_line
from rundelta.base.forks import require_threads
from rundelta.bundles.errors import BundleError
from rundelta.bundles.generations import load_generations, publish_files
from rundelta.bundles.reading import Pathish, load_result_bundle
from rundelta.bundles.writing import write_new

if TYPE_CHECKING:
    import duckdb
    import polars as pl

    from rundelta.bundles.from_frame import Observables


def save_frame(
    frame: "pl.DataFrame | pl.LazyFrame",
    path: Pathish,
    *,
    observables: "Observables",
    config: Sequence[str] = (),
    provenance: dict[str, Any] | None = None,
) -> None:
    """Write a frame as a version-1 bundle in a new folder.

    `observables` maps the score columns to "minimize" or "maximize", or lists them as Observables, and
    `config` names the columns that were set. Other numbers become annotations and the rest metadata.
    `load_frame` gives back an equal frame, nulls and types included.
    """
    from rundelta.bundles.from_frame import frame_files

    write_new(frame_files(frame, observables, config, provenance), Path(path))


def publish_frame(
    frame: "pl.DataFrame | pl.LazyFrame",
    path: Pathish,
    *,
    observables: "Observables",
    config: Sequence[str] = (),
    provenance: dict[str, Any] | None = None,
) -> Path:
    """Like `save_frame`, but as the new current generation of the root at `path`. Returns its folder."""
    from rundelta.bundles.from_frame import frame_files

    return publish_files(frame_files(frame, observables, config, provenance), Path(path))


def load_frame(path: Pathish, *, all_generations: bool = False) -> "pl.DataFrame":
    """A bundle, or a root's current generation, as a frame.

    `all_generations` stacks every generation of a root in order, behind the columns `generation`
    (its id) and `generation_number` (from 1). A column that a generation lacks is null there.
    """
    return _history(path) if all_generations else load_result_bundle(path).to_frame()


def load_relation(
    path: Pathish, *, all_generations: bool = False, connection: "duckdb.DuckDBPyConnection | None" = None
) -> "duckdb.DuckDBPyRelation":
    """What `load_frame` gives, as a relation on `connection` or on a new one in memory."""
    import duckdb

    frame = load_frame(path, all_generations=all_generations)
    if not frame.width:
        raise BundleError(f"{path} has no columns, and a relation needs one; use load_result_bundle")
    return (connection or duckdb.connect()).from_arrow(frame.to_arrow())


def _history(root: Pathish) -> "pl.DataFrame":
    import polars as pl

    require_threads()
    from rundelta.bundles.columns import free_name

    frames = []
    for number, bundle in enumerate(load_generations(root), 1):
        rows = len(bundle.results.configs)
        columns = {
            "generation": pl.repeat(bundle.generation, rows, dtype=pl.String, eager=True),
            "generation_number": pl.repeat(number, rows, dtype=pl.Int64, eager=True),
        }
        for column in bundle.to_frame():
            # Each generation's enum may have other categories, and those do not stack.
            stackable = column.cast(pl.String) if column.dtype in (pl.Enum, pl.Categorical) else column
            columns[free_name(column.name, "table", columns)] = stackable
        frames.append(pl.DataFrame(columns))
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise BundleError(
            f"generations of {root} differ in a column's type ({first_line(error)}); load them one by one"
        ) from None
