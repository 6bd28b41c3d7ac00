"""Whether an artifact's numbers follow from its runs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import orjson
import polars as pl

from rundelta.artifacts import document
from rundelta.artifacts.descriptor import NAME
from rundelta.artifacts.identity import LAYERED, Sides
from rundelta.artifacts.long_table import long_table
from rundelta.artifacts.reading import TABLES, Saved, compare
from rundelta.base.settings import Settings
from rundelta.base.version import __version__
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import minor_version

_WORDS = ("verdict", "comparison_verdict", "direction", "config_hash", "event")  # other text is prose
_PROSE = ("detail", "next", "peeking")
# Floats differ in their last bits between machines, and Prove finds limits and intervals by other searches.
_OURS, _OTHERS = {"rel_tol": 1e-9, "abs_tol": 1e-12}, {"rel_tol": 1e-4, "abs_tol": 1e-6}
_OTHERS_LIMITS = {"rel_tol": 1e-2, "abs_tol": 2e-4}


def recompute_faults(saved: Saved, catalog: Catalog) -> Iterator[str]:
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
    same_test = {"method": saved.descriptor.settings.get("method"), "threshold": saved.threshold}
    settings = Settings.of(saved.asked(sides[0][0]) | dict.fromkeys(LAYERED) | same_test)
    fresh = orjson.loads(document.to_json(compare(sides, saved.names, settings), full=False))
    due = {key: fresh[key] for key in ("comparison_verdict", "by_event")}
    if not saved.descriptor.rundelta:
        due["verdict"] = compare(sides, saved.names, replace(settings, scope="conditions")).verdict
    if where := _differs(saved.document, due, False):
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
