"""The `episodes` view as a Polars LazyFrame."""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from rundelta.store import views
from rundelta.store.catalog import Catalog
from rundelta.store.engine import cursor, identifier, literal

_RUN_COLUMNS = {"run_id", "run_name"}


def scan_episodes(catalog: Catalog) -> pl.LazyFrame:
    """Each collection reads on a cursor of its own, so frames can be joined and used from any thread."""
    view = views.episodes(catalog)
    with cursor() as connection:
        schema = connection.sql(f"FROM ({view}) LIMIT 0").pl().schema

    def read(
        columns: list[str] | None, keep: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = ", ".join(map(identifier, columns or schema))
        limit = (
            f"LIMIT {most}" if most is not None else ""
        )  # comes before the filter, so no run may be skipped
        with cursor() as connection:
            relation = connection.sql(
                f"SELECT {wanted} FROM ({view}) WHERE {_runs_kept(catalog, None if limit else keep)} {limit}"
            )
            for batch in relation.to_arrow_reader(2**17):
                yield pl.DataFrame(batch) if keep is None else pl.DataFrame(batch).filter(keep)

    return register_io_source(read, schema=schema, is_pure=True)


def _runs_kept(catalog: Catalog, keep: pl.Expr | None) -> str:
    """SQL that leaves out the runs that the filter rules out by id or name, so that their files stay shut."""
    names = {run.id: run.name for run in catalog.runs} | {key: key for key in catalog.damaged}
    runs = pl.DataFrame(
        {"run_id": names.keys(), "run_name": names.values()}, dict.fromkeys(("run_id", "run_name"), pl.String)
    )
    if keep is None or not set(keep.meta.root_names()) <= _RUN_COLUMNS:
        return "true"
    return f"run_id IN ({', '.join(map(literal, runs.filter(keep)['run_id'])) or 'NULL'})"
