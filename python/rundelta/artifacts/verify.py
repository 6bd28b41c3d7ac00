"""Checking a store: its runs, their evidence, its artifacts, and whether their numbers follow from the runs."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from rundelta.artifacts import document, verify_runs
from rundelta.artifacts.descriptor import LONG_TABLE, NAME, damaged, kind_of
from rundelta.artifacts.document import SCHEMAS
from rundelta.artifacts.identity import LAYERED, Sides, artifact_id
from rundelta.artifacts.long_table import long_table
from rundelta.artifacts.reading import TABLES, Saved, artifact_folders, compare
from rundelta.artifacts.tables import COLUMNS
from rundelta.base.errors import RundeltaError, StoreError
from rundelta.base.progress import progress
from rundelta.base.settings import Settings
from rundelta.base.version import __version__
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import minor_version, require_format
from rundelta.summaries.events import ERRORED

_PROBLEM = dict.fromkeys(("subject", "id", "check", "problem"), pl.String)
_Check = Callable[[], Iterable[str]]
_WORDS = ("verdict", "comparison_verdict", "direction", "config_hash", "event")  # other text is prose
_PROSE = ("detail", "next", "peeking")
# Floats differ in their last bits between machines, and Prove finds limits and intervals by other searches.
_OURS, _OTHERS = {"rel_tol": 1e-9, "abs_tol": 1e-12}, {"rel_tol": 1e-4, "abs_tol": 1e-6}
_OTHERS_LIMITS = {"rel_tol": 1e-2, "abs_tol": 2e-4}


def verify(root: Path, recompute: bool = False) -> pl.DataFrame:
    """A row per problem: its `subject` (store, run, comparison or check), `id`, `check` and `problem`.

    With `recompute`, each artifact's numbers must also follow from its runs. Nothing is written.
    """
    try:
        catalog = Catalog.read(root)
    except StoreError as error:
        if not root.is_dir():
            raise
        return pl.DataFrame([("store", None, "descriptor", str(error))], _PROBLEM, orient="row")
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
    return pl.DataFrame(rows, _PROBLEM, orient="row")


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
        found = [("recompute", fault) for fault in _faults(partial(_recomputed, saved, catalog))]
    return found


def _id(saved: Saved) -> Iterator[str]:
    keys = saved.descriptor
    inputs = keys.inputs.model_dump(exclude_unset=True)
    if (due := artifact_id(keys.kind, keys.tool, keys.tool_version, inputs, keys.settings)) != saved.id:
        yield str(damaged(saved.folder / NAME, f"its inputs and settings give the id {due}"))


def _files(saved: Saved) -> Iterator[str]:
    files = saved.descriptor.files
    required = [saved.result_file, LONG_TABLE, *map(saved.file_of, COLUMNS)]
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


def _recomputed(saved: Saved, catalog: Catalog) -> Iterator[str]:
    # Another version's verdict follows other rules, but the format's numbers never change.
    is_ours = saved.descriptor.rundelta and minor_version(saved.descriptor.tool_version) == minor_version(
        __version__
    )
    for path, where in (_ours if is_ours else _others)(saved, saved.sides_as_read(catalog)):
        yield f"{saved.folder / path} does not follow from its runs ({where}): restore whichever was altered"


def _ours(saved: Saved, sides: Sides) -> Iterator[tuple[str, str]]:
    fresh = compare(sides, saved.names, Settings.of(saved.outline.asked))
    tables = {name: getattr(fresh, name) for name in TABLES}
    if saved.tables_only:
        words = {key: getattr(fresh, key) for key in ("verdict", "comparison_verdict")}
        if where := _differs({key: getattr(saved, key) for key in words}, words, True):
            yield NAME, where
    elif where := _result_differs(saved, document.to_json(fresh)):
        yield saved.result_file, where
        return
    else:
        tables["conditions"] = long_table(fresh.cells, saved.id)
    for name, frame in tables.items():
        if where := _frame_differs(getattr(saved, name), frame):
            yield saved.file_of(name), where


def _result_differs(saved: Saved, fresh: bytes) -> str | None:
    """Equal bytes, which are the rule, spare parsing a large file."""
    same = fresh == saved.read(saved.result_file)
    return None if same else _differs(saved.document, orjson.loads(fresh), True)


def _others(saved: Saved, sides: Sides) -> Iterator[tuple[str, str]]:
    """The format's own numbers, per event and condition."""
    peeking = () if saved.descriptor.rundelta else saved.document.get("peeking") or ()
    if any(isinstance(run, dict) and run.get("reason") == "partial" for run in peeking):
        return  # nothing says which of today's episodes it had read
    errors = saved.descriptor.settings.get("errors", "drop")
    same_test = {
        "method": saved.descriptor.settings.get("method"),
        "threshold": saved.threshold,
        "axes": list(saved.outline.axis_types),
    }
    if saved.implied_unit:  # since 0.2 there are unions and measures too, which --event cannot name
        same_test["events"] = [
            event.spelled for event in saved.events if event != ERRORED or errors == "drop"
        ]
    own = sides[0][0].manifest.axis_types
    was_cut = any(
        kind == "categorical" != own.get(name, kind) for name, kind in saved.outline.axis_types.items()
    )
    as_stored = {"bins": None if was_cut else {}}  # neither Prove nor 0.1 cuts an axis into ranges unasked
    settings = Settings.of(as_stored | saved.asked(sides[0][0]) | dict.fromkeys(LAYERED) | same_test)
    fresh = orjson.loads(document.to_json(compare(sides, saved.names, settings), full=False))
    due = {key: fresh[key] for key in ("comparison_verdict", "by_event")}
    if not saved.descriptor.rundelta:
        due["verdict"] = compare(sides, saved.names, replace(settings, scope="conditions")).verdict
    if where := _differs(saved.document, due, False):
        yield saved.result_file, where


