"""A store's saved results as DuckDB views."""

import json
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from rundelta.artifacts import long_table, prove
from rundelta.artifacts.descriptor import LONG_TABLE, kind_of
from rundelta.artifacts.reading import Saved, list_artifacts
from rundelta.base.errors import StoreError
from rundelta.base.text import printable
from rundelta.store.axes import shared_axes
from rundelta.store.catalog import Catalog
from rundelta.store.engine import literal, query
from rundelta.store.views import View


class DamagedArtifactWarning(UserWarning):
    """A view goes without an artifact that cannot be read."""


def artifacts(catalog: Catalog) -> str:
    found = list_artifacts(catalog.root)
    rows = [_place(catalog, saved.folder) | _describe(catalog, saved) for saved in found.saved]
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
    whole, left_out = _readable(catalog.root, "conditions")
    files = [saved.folder / LONG_TABLE for saved in whole if not saved.lacks(LONG_TABLE)]
    sources = [query("views/saved/no_conditions")]
    if files:
        sources = [f"FROM read_parquet({prove.file_list(files)}, hive_partitioning = false)\n"]
    if files := [saved.folder / "cells.parquet" for saved in whole if saved.lacks(LONG_TABLE)]:
        columns = ", ".join(long_table.COLUMNS)
        cells = query("views/saved/table", columns=columns, files=prove.file_list(files))
        sources.append(query("long_table", cells=f"(\n{cells})"))
    return left_out + "UNION ALL\n".join(f"(\n{source})\n" for source in sources)


def _table(name: str, catalog: Catalog) -> str:
    """Ours come from their Parquet tables, and others from their JSON."""
    whole, left_out = _readable(catalog.root, name)
    ours = [saved.folder / saved.file_of(name) for saved in whole if saved.descriptor.rundelta]
    sources = [prove.rows(name, [s.folder / s.result_file for s in whole if not s.descriptor.rundelta])]
    if ours:
        columns = prove.select_list(name, {})
        sources.append(query("views/saved/table", columns=columns, files=prove.file_list(ours)))
    axes = shared_axes(saved.outline.axis_types for saved in whole)
    rows = "UNION ALL BY NAME\n".join(f"(\n{source})\n" for source in sources)
    return f"{left_out}SELECT artifact_id, {prove.select_list(name, axes)}\nFROM (\n{rows})"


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
    **{name: partial(_table, name) for name in ("cells", "overall", "slices")},
}
