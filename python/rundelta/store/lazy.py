"""The `episodes` view as a Polars LazyFrame."""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from rundelta.store import views
from rundelta.store.catalog import Catalog
from rundelta.store.engine import cursor, identifier, literal
from rundelta.store.locks import undisturbed

_RUN_COLUMNS = dict.fromkeys(("run_id", "run_name"), pl.String)


def scan_episodes(catalog: Catalog) -> pl.LazyFrame:
    """Each collection reads on a cursor of its own, so frames can be joined and used from any thread."""
    with undisturbed(catalog.root), cursor() as connection:
        view = views.episodes(catalog)
        schema = connection.sql(f"FROM ({view}) LIMIT 0").pl().schema

    def read(
        columns: list[str] | None, keep: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = ", ".join(map(identifier, columns or schema))
        # A limit comes before the filter, so then no run may be skipped.
        rows = f"WHERE {_runs_kept(catalog, keep)}" if most is None else f"LIMIT {most}"
        with undisturbed(catalog.root), cursor() as connection:
            relation = connection.sql(f"SELECT {wanted} FROM ({view}) {rows}")
            for batch in relation.to_arrow_reader(2**17):
                yield pl.DataFrame(batch) if keep is None else pl.DataFrame(batch).filter(keep)

    return register_io_source(read, schema=schema, is_pure=True)


def _runs_kept(catalog: Catalog, keep: pl.Expr | None) -> str:
    """SQL that leaves out the runs that the filter rules out by id or name, so that their files stay shut."""
    if keep is None or not set(keep.meta.root_names()) <= _RUN_COLUMNS.keys():
        return "true"
    names = catalog.names | {key: key for key in catalog.damaged}
    runs = pl.DataFrame(list(names.items()), _RUN_COLUMNS, orient="row")
    return f"run_id IN ({', '.join(map(literal, runs.filter(keep)['run_id'])) or 'NULL'})"
