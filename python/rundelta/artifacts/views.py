"""A store's saved results as DuckDB views."""

import json
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from rundelta.artifacts.descriptor import LONG_TABLE, kind_of
from rundelta.artifacts.reading import Saved, list_artifacts
from rundelta.artifacts.tables import file_list, json_rows, select_list
from rundelta.base.errors import StoreError
from rundelta.base.text import printable
from rundelta.store.axes import shared_axes
from rundelta.store.catalog import Catalog
from rundelta.store.engine import literal, query
from rundelta.store.views import View

# A slice's value is text, so this is what sorts 2 before 10.
SLICE_NUMBER = "try_cast(regexp_extract(value, '^(?:up to |from )?([^ ]*)', 1) AS DOUBLE) AS value_number"


class DamagedArtifactWarning(UserWarning):
    """A view goes without an artifact that cannot be read."""


def artifacts(catalog: Catalog) -> str:
    found = list_artifacts(catalog.root)
    by_age = sorted(
        found.saved, key=lambda saved: (saved.descriptor.created_at, saved.folder.stat().st_mtime_ns)
    )
    current = {(saved.kind, saved.runs): saved for saved in by_age}
    rows = [
        _place(catalog, saved.folder)
        | _describe(catalog, saved)
        | {"is_current": current[saved.kind, saved.runs] is saved}
        for saved in found.saved
    ]
    rows += [
        _place(catalog, folder) | {"verdict": "damaged", "problem": why}
        for folder, why in found.damaged.items()
    ]
    return query("views/saved/artifacts", artifacts=literal(json.dumps(rows, default=str)))


def _place(catalog: Catalog, folder: Path) -> dict[str, Any]:
    return {
        "artifact_id": folder.name,
        "kind": kind_of(folder),
        "folder": str(folder.relative_to(catalog.root)),
    }


def _describe(catalog: Catalog, saved: Saved) -> dict[str, Any]:
    descriptor = saved.descriptor
    return {
        "verdict": saved.verdict,
        **dict(zip(("before_id", "after_id"), saved.runs, strict=True)),
        **dict(zip(("before_name", "after_name"), saved.names_in(catalog), strict=True)),
        "created_at": descriptor.created_at,
        "method": descriptor.settings.get("method"),
        "sentence": saved.sentence,
        "settings": descriptor.settings,
        "tables_only": saved.tables_only,
        "tool": descriptor.tool,
        "tool_version": descriptor.tool_version,
    }


def conditions(catalog: Catalog) -> str:
    """A result that was saved without its long table gives it from its cells."""
    whole, left_out = _readable(catalog.root, "conditions")
    sources = [query("views/saved/no_conditions")]
    if files := [saved.folder / LONG_TABLE for saved in whole if not saved.lacks(LONG_TABLE)]:
        sources = [f"FROM read_parquet({file_list(files)}, hive_partitioning = false)\n"]
    if files := [saved.folder / "cells.parquet" for saved in whole if saved.lacks(LONG_TABLE)]:
        cells = query("views/saved/table", columns=select_list("cells", {}), files=file_list(files))
        sources.append(query("long_table", cells=f"(\n{cells})"))
    return left_out + _union(sources)


def _table(name: str, catalog: Catalog) -> str:
    """Ours come from their Parquet tables. Others have only cells and coverage, in their JSON."""
    whole, left_out = _readable(catalog.root, name)
    groups = defaultdict(list)
    for saved in whole:
        if saved.descriptor.rundelta or name in ("cells", "coverage"):
            groups[bool(saved.descriptor.rundelta), saved.implied_unit].append(
                saved.folder / saved.file_of(name)
            )
    sources = []
    for (ours, unit), files in groups.items() or [((False, None), [])]:
        columns, listed = select_list(name, {}, unit), file_list(files)
        sources.append(
            query("views/saved/table", columns=columns, files=listed)
            if ours
            else f"SELECT artifact_id, {columns} FROM (\n{json_rows(name, f'read_text({listed})')})\n"
        )
    axes = shared_axes(saved.outline.axis_types for saved in whole)
    columns = select_list(name, axes) + f", {SLICE_NUMBER}" * (name == "slices")
    return f"{left_out}SELECT artifact_id, {columns}\nFROM (\n{_union(sources)})"


def _union(queries: list[str]) -> str:
    return "UNION ALL\n".join(f"(\n{one})\n" for one in queries)


def _readable(root: Path, table: str) -> tuple[list[Saved], str]:
    """The artifacts whose table is intact, and SQL comments on the rest, each of which is also a warning."""
    found = list_artifacts(root)
    whole, problems = [], list(found.damaged.values())
    for saved in found.saved:
        try:
            if saved.file_of(table) == saved.result_file:
                saved.outline  # noqa: B018 (checks another tool's JSON, which may also not parse)
            else:
                saved.checked(saved.file_of(table))
            whole.append(saved)
        except StoreError as error:
            problems.append(str(error))
    notes = [printable(f"the view {table} leaves out an artifact: {problem}") for problem in problems]
    for note in notes:
        warnings.warn(note, DamagedArtifactWarning, stacklevel=1)
    return whole, "".join(f"-- {note}\n" for note in notes)


VIEWS: dict[str, View] = {
    "artifacts": artifacts,
    "conditions": conditions,
    **{name: partial(_table, name) for name in ("cells", "overall", "slices", "coverage")},
}
