"""A table as the bytes of a version-1 bundle, and those bytes as a new folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from rundelta.base.canonical import digest
from rundelta.base.durable import remove_stages, staged_folder, stages_for
from rundelta.base.version import TOOL, __version__
from rundelta.bundles import arrays, primitives, rules
from rundelta.bundles.errors import BundleError, BundleExistsError
from rundelta.bundles.reading import ENCODING, MANIFEST, MAX_FILE_BYTES, Pathish
from rundelta.bundles.rules import Observable
from rundelta.bundles.table import ResultsTable

Files = dict[str, bytes]

# The format fixes these two keys and never parses their values.
RUNTIME = {"trade-study": f"none (written by {TOOL} {__version__})", "numpy": np.__version__}


class Contents(NamedTuple):
    """A sound table whose rows are already JSON."""

    configs: bytes
    scores: np.ndarray
    observable_names: list[str]
    annotations: np.ndarray | None
    annotation_names: list[str]
    metadata: bytes


def save_result_bundle(
    results: ResultsTable,
    path: Pathish,
    *,
    observables: Sequence[Observable],
    provenance: dict[str, Any] | None = None,
) -> None:
    """Write a version-1 bundle to a new folder, which appears whole or not at all.

    Raises ValueError for an input that the format cannot hold, and then FileExistsError if anything is
    already at `path`. A save that fails leaves nothing there, so it can be tried again.
    """
    write_new(table_files(results, observables, provenance), Path(path))


def table_files(table: ResultsTable, observables: Sequence[Observable], provenance: Any) -> Files:
    if not isinstance(table, ResultsTable):
        raise BundleError(
            f"results must be a rundelta.bundles.ResultsTable, not {type(table).__name__}; "
            "a frame goes to save_frame or publish_frame"
        )
    rules.check_table(table)
    rules.check_observables(observables, table.observable_names)
    contents = Contents(
        primitives.encode(table.configs, "configs"),
        table.scores,
        table.observable_names,
        table.annotations,
        table.annotation_names,
        primitives.encode(table.metadata, "metadata"),
    )
    return bundle_files(contents, observables, caller_provenance(provenance))


def caller_provenance(provenance: Any) -> dict[str, Any]:
    if provenance is not None and not isinstance(provenance, dict):
        raise BundleError(f"provenance must be a dict, not {type(provenance).__name__}")
    return provenance or {}


def bundle_files(contents: Contents, observables: Sequence[Observable], caller: dict[str, Any]) -> Files:
    """Every file's bytes: a snapshot taken before anything touches the disk."""
    files: Files = {}
    described: dict[str, Any] = {"scores": None, "annotations": None}
    for name, matrix in (("scores", contents.scores), ("annotations", contents.annotations)):
        if matrix is not None:
            files[f"{name}.npz"] = data = arrays.pack(matrix, name)
            described[name] = {
                "filename": f"{name}.npz",
                "sha256": digest(data),
                "shape": matrix.shape,
                "dtype": matrix.dtype.str,
            }
    definitions = [
        {"name": str(each.name), "direction": each.direction.value, "weight": float(each.weight)}
        for each in observables
    ]
    manifest = {
        "schema_version": 1,
        "encoding": ENCODING,
        "observable_names": _fragment(list(map(str, contents.observable_names)), "observable_names"),
        "annotation_names": _fragment(list(map(str, contents.annotation_names)), "annotation_names"),
        "configs": orjson.Fragment(contents.configs),
        "metadata": orjson.Fragment(contents.metadata),
        "observables": _fragment(definitions, "observables"),
        "provenance": {"runtime": RUNTIME, "caller": _fragment(caller, "provenance")},
        "arrays": described,
    }
    files[MANIFEST] = orjson.dumps(manifest, option=orjson.OPT_INDENT_2)
    if len(files[MANIFEST]) > MAX_FILE_BYTES:
        raise BundleError(
            f"configs and metadata are past the limit of {MAX_FILE_BYTES >> 30} GiB; split the table"
        )
    return files


def write_new(files: Files, folder: Path) -> None:
    taken = BundleExistsError(
        f"{folder} exists and is never overwritten; choose a new path, or publish to it"
    )
    if os.path.lexists(folder):
        raise taken
    check_can_be_folder(folder)
    remove_stages(stages_for(folder.name, folder.parent), maybe_live=True)
    try:
        write_folder(files, folder, folder.parent)
    except FileExistsError:
        raise taken from None


def write_folder(files: Files, folder: Path, staging: Path) -> None:
    with staged_folder(folder, staging=staging) as stage:
        for name, data in files.items():
            (stage / name).write_bytes(data)


def check_can_be_folder(path: Path) -> None:
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise BundleExistsError(f"{nearest} exists and is not a folder; choose another path")


def _fragment(value: Any, name: str) -> orjson.Fragment:
    return orjson.Fragment(primitives.encode(value, name))
