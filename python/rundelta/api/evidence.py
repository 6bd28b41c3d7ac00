"""Runs' evidence as a view, and as what else changed between two of them. None of it is ever saved."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import orjson
import polars as pl

from rundelta.base.canonical import digest
from rundelta.base.errors import InputError, StoreError
from rundelta.base.text import counted
from rundelta.report.picking import in_turns
from rundelta.store.catalog import Catalog
from rundelta.store.engine import literal, query
from rundelta.store.run import EVIDENCE, Run, fetch

if TYPE_CHECKING:  # the models are slow to import, and most runs have no evidence
    from rundelta.evidence.documents import Document

MOST_CHANGES = 5


def _view(catalog: Catalog) -> str:
    fetch(catalog.runs, episodes=False)
    rows = [{"run_id": run.id, "run_name": run.name} | row for run in catalog.runs for row in _described(run)]
    return query("views/evidence", documents=literal(orjson.dumps(rows, default=list).decode()))


def _described(run: Run) -> Iterator[dict[str, Any]]:
    from rundelta.evidence.documents import document_bytes
    from rundelta.evidence.facts import list_facts

    try:
        found = _documents(run)
    except StoreError as error:
        yield {"facts": [("problem", "evidence", str(error))]}
        return
    for attempt, kind, document in found:
        named = {"attempt": attempt, "document": kind, "digest": digest(document_bytes(document))}
        yield named | {"facts": list_facts(document)}


def _documents(run: Run) -> list[tuple[int, str, "Document"]]:
    from rundelta.store.evidence import read_attempts

    return [
        (attempt.number, kind, document)
        for attempt in read_attempts(run.folder)
        for kind, document in (("plan", attempt.plan), ("run", attempt.run))
        if document
    ]


def changes(runs: Sequence[Run]) -> pl.DataFrame:
    """A row per fact of either run. Without runs, everything is unknown."""
    from rundelta.evidence.changes import Change, list_changes

    if len(runs) > 2:
        raise InputError("what else changed is told between two runs: compare one run of each group")
    before, after = [[document for *_, document in _documents(run)] for run in runs] or ([], [])
    return pl.DataFrame(list_changes(before, after), dict.fromkeys(Change._fields, pl.String), orient="row")


def what_else_changed(runs: Sequence[Run]) -> list[tuple[str, str]]:
    """Labelled lines, for two runs of which either has evidence. A page may show them, so they name no store."""
    if len(runs) != 2 or not any((run.folder / EVIDENCE).exists() for run in runs):
        return []
    try:
        return change_lines(changes(runs))
    except StoreError as error:
        return [("unknown", str(error).replace(f"{runs[0].root}{os.sep}", ""))]


def change_lines(frame: pl.DataFrame) -> list[tuple[str, str]]:
    """The frame in a few labelled lines. Each kind of fact gets its turn, so that many packages hide no input."""
    from rundelta.evidence.changes import Change

    changed = frame.filter(status="changed")
    shown = changed.filter(in_turns("kind") <= MOST_CHANGES)
    lines = [str(Change(*row)) for row in shown.rows()]
    if hidden := changed.height - shown.height:
        lines.append(f"and {hidden:,} more: see the view evidence")
    labelled = [("changed", line) for line in lines]
    for status, label in ("unchanged", "same"), ("unknown", "unknown"):
        if kinds := _tally(frame, status):
            labelled.append((label, kinds))
    return labelled


def _tally(frame: pl.DataFrame, status: str) -> str:
    """`source, 2 inputs`"""
    has = pl.col("status") == status
    kinds = frame.group_by("kind", maintain_order=True).agg(
        some=has.any(), whole=has.all(), named=pl.col("name").filter(has).count()
    )
    return ", ".join(_phrase(kind, whole, named) for kind, some, whole, named in kinds.rows() if some)


def _phrase(kind: str, whole: bool, named: int) -> str:
    if kind in ("source", "environment", "execution"):
        return kind if whole else f"part of the {kind}"
    return counted(named, kind) if named else f"{kind}s"


VIEWS = {"evidence": _view}