def _differs(saved: Any, fresh: Any, ours: bool, path: str = "", key: str = "") -> str | None:
    """The first place where two documents disagree, over the keys that both have."""
    if isinstance(saved, dict) and isinstance(fresh, dict):
        names = (name for name in fresh if name in saved and name not in (_PROSE if ours else ("counted",)))
        inner = (_differs(saved[name], fresh[name], ours, f"{path}.{name}", name) for name in names)
        return next(filter(None, inner), None)
    if isinstance(saved, list) and isinstance(fresh, list):
        if len(saved) != len(fresh):
            return f"{path[1:]} has {len(saved):,} entries, and the records give {len(fresh):,}"
        inner = (_differs(one, fresh[at], ours, f"{path}[{at}]", key) for at, one in enumerate(saved))
        return next(filter(None, inner), None)
    if isinstance(saved, int | float) and isinstance(fresh, int | float):
        tolerance = _OURS if ours or isinstance(fresh, int) else _OTHERS_LIMITS if "mde" in key else _OTHERS
        agrees = math.isclose(saved, fresh, **tolerance)
    else:
        agrees = saved == fresh or (key not in _WORDS and {type(saved), type(fresh)} <= {str, type(None)})
    return None if agrees else f"{path[1:]} is {saved!r:.80}, and the records give {fresh!r:.80}"


def _frame_differs(saved: pl.DataFrame, fresh: pl.DataFrame) -> str | None:
    if saved.height != fresh.height:
        return f"it has {saved.height:,} rows, and the records give {fresh.height:,}"
    for due in fresh:
        if (found := saved.get_column(due.name, default=None)) is None or found.dtype != due.dtype:
            return f"it has no column {due.name} of {due.dtype}"
        same = found.eq_missing(due)
        if due.dtype.is_float():
            same |= found.is_close(due, rel_tol=_OURS["rel_tol"], abs_tol=_OURS["abs_tol"]).fill_null(False)
        for row in (~same).arg_true().head(1):
            return f"{due.name} of row {row + 1:,} is {found[row]!r}, and the records give {due[row]!r}"
    return None
