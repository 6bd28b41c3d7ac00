"""Whether an artifact's numbers follow from its runs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import orjson
import polars as pl

from rundelta.artifacts import document
from rundelta.artifacts.descriptor import LONG_TABLE, RunState
from rundelta.artifacts.identity import LAYERED
from rundelta.artifacts.long_table import long_table, long_table_parquet
from rundelta.artifacts.reading import TABLES, Saved
from rundelta.base.errors import StoreError
from rundelta.base.settings import Settings
from rundelta.base.version import __version__
from rundelta.report.content import Fresh
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import minor_version
from rundelta.store.run import Run
from rundelta.summaries.comparing import Side, study_of

_WORDS = ("verdict", "comparison_verdict", "direction", "config_hash", "event")  # other text is prose
_PROSE = ("detail", "next", "peeking")
# Floats differ in their last bits between machines, and Prove finds limits and intervals by other searches.
_OURS, _OTHERS = {"rel_tol": 1e-9, "abs_tol": 1e-12}, {"rel_tol": 1e-4, "abs_tol": 1e-6}
_OTHERS_LIMITS = {"rel_tol": 1e-2, "abs_tol": 2e-4}


def afresh(saved: Saved) -> Fresh:
    """The same question of the same episodes."""
    if not (runs := saved.stored_runs):
        raise StoreError(
            f"the runs of {saved.id} are gone or have grown: compare them again to see their episodes"
        )
    settings = Settings.of(saved.asked(runs[0]))
    return Fresh(study_of(Side.of(runs[0]), Side.of(runs[1]), settings), settings)


def recompute_faults(saved: Saved, catalog: Catalog) -> Iterator[str]:
    if missing := [run for run in saved.runs if run not in catalog.names]:
        raise StoreError(
            f"{saved.folder} cannot be recomputed without its run {missing[0]}: restore that run"
        )
    runs = list(map(catalog.find, saved.runs))
    # Another version's verdict follows other rules, but the format's numbers never change.
    is_ours = saved.descriptor.rundelta and minor_version(saved.descriptor.tool_version) == minor_version(
        __version__
    )
    for path, where in _ours(saved, runs) if is_ours else _others(saved, runs):
        yield f"{saved.folder / path} does not follow from its runs ({where}): restore whichever was altered"


def _ours(saved: Saved, runs: list[Run]) -> Iterator[tuple[str, str]]:
    outline = saved.outline
    before, after = map(_as_it_was, runs, outline.names, outline.read) if outline.read else runs
    settings = Settings.of(outline.asked)
    fresh = Fresh(study_of(Side.of(before), Side.of(after), settings), settings)
    if where := _result_differs(saved, document.to_json(fresh, full=not saved.tables_only)):
        yield saved.result_file, where
        return
    tables = {name: getattr(fresh, name) for name in TABLES}
    if long_table_parquet(fresh.cells, saved.id) != saved.read(LONG_TABLE):
        tables["conditions"] = long_table(fresh.cells).with_columns(artifact_id=pl.lit(saved.id))
    for name, frame in tables.items():
        if where := _frame_differs(getattr(saved, name), frame):
            yield saved.file_of(name), where


def _result_differs(saved: Saved, fresh: bytes) -> str | None:
    """Equal bytes, which are the rule, spare parsing a large file."""
    same = fresh == saved.read(saved.result_file)
    return None if same else _differs(saved.document, orjson.loads(fresh), True)


def _as_it_was(run: Run, name: str, state: RunState) -> Run:
    """Parts are only ever added, so a run that has grown since still holds the records that were read."""
    manifest = run.manifest.model_copy(update={"status": state.status}, deep=True)
    del manifest.environment.resumes[state.resumes :]
    return replace(run, name=name, manifest=manifest, first_parts=state.parts)


def _others(saved: Saved, runs: list[Run]) -> Iterator[tuple[str, str]]:
    """The format's own numbers, per event and condition."""
    peeking = saved.document.get("peeking") or ()
    if any(isinstance(run, dict) and run.get("reason") == "partial" for run in peeking):
        return  # nothing says which of today's episodes it had read
    before, after = runs
    same_test = {"method": saved.descriptor.settings.get("method"), "threshold": saved.threshold}
    settings = Settings.of(saved.asked(before) | dict.fromkeys(LAYERED) | same_test | {"scope": "conditions"})
    analysis = Fresh(study_of(Side.of(before), Side.of(after), settings), settings)
    fresh = orjson.loads(document.to_json(analysis, full=False))
    if where := _differs(saved.document, {key: fresh[key] for key in ("verdict", "by_event")}, False):
        yield saved.result_file, where


def _differs(saved: Any, fresh: Any, ours: bool, path: str = "", key: str = "") -> str | None:
    """The first place where two documents disagree, over the keys that both have."""
    if isinstance(saved, dict) and isinstance(fresh, dict):
        names = (name for name in fresh if name in saved and name not in _PROSE)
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
