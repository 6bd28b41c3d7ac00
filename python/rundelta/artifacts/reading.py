"""Saved results, ours or Prove's, read back without their runs."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl

from rundelta.artifacts.descriptor import (
    KINDS,
    LONG_TABLE,
    NAME,
    Outline,
    RunState,
    damaged,
    folder_of,
    kind_of,
    parse_json,
    read_bytes,
    read_descriptor,
    reading,
)
from rundelta.artifacts.document import SCHEMAS, to_json
from rundelta.artifacts.identity import LAYERED, Sides, inputs_of
from rundelta.artifacts.long_table import long_table
from rundelta.artifacts.tables import COLUMNS, select_list
from rundelta.base.canonical import file_digest
from rundelta.base.errors import InputError, StoreError, first_line, listing
from rundelta.base.settings import Settings, as_words
from rundelta.decide.frames import FINDING_COLUMNS, RESERVED
from rundelta.measures.incidence import SCHEMA as CURVES
from rundelta.report.content import Fresh
from rundelta.report.prose.commands import Commands
from rundelta.store import buckets
from rundelta.store import descriptor as store_descriptor
from rundelta.store.axes import column_names
from rundelta.store.catalog import Catalog
from rundelta.store.engine import cursor, register
from rundelta.store.run import Run
from rundelta.store.schema import condition_label
from rundelta.summaries.comparing import Side, study_of
from rundelta.summaries.events import Event
from rundelta.summaries.filters import condition_filter
from rundelta.summaries.summary import Summary

TABLES = ("cells", "overall", "slices", "coverage", "findings")  # what we save beside the format's files
_ID = re.compile("[0-9a-f]{16}")


class Saved:
    """A saved comparison or check. Each file is read, and checked against its digest, on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.id, self.kind = folder, folder.name, kind_of(folder)
        self.descriptor = read_descriptor(folder)
        summary = self.descriptor.summary
        self.verdict, self.sentence = summary.verdict, summary.sentence
        self.run_ids, before = self.descriptor.inputs.runs, self.descriptor.inputs.before
        self.sides = self.run_ids[:before], self.run_ids[before:]
        self.runs = ",".join(self.sides[0]), ",".join(self.sides[1])  # as a comparison takes them
        self.tables_only = bool(self.descriptor.settings.get("tables_only"))
        self.result_file = f"{self.kind}.json"

    @cached_property
    def details(self) -> list[tuple[str, str]]:
        if self.tables_only and not self.descriptor.summary.detail:
            with suppress(StoreError):  # its runs are gone
                return self.fresh.saved_details
        return self.descriptor.summary.detail

    def checked(self, path: str) -> Path:
        """One of the files that the descriptor lists, once it is found to be as it was saved."""
        if path not in self._digests:
            raise damaged(self.folder / NAME, f"it does not list {path}")
        buckets.fetch(file := self.folder / path)
        with reading(file):
            if file_digest(file) != self._digests[path]:
                raise damaged(file, "its digest is not the one that was saved")
        return file

    def read(self, path: str) -> bytes:
        return read_bytes(self.checked(path))

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {file.path: file.sha256 for file in self.descriptor.files}

    def lacks(self, path: str) -> bool:
        """Whether it was saved, rightly, without this file."""
        return path not in self._digests and self.tables_only

    def require_files(self) -> Self:
        """Refuse an artifact that has lost its result or a table, without reading them."""
        for path in self._digests:
            if "/" not in path and not (self.folder / path).is_file():
                raise damaged(self.folder / path, "it is missing")
        return self

    def to_json(self) -> bytes:
        """The JSON result. Where only the tables were saved, it is made from the runs."""
        return to_json(self.fresh) if self.lacks(self.result_file) else self.read(self.result_file)

    @cached_property
    def document(self) -> dict[str, Any]:
        """The JSON result, parsed. Large for a large grid, and never needed for one of ours."""
        path = self.folder / self.result_file
        keys = parse_json(path, self.to_json())
        store_descriptor.require_format(keys.get("schema"), SCHEMAS[self.kind], path)
        return keys

    @cached_property
    def outline(self) -> Outline:
        if self.descriptor.rundelta:
            return self.descriptor.rundelta
        from rundelta.artifacts import prove

        return prove.outline(self.checked(self.result_file), SCHEMAS[self.kind], self.runs)

    @property
    def names(self) -> tuple[str, str]:
        """The runs' names when it was saved. Prove saves none, so there ids stand in."""
        return self.descriptor.rundelta.names if self.descriptor.rundelta else self.runs

    def names_in(self, catalog: Catalog) -> list[str]:
        """The runs' names now, or as saved for a run that is gone."""
        return [catalog.names.get(run, name) for run, name in zip(self.runs, self.names, strict=True)]

    def sides_in(self, catalog: Catalog) -> Sides:
        """Its runs as they are now."""
        for missing in (run for run in self.run_ids if run not in catalog.names):
            raise StoreError(
                f"{self.folder} cannot be recomputed without its run {missing}: restore that run"
            )
        return [[catalog.find(run) for run in side] for side in self.sides]

    def sides_as_read(self, catalog: Catalog) -> Sides:
        """Its runs as they were, and named as they were."""
        sides = self.sides_in(catalog)
        if not (self.descriptor.rundelta and self.outline.read):
            return sides
        states = iter(self.outline.read)
        return [
            [_as_it_was(replace(run, name=name) if len(side) == 1 else run, next(states)) for run in side]
            for side, name in zip(sides, self.names, strict=True)
        ]

    def _has_read(self, sides: Sides) -> bool:
        return self.descriptor.inputs.records in (None, inputs_of(sides)["records"])

    @cached_property
    def stored_runs(self) -> list[Run]:
        """Its runs, if the store holds them as this result read them; otherwise none."""
        catalog = Catalog.read(self.folder.parents[3])
        if catalog.names.keys() >= {*self.run_ids} and self._has_read(sides := self.sides_in(catalog)):
            return [*sides[0], *sides[1]]
        return []

    @cached_property
    def fresh(self) -> Fresh:
        """The same question of the same episodes, for the parts of a result that are not saved."""
        sides = self.sides_as_read(Catalog.read(self.folder.parents[3]))
        if not self._has_read(sides):
            raise StoreError(f"the runs of {self.id} have changed since it was saved: compare them again")
        return compare(sides, self.names, Settings.of(self.asked(sides[0][0])))

    def asked(self, before: Run) -> dict[str, Any]:
        """The settings that ask for this result again. Prove keeps them only as it resolved them."""
        if self.descriptor.rundelta:
            return self.outline.asked
        resolved = self.descriptor.settings
        return {name: resolved.get(name) for name in ("q", "power", "fail_on", *LAYERED)} | {
            "events": [event.spelled for event in self.events],
            "method": resolved.get("method") if resolved.get("method_chosen") == "named" else None,
            "horizon": resolved.get("horizon") if before.manifest.own.has_times else None,
        }

    @property
    def implied_unit(self) -> str | None:
        """The unit of every event, in a result that does not state units: Prove's, or one of version 0.1."""
        if self.descriptor.rundelta and self.outline.about:
            return None
        return "time" if self.descriptor.settings.get("method") == "logrank_bh" else "rate"

    @property
    def events(self) -> tuple[Event, ...]:
        unit = self.implied_unit
        about = (
            self.outline.about.get(name, {"unit": unit, "labels": [name]}) for name, _ in self.outline.events
        )
        return tuple(
            Event(name, kind, own["unit"], tuple(own["labels"]), own.get("column"))
            for (name, kind), own in zip(self.outline.events, about, strict=True)
        )

    @property
    def axes(self) -> dict[str, str]:
        """Each axis, and its column in `cells`."""
        return column_names(self.outline.axis_types, RESERVED)

    @property
    def threshold(self) -> float:
        return self.outline.threshold

    @property
    def scope(self) -> str:
        return self.descriptor.settings.get("scope", "conditions")

    @cached_property
    def commands(self) -> Commands:
        return Commands((*self.names, *as_words(self.outline.asked)) if self.descriptor.rundelta else ())

    @property
    def comparison_verdict(self) -> str:
        return self.outline.comparison_verdict

    @cached_property
    def cells(self) -> pl.DataFrame:
        """A row per event and condition."""
        return self._table("cells")

    @cached_property
    def overall(self) -> pl.DataFrame:
        """A row per event. Prove does not test the whole grid, so its results have none."""
        return self._table("overall")

    @cached_property
    def slices(self) -> pl.DataFrame:
        """A row per event, axis and value. Prove's results have none."""
        return self._table("slices")

    @cached_property
    def findings(self) -> pl.DataFrame:
        """In a result that was saved without any, the clearest slices that count stand in, or else conditions."""
        if not self.implied_unit:
            return self._table("findings")
        slices, cells = (
            rows.filter("counted").sort("p", maintain_order=True).head(4)
            for rows in (self.slices, self.cells)
        )
        if slices.height or not self.axes:
            return pl.DataFrame((row | {"level": "slice"} for row in slices.to_dicts()), FINDING_COLUMNS)
        return pl.DataFrame(map(_finding, cells.to_dicts()), FINDING_COLUMNS)

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """A row per condition of either run, and whether it could be compared."""
        return self._table("coverage")

    @cached_property
    def conditions(self) -> pl.DataFrame:
        """The long table: a row per event, condition, arm and metric."""
        return long_table(self.cells, self.id) if self.lacks(LONG_TABLE) else self._table("conditions")

    def file_of(self, table: str) -> str:
        """The file that one of the tables is read from."""
        if table == "conditions" and self.lacks(LONG_TABLE):
            table = "cells"
        return f"{table}.parquet" if self.descriptor.rundelta or table == "conditions" else self.result_file

    def _table(self, name: str) -> pl.DataFrame:
        path, unit = self.file_of(name), self.implied_unit
        if unit and path == self.result_file:
            from rundelta.artifacts import prove

            return prove.table(name, self.folder / path, self.outline.axis_types, unit)
        try:
            table = pl.read_parquet(self.read(path))
        except pl.exceptions.PolarsError as error:
            raise damaged(self.folder / path, first_line(error)) from None
        if not unit or name not in COLUMNS:
            return table
        with cursor() as connection:
            columns = select_list(name, self.outline.axis_types, unit)
            rows = table.select(column for column in table if column.name in COLUMNS[name])
            return connection.sql(f"SELECT {columns} FROM {register(connection, rows)}").pl()

    def incidence(self, config_hashes: Iterable[str]) -> pl.DataFrame:
        """Each run's cumulative incidence over time: as saved, or from the runs where only tables were."""
        if self.tables_only and any(run.manifest.own.has_times for run in self.stored_runs):
            return self.fresh.incidence(config_hashes)
        folders = {f"charts/{config_hash}" for config_hash in config_hashes}
        paths = (file.data for file in self.descriptor.files if file.data)
        curves = [self._curve(path) for path in paths if "/".join(path.split("/")[:2]) in folders]
        return pl.concat([pl.DataFrame(schema=CURVES), *curves])

    def _curve(self, path: str) -> pl.DataFrame:
        chart = parse_json(self.folder / path, self.read(path))
        try:
            rows = [
                (chart["event"], chart["condition"], t, before, after)
                for t, before, after, *_ in chart["rows"]
            ]
            return pl.DataFrame(rows, CURVES, orient="row")
        except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError):
            raise damaged(self.folder / path, "it does not have the shape of an incidence chart") from None


