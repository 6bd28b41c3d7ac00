"""Checking a store: its runs, their evidence and its artifacts."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import orjson
import polars as pl

from rundelta.artifacts import verify_runs
from rundelta.artifacts.descriptor import LONG_TABLE, NAME, damaged, kind_of
from rundelta.artifacts.document import SCHEMAS
from rundelta.artifacts.identity import artifact_id
from rundelta.artifacts.reading import TABLES, Saved, artifact_folders
from rundelta.artifacts.recompute import recompute_faults
from rundelta.base.errors import RundeltaError, StoreError
from rundelta.base.progress import progress
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import require_format

_COLUMNS = dict.fromkeys(("subject", "id", "check", "problem"), pl.String)
_Check = Callable[[], Iterable[str]]


def verify(root: Path, recompute: bool = False) -> pl.DataFrame:
    """A row per problem: its `subject` (store, run, comparison or check), `id`, `check` and `problem`.

    With `recompute`, each artifact's numbers must also follow from its runs. Nothing is written.
    """
    try:
        catalog = Catalog.read(root)
    except StoreError as error:
        if not root.is_dir():
            raise
        return pl.DataFrame([("store", None, "descriptor", str(error))], _COLUMNS, orient="row")
    rows = [("run", run, "manifest", why) for run, why in verify_runs.unreadable(catalog).items()]
    folders = artifact_folders(root)
    with progress("verifying", len(catalog.runs) + len(folders)) as update:
        for done, run in enumerate(catalog.runs, 1):
            for name, check in verify_runs.CHECKS.items():
                rows += [("run", run.id, name, fault) for fault in _faults(partial(check, run))]
            update(done)
        for done, folder in enumerate(folders, len(catalog.runs) + 1):
            rows += [(kind_of(folder), folder.name, *f) for f in _artifact(folder, catalog, recompute)]
            update(done)
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def _faults(check: _Check) -> Iterator[str]:
    """What a check finds, and what stopped it."""
    try:
        yield from check()
    except (RundeltaError, OSError) as error:
        yield str(error)


def _artifact(folder: Path, catalog: Catalog, recompute: bool) -> list[tuple[str, str]]:
    try:
        saved = Saved(folder)
    except StoreError as error:
        return [("descriptor", str(error))]
    found = [("id", fault) for fault in _id(saved)] + [("files", fault) for fault in _files(saved)]
    # Each later check reads the files, and would only say the same again.
    found = found or [("descriptor", fault) for fault in _faults(partial(_summary, saved))]
    if recompute and not found:
        found = [("recompute", fault) for fault in _faults(partial(recompute_faults, saved, catalog))]
    return found


def _id(saved: Saved) -> Iterator[str]:
    keys = saved.descriptor
    inputs = keys.inputs.model_dump(exclude_unset=True)
    if (due := artifact_id(keys.kind, keys.tool, keys.tool_version, inputs, keys.settings)) != saved.id:
        yield str(damaged(saved.folder / NAME, f"its inputs and settings give the id {due}"))


def _files(saved: Saved) -> Iterator[str]:
    files = saved.descriptor.files
    required = [saved.result_file, LONG_TABLE, *map(saved.file_of, TABLES)]
    required = [*(path for path in required if not saved.lacks(path)), *(file.data for file in files)]
    named = dict.fromkeys(filter(None, [*(file.path for file in files), *required]))
    for path in named:
        try:
            saved.checked(path)
        except StoreError as error:
            yield str(error)
    for folder, _, names in os.walk(saved.folder):
        for path in (Path(folder, name) for name in sorted(names)):
            if (name := path.relative_to(saved.folder).as_posix()) != NAME and name not in named:
                yield f"{path} is not among the artifact's files: remove it"


def _summary(saved: Saved) -> Iterator[str]:
    """No digest covers the descriptor. What it repeats are the result's first keys, so the rest is not parsed."""
    if saved.lacks(saved.result_file):
        return
    result = saved.read(saved.result_file)

    def first(key: str) -> str | None:
        found = re.search(rb'"%b"\s*:\s*("(?:[^"\\]|\\["\\/bfnrtu])*")' % key.encode(), result)
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(found[1]) if found else None
        return None

    require_format(first("schema"), SCHEMAS[saved.kind], saved.folder / saved.result_file)
    for key in "verdict", "sentence":
        if first(key) != getattr(saved, key):
            yield str(damaged(saved.folder / NAME, f"its {key} is not the one in {saved.result_file}"))
