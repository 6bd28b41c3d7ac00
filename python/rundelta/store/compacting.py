"""Making stored runs quicker to read. No step changes an episode, and a kill at any point loses nothing."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rundelta.base.durable import exchange, remove_stages, scratch_for, stages_for, sync_all
from rundelta.base.errors import StoreError, first_line
from rundelta.base.progress import progress
from rundelta.base.version import TOOL
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import register_writer, staging_folder
from rundelta.store.inventory import Inventory, Part, part_faults, take_stock
from rundelta.store.locks import holding, without_readers
from rundelta.store.manifest import amend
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
    """Only in our own complete runs: another tool's parts are its own, and a partial run's are still numbered."""
    manifest, staging = run.manifest, staging_folder(run.root)
    produced_by = (manifest.model_extra or {}).get("produced_by")
    if manifest.status != "complete" or not isinstance(produced_by, dict) or produced_by.get("tool") != TOOL:
        return
    with holding(run.folder):
        run = run.afresh()
        run.require_whole()
        remove_stages(stages_for(f"merging-{run.id}", staging), maybe_live=False)
        if run.is_merged or len(run.parts) < 2:
            return
        if run.lost_parts:
            raise StoreError(f"run {run.name!r} has lost parts: see rundelta verify")
        parts = take_stock(run.folder)
        if 2 * len(groups := list(grouped(parts))) > len(parts):
            return
        if run.manifest.own.inventory and (faults := part_faults(run.folder, every_byte=True)):
            raise StoreError(faults[0])  # merging would give the damage a sound checksum
        register_writer(run.root)
        with scratch_for(Path(f"merging-{run.id}"), staging) as stage:
            # New numbers, so that a reader with the old list can never take a merged part for an old one.
            numbered = enumerate(groups, next_number(run.parts))
            merged = [_join(run.folder / "episodes", group, stage / part_name(n)) for n, group in numbered]
            sync_all(stage)
            Inventory(parts=parts, complete=True, merged=merged).save(run.folder)
            amend(run.folder, inventory=True)
            with without_readers(run.root):
                exchange(stage, run.folder / "episodes")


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


def _join(folder: Path, parts: list[Part], path: Path) -> Part:
    table = read_tables([folder / part.name for part in parts])
    pq.write_table(table, path)
    return Part.of(path, path.name, len(table))


def read_tables(paths: list[Path]) -> pa.Table:
    """Parts with every column that they have, end to end."""
    try:
        return pa.concat_tables((pq.ParquetFile(path).read() for path in paths), promote_options="permissive")
    except (pa.ArrowException, OSError) as error:
        raise StoreError(
            f"{paths[0].parent} cannot be read ({first_line(error)}): see rundelta verify"
        ) from None
