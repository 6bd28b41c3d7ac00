"""Making stored runs quicker to read. No step changes an episode, and a kill at any point loses nothing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rundelta.base.durable import exchange, remove_stages, scratch_for, stages_for, sync_all
from rundelta.base.errors import StoreError, first_line
from rundelta.base.progress import progress
from rundelta.base.version import TOOL
from rundelta.store import buckets
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import register_writer, staging_folder
from rundelta.store.engine import cursor, register
from rundelta.store.inventory import Inventory, Part, part_faults, take_stock
from rundelta.store.kept import POLARS, column_for, kept_value
from rundelta.store.locks import holding, without_readers
from rundelta.store.manifest import Kept, amend
from rundelta.store.parts import list_parts, next_number, part_name
from rundelta.store.run import Run

Step = Callable[[Run], object]

PART_ROWS, PART_BYTES = 250_000, 32 * 2**20  # what a merged part aims for
_COLUMNS = {
    "run_id": pl.String,
    "run_name": pl.String,
    "parts_before": pl.Int64,
    "parts_after": pl.Int64,
    "problem": pl.String,
}


def compact(root: Path, named: Sequence[str | Run] = (), then: Sequence[Step] = ()) -> pl.DataFrame:
    """Merge the small parts of these runs, or of all, and `then` take each further step with each run.

    Returns a row per run. One that cannot be done has a `problem`, and does not stop the rest.
    """
    catalog = Catalog.read(root)
    runs = list(map(catalog.find, named)) or catalog.runs
    buckets.clear_abandoned(root)
    rows: list[tuple[object, ...]] = []
    with progress("compacting", len(runs)) as update:
        for run in runs:
            before, problem = len(run.parts), None
            try:
                for step in (merge_parts, *then):
                    step(run.afresh())
            except (StoreError, OSError) as error:
                problem = str(error)
            rows.append((run.id, run.name, before, len(list_parts(run.folder / "episodes")), problem))
            update(len(rows))
    rows += [] if named else [(key, key, None, None, why) for key, why in catalog.unreadable.items()]
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def merge_parts(run: Run) -> None:
    """Only in our own complete runs: another tool's parts are its own, and a partial run may get more.

    Not in a bucket, which cannot swap two folders, or wait for the readers on other machines.
    """
    is_ours = (run.manifest.producer or {}).get("tool") == TOOL
    if run.manifest.status != "complete" or buckets.is_mirrored(run.root) or not is_ours:
        return
    with holding(run.folder):
        run = run.afresh()
        run.require_whole()
        remove_stages(stages_for(f"merging-{run.id}", staging_folder(run.root)), maybe_live=False)
        if run.lost_parts:
            raise StoreError(f"run {run.name!r} has lost parts: see rundelta verify")
        if run.is_merged or not (parts := take_stock(run.folder)):
            return
        groups = list(grouped(parts))
        # A recording has its numbers only in `meta`, which takes ten times as long to read as a column.
        lacking = {
            name: one for name, one in run.kept_columns.items() if one.type in POLARS and not one.column
        }
        if 2 * len(groups) <= len(parts) or (lacking and sum(part.rows for part in parts) >= PART_ROWS):
            _replace_parts(run, groups, lacking)


def _replace_parts(run: Run, groups: list[list[Part]], lacking: dict[str, Kept]) -> None:
    """Readers go by which parts they find, so the inventory can name the new ones before they are in place."""
    if run.manifest.own.inventory and (faults := part_faults(run.folder, every_byte=True)):
        raise StoreError(faults[0])  # merging would give the damage a sound checksum
    register_writer(run.root)
    folder, merged = run.folder / "episodes", []
    with scratch_for(Path(f"merging-{run.id}"), staging_folder(run.root)) as stage:
        # New numbers, so that a reader with the old list can never take a merged part for an old one.
        for number, group in enumerate(groups, next_number(run.parts)):
            table = _with_columns(read_tables([folder / part.name for part in group]), lacking)
            pq.write_table(table, path := stage / part_name(number))
            merged.append(Part.of(path, path.name, len(table)))
        sync_all(stage)
        Inventory(parts=[*chain(*groups)], complete=True, merged=merged).save(run.folder)
        amend(run.folder, inventory=True)
        with without_readers(run.root):
            exchange(stage, folder)
    kept = run.kept_columns | {
        name: Kept(type=one.type, column=column_for(name)) for name, one in lacking.items()
    }
    amend(run.folder, kept={name: one.model_dump() for name, one in kept.items()})


def _with_columns(table: pa.Table, kept: dict[str, Kept]) -> pa.Table:
    """The shards of a merged run may have some of these already, in some rows."""
    if not kept:
        return table
    names = list(map(column_for, kept))
    with cursor() as connection:
        values = ", ".join(kept_value(name, one) for name, one in kept.items())
        added = connection.sql(
            f"SELECT {values} FROM {register(connection, table.select(['meta']))}"
        ).to_arrow_table()
    table = table.select([name for name in table.column_names if name not in names])
    for name, column in zip(names, added.columns, strict=True):
        table = table.append_column(name, column)
    return table


def grouped(parts: list[Part]) -> Iterator[list[Part]]:
    """Neighbours that together make one part of a good size."""
    group, rows, size = [], 0, 0
    for part in parts:
        if group and (rows + part.rows > PART_ROWS or size + part.bytes > PART_BYTES):
            yield group
            group, rows, size = [], 0, 0
        group.append(part)
        rows, size = rows + part.rows, size + part.bytes
    if group:
        yield group


def read_tables(paths: list[Path]) -> pa.Table:
    """Parts with every column that they have, end to end."""
    try:
        return pa.concat_tables((pq.ParquetFile(path).read() for path in paths), promote_options="permissive")
    except (pa.ArrowException, OSError) as error:
        raise StoreError(
            f"{paths[0].parent} cannot be read ({first_line(error)}): see rundelta verify"
        ) from None
