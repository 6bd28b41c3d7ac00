"""Putting the shards of one experiment together as one run."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rundelta.base.errors import InputError, StoreError, listing
from rundelta.store import evidence
from rundelta.store.axes import shared_axes
from rundelta.store.catalog import Catalog, require_free
from rundelta.store.compacting import grouped, read_tables
from rundelta.store.engine import cursor, query
from rundelta.store.inventory import Part, part_faults, take_stock
from rundelta.store.kept import common_type
from rundelta.store.locks import naming, undisturbed
from rundelta.store.manifest import Kept, Manifest
from rundelta.store.parts import part_name
from rundelta.store.run import Run
from rundelta.store.schema import EPISODES, condition_label
from rundelta.store.writer import new_run, with_free_id

Shard = str | PathLike[str] | Run

# What a run's own episodes and history decide. All else under `environment.rundelta` must agree.
_OF_ONE_RUN = {"labels", "scores", "ids", "untimed", "kept", "inventory", "tags", "merged_from"}
_OF_ONE_RUN |= {"shard", "shard_episodes", "extends", "retry_errors", "taken_over", "arguments_left"}


def merge(root: Path, shards: Iterable[Shard], name: str | None = None) -> Run:
    """A new run with the episodes of all, under their salt, so that it pairs as the whole sweep would have."""
    with undisturbed(root):
        runs = list({run.folder.resolve(): run for shard in shards for run in _find(root, shard)}.values())
        if len(runs) < 2:
            raise InputError("merging takes two runs or more: name every shard")
        _require_one_experiment(runs)
        _require_every_shard(runs)
        _require_distinct_episodes(runs)
        manifest, parts = _manifest(runs, name), list[Part]()
        require_free([name] if name is not None else [], [], root)
        with naming(root, [name]):
            require_free([name] if name is not None else [], Catalog.read(root).runs, root)
            with new_run(root, with_free_id(root, manifest), parts) as folder:
                for table in _tables(runs, manifest.run_id):
                    pq.write_table(table, path := folder / "episodes" / part_name(len(parts)))
                    parts.append(Part.of(path, path.name, len(table)))
                _copy_evidence(runs, folder)
    return Catalog.read(root).find(manifest.run_id)


def _find(root: Path, shard: Shard) -> list[Run]:
    """A run of this store, those whose names match a pattern, or the folder of a run from another machine."""
    if isinstance(shard, Run):
        return [shard.afresh()]
    catalog, text = Catalog.read(root, missing_ok=True), str(shard)
    if not catalog.knows(text):
        if ((folder := Path(shard).expanduser().resolve()) / "manifest.json").is_file():
            return [Catalog.read(folder.parent).find(folder.name)]
        if matches := [run for run in catalog.runs if fnmatchcase(run.name, text)]:
            return matches
    return [catalog.find(text)]


def _identity(manifest: Manifest) -> dict[str, Any]:
    return {
        **manifest.model_dump(include={"target_id", "t_unit", "declared"}),
        "axes": sorted(manifest.axis_types),
        "replicates": manifest.sweep.get("replicates"),
        **manifest.own.model_dump(exclude=_OF_ONE_RUN),
        "salt": manifest.run_salt,
    }


def _require_one_experiment(runs: list[Run]) -> None:
    first = _identity(runs[0].manifest)
    for run in runs:
        # A sweep's shard stays partial, so that no reader takes it for the whole.
        planned = run.manifest.own.shard_episodes
        if run.lost_parts or not (run.manifest.status == "complete" or run.count_episodes() == planned):
            raise StoreError(f"run {run.name!r} is not whole: resume it to its end, then merge")
        if run.manifest.own.inventory and (faults := part_faults(run.folder, every_byte=True)):
            raise StoreError(faults[0])
        own = _identity(run.manifest)
        for key in first | own:
            if first.get(key) != own.get(key):
                raise InputError(
                    f"runs {runs[0].name!r} and {run.name!r} differ in their {key}: "
                    "merge only the shards of one sweep, made with the same options and salt"
                )


def _require_every_shard(runs: list[Run]) -> None:
    shards = [run.manifest.own.shard for run in runs]
    if not any(shards):
        return
    if not all(shards) or len({total for _, total in filter(None, shards)}) > 1:
        raise InputError("these runs were not split the same way: merge the shards of one --shard K/N")
    found = Counter(tuple(shard) for shard in filter(None, shards))
    total = next(iter(found))[1]
    if twice := [f"{number}/{total}" for (number, _), uses in found.items() if uses > 1]:
        raise InputError(f"shard {twice[0]} is there twice: name only one run of it")
    if missing := [f"{number}/{total}" for number in range(1, total + 1) if (number, total) not in found]:
        raise InputError(f"the sweep lacks its shards {listing(missing)}: name them too")


def _require_distinct_episodes(runs: list[Run]) -> None:
    with cursor() as connection:
        keys = (f"SELECT config, replicate_index FROM {run.relation(connection)}" for run in runs)
        repeats = connection.sql(query("verify/repeated", episodes=" UNION ALL ".join(keys))).fetchall()
    for config, index in repeats:
        raise InputError(
            f"two of the runs have replicate {index} of {condition_label(config)}: merge runs that share no episode"
        )


def _manifest(runs: list[Run], name: str | None) -> Manifest:
    first, owns = runs[0].manifest, [run.manifest.own for run in runs]
    ids = {axis: sorted({one for own in owns for one in own.ids.get(axis, ())}) for axis in first.axis_types}
    own = first.own.model_dump(exclude=_OF_ONE_RUN, exclude_unset=True) | {
        "labels": sorted({label for own in owns for label in own.labels}),
        "ids": {axis: spellings for axis, spellings in ids.items() if spellings},
        "untimed": sum(own.untimed for own in owns),
        "scores": next(filter(None, (own.scores for own in owns)), None),
        "kept": _kept(runs),
        "tags": dict(set.intersection(*(set(own.tags.items()) for own in owns))),
        "merged_from": [run.id for run in runs],
    }
    resumes = [resume for run in runs for resume in run.manifest.environment.resumes]
    return Manifest.new(
        **first.model_dump(include={"run_salt", "target_id", "t_unit", "backend", "declared"}),
        name=name,
        status="complete",
        axis_types=shared_axes(run.manifest.axis_types for run in runs),
        environment=first.environment.model_dump() | {"rundelta": own, "resumes": resumes},
    )


def _kept(runs: list[Run]) -> dict[str, Kept]:
    """A column on which the shards differ is read from `meta`, which all have."""
    names = sorted({name for run in runs for name in run.kept})
    found = {name: [run.kept_columns[name] for run in runs if name in run.kept_columns] for name in names}
    return {
        name: each[0]
        if all(one == each[0] for one in each)
        else Kept(type=common_type(one.type for one in each))
        for name, each in found.items()
    }


def _tables(runs: list[Run], run_id: str) -> Iterator[pa.Table]:
    for run in runs:
        folder = run.folder / "episodes"
        for group in grouped(take_stock(run.folder)):
            table = read_tables([folder / part.name for part in group])
            ids = pl.repeat(run_id, len(table), eager=True).to_arrow().cast(pa.string())
            yield table.set_column(table.column_names.index("run_id"), EPISODES.field("run_id"), ids)


def _copy_evidence(runs: list[Run], folder: Path) -> None:
    attempts = [attempt for run in runs for attempt in evidence.read_attempts(run.folder)]
    for attempt in attempts:
        number = evidence.write_plan(folder, attempt.plan)
        if attempt.run:
            evidence.write_run(folder, number, attempt.run)
    if len({attempt.plan.subject.digest for attempt in attempts}) > 1 and runs[0].manifest.backend == "local":
        warnings.warn("the shards ran different versions of the code, which this run mixes", stacklevel=4)
