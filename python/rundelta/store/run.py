"""One run, stored or not, as a source of episodes."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, SupportsIndex

from duckdb import DuckDBPyConnection

from rundelta.base.canonical import digest
from rundelta.base.errors import StoreError
from rundelta.store import buckets
from rundelta.store.engine import cursor
from rundelta.store.inventory import Inventory, part_faults
from rundelta.store.kept import find_clock, find_kept, kept_value
from rundelta.store.manifest import Kept, Manifest
from rundelta.store.parts import list_parts, next_number, part_name, read_parts
from rundelta.store.schema import EPISODES

EVIDENCE = "evidence"  # a folder of a run


class Source(Protocol):
    """What a comparison reads: a stored run, or a table that was never stored."""

    @property
    def name(self) -> str: ...

    @property
    def manifest(self) -> Manifest: ...

    @property
    def kept(self) -> Mapping[str, str]:
        """The user's other columns, each with its SQL type: BIGINT, DOUBLE, BOOLEAN, VARCHAR or JSON."""
        ...

    def relation(self, connection: DuckDBPyConnection, kept: Sequence[str] = ()) -> str:
        """SQL that can follow FROM on this connection, giving the format's episode columns.

        The columns named in `kept` follow as `kept_0`, `kept_1` and so on; one that the run lacks is null.
        """
        ...


@dataclass(frozen=True)
class Run:
    """A stored run. It lists its parts once, so that every query sees the same episodes."""

    root: Path
    id: str
    name: str
    manifest: Manifest
    first_parts: int | None = field(default=None, kw_only=True)  # to read the run as it was before it grew

    @property
    def folder(self) -> Path:
        """In a bucket, its parts are stand-ins until `fetch`."""
        if "_folder" not in vars(self):  # a cached_property would make all threads wait for each request
            buckets.refresh(folder := self.root / self.id)
            vars(self)["_folder"] = folder
        return vars(self)["_folder"]

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A worker has a mirror of its own."""
        if not (url := buckets.url_of(self.root)):
            return super().__reduce_ex__(protocol)
        seen = len(self.parts) if "parts" in vars(self) else self.first_parts
        return _in_bucket, (url, self.id, self.name, self.manifest, seen)

    def afresh(self) -> "Run":
        """The run as it is stored now."""
        buckets.refresh(self.root / self.id)
        return Run(
            self.root,
            self.id,
            self.name,
            Manifest.parse((self.root / self.id / "manifest.json").read_bytes()),
        )

    @cached_property
    def _listed(self) -> list[str]:
        return list_parts(self.folder / "episodes")

    @cached_property
    def is_merged(self) -> bool:
        """Whether `compact` has replaced the parts that were written, the first of which was number 0."""
        if not self._listed or self._listed[0] == part_name(0):
            return False
        with suppress(StoreError):  # `faults` tells of it
            inventory = Inventory.read(self.folder)  # the manifest may be older than the merge
            return inventory is not None and inventory.is_merged(self._listed)
        return False

    @cached_property
    def parts(self) -> list[str]:
        names = self._listed if self.is_merged else self._listed[: self.first_parts]
        folder = self.folder / "episodes"
        return [f"{folder}/{name}" for name in names]

    @cached_property
    def part_stats(self) -> list[os.stat_result]:
        return list(map(os.stat, self.parts))

    @property
    def lost_parts(self) -> bool:
        """Writers number parts from 0 without a gap. Without an inventory, only this shows a loss."""
        return next_number(self.parts[-1:]) > len(self.parts) and not self.is_merged

    @cached_property
    def faults(self) -> list[str]:
        """How the parts depart from the inventory, as far as their names and sizes show."""
        return part_faults(self.folder) if self.manifest.own.inventory else []

    def require_whole(self) -> None:
        if self.faults:
            raise StoreError(f"run {self.name!r} is damaged: {self.faults[0]}")

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the episodes do, and refuses a damaged run: the key for whatever derives from them."""
        self.require_whole()
        inventory = Inventory.read(self.folder) if self.manifest.own.inventory else None
        if inventory and inventory.complete and self.manifest.status == "complete":
            return digest("".join(part.sha256 for part in inventory.parts))  # which `compact` leaves alone
        return digest(repr([(stat.st_size, stat.st_mtime_ns) for stat in self.part_stats]))

    @cached_property
    def kept_columns(self) -> dict[str, Kept]:
        if (stated := self.manifest.own.kept) is not None:
            return stated
        episodes = self._read()
        return find_clock(episodes) | find_kept(episodes).get(self.id, {})

    @property
    def kept(self) -> dict[str, str]:
        return {name: kept.type for name, kept in self.kept_columns.items()}

    def relation(self, connection: DuckDBPyConnection, kept: Sequence[str] = ()) -> str:
        if not kept:
            return self._read()
        found = {name: self.kept_columns[name] for name in kept if name in self.kept_columns}
        values = (kept_value(name, found[name]) if name in found else "NULL::DOUBLE" for name in kept)
        columns = ", ".join(f"{value} AS kept_{place}" for place, value in enumerate(values))
        added = {one.column: one.type for one in found.values() if one.column}
        return f"(SELECT {', '.join(EPISODES.names)}, _part, {columns} FROM {self._read(added)})"

    def _read(self, added: Mapping[str, str] | None = None) -> str:
        if self.parts and not Path(self.parts[0]).exists():
            now = Run(self.root, self.id, self.name, self.manifest, first_parts=len(self.parts))
            if now.is_merged:
                return now._read(added)
        self.require_whole()
        fetch([self])
        episodes = read_parts([glob.escape(part) for part in self.parts], added)
        if (
            self.manifest.status == "partial"
            and self.is_merged
            and (inventory := Inventory.read(self.folder))
        ):
            # Merging keeps the order of the rows, so the run as it was is the start of the run as it is.
            return f"(FROM {episodes} LIMIT {sum(part.rows for part in inventory.parts[: self.first_parts])})"
        return episodes

    def count_episodes(self) -> int:
        if (
            buckets.is_mirrored(self.root)
            and self.manifest.status == "complete"
            and self.manifest.own.inventory
        ):
            self.require_whole()
            if inventory := Inventory.read(self.folder):  # which saves a download
                return sum(part.rows for part in inventory.parts)
        with cursor() as connection:
            return connection.sql(f"SELECT count(*) FROM {self.relation(connection)}").fetchall()[0][0]


def _in_bucket(url: str, run_id: str, name: str, manifest: Manifest, first_parts: int | None) -> Run:
    return Run(buckets.mirror_for(url), run_id, name, manifest, first_parts=first_parts)


def fetch(runs: Collection[Run], *, episodes: bool = True) -> None:
    """Download what these runs of one store have in its bucket, if it has one, before their files are opened."""
    if any(buckets.is_mirrored(run.root) for run in runs):
        folders = buckets.each(lambda run: run.folder, runs)
        buckets.fetch(*(folder / "episodes" for folder in folders if episodes))