def _finding(cell: dict[str, Any]) -> dict[str, Any]:
    named = {"label": condition_label(cell["config"]), "filter": condition_filter(cell["config"])}
    relative = cell["delta"] / cell["rate_a"] if cell["rate_a"] else None
    return cell | named | {"level": "condition", "conditions": 1, "relative": relative}


def _as_it_was(run: Run, state: RunState) -> Run:
    """Parts are only ever added, so a run that has grown since still holds the records that were read."""
    manifest = run.manifest.model_copy(update={"status": state.status}, deep=True)
    del manifest.environment.resumes[state.resumes :]
    return replace(run, manifest=manifest, first_parts=state.parts)


def compare(sides: Sides, names: Iterable[str | None], settings: Settings) -> Fresh:
    """`names` are for sides that are groups."""
    before, after = (Side([*map(Summary, runs)], name) for runs, name in zip(sides, names, strict=True))
    return Fresh(study_of(before, after, settings), settings)


@dataclass(frozen=True)
class Artifacts:
    """A store's saved comparisons and checks at one moment."""

    saved: list[Saved]  # oldest first
    damaged: dict[Path, str]  # why a descriptor cannot be read, by the artifact's folder


def list_artifacts(root: Path) -> Artifacts:
    """Reads descriptors only. Other tools' kinds, and their work in progress, are passed over."""
    saved, problems = [], {}
    for folder in artifact_folders(root):
        try:
            saved.append(Saved(folder))
        except StoreError as error:
            problems[folder] = str(error)
    return Artifacts(sorted(saved, key=lambda one: (one.descriptor.created_at, one.id)), problems)


def artifact_folders(root: Path) -> list[Path]:
    buckets.refresh(folder_of(root, ""))
    store_descriptor.read_descriptor(root)
    parents = [parent for kind in KINDS if (parent := folder_of(root, kind)).is_dir()]
    return [path for parent in parents for path in sorted(parent.iterdir()) if is_artifact(parent, path.name)]


def is_artifact(parent: Path, name: str) -> bool:
    return bool(_ID.fullmatch(name)) and os.path.isdir(parent / name)  # noqa: PTH112 (never raises)


def find_folder(root: Path, reference: str) -> Path:
    """The folder of the one artifact whose id starts with `reference`."""
    folders = artifact_folders(root)
    matches = [folder for folder in folders if reference and folder.name.startswith(reference)]
    if len(matches) > 1:
        raise InputError(
            f"several artifacts start with {reference!r}: use one of {listing(f.name for f in matches)}"
        )
    if not matches:
        raise StoreError(
            f"no artifact {reference!r} in {root}: its artifacts are {listing(f.name for f in folders)}"
        )
    return matches[0]
