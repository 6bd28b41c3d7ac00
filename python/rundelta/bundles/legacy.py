"""The unversioned export: no digests, no observables, and lossy for what JSON cannot hold."""

import json
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from rundelta.base.durable import staged_file
from rundelta.base.errors import first_line
from rundelta.bundles import arrays
from rundelta.bundles.errors import BundleError, MissingBundleError
from rundelta.bundles.reading import MANIFEST, POINTER, Pathish, is_versioned, read_manifest
from rundelta.bundles.table import ResultsTable
from rundelta.bundles.writing import Files, check_can_be_folder


def save_results(results: ResultsTable, path: Pathish) -> None:
    """Export in the legacy format, over an earlier legacy export if one is there.

    The table is not checked, tuples become lists and unknown objects become their `str`. A version-1
    bundle or a published root is never overwritten.
    """
    folder, files = Path(path), _legacy_files(results)
    check_can_be_folder(folder)
    if _holds_versions(folder):
        raise BundleError(f"{folder} holds a versioned bundle; give the legacy export a folder of its own")
    with ExitStack() as stack:  # all are written before any is renamed, and the manifest is renamed last
        for name, data in files.items():
            stack.enter_context(staged_file(folder / name)).write_bytes(data)
    if results.annotations is None:
        (folder / "annotations.npz").unlink(missing_ok=True)


def _legacy_files(table: ResultsTable) -> Files:
    manifest = {
        "observable_names": table.observable_names,
        "annotation_names": table.annotation_names,
        "configs": table.configs,
        "metadata": table.metadata,
    }
    try:
        files = {MANIFEST: json.dumps(manifest, indent=2, default=str).encode()}
    except (TypeError, ValueError, RecursionError) as error:
        raise BundleError(f"configs and metadata must be writable as JSON ({first_line(error)})") from None
    files["scores.npz"] = arrays.pack(table.scores, "scores")
    if table.annotations is not None:
        files["annotations.npz"] = arrays.pack(table.annotations, "annotations")
    return files


def _holds_versions(folder: Path) -> bool:
    with suppress(BundleError, MissingBundleError):
        return os.path.lexists(folder / POINTER) or is_versioned(read_manifest(folder).value)
    return False
