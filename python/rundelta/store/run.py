"""One run, stored or not, as a source of episodes."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from duckdb import DuckDBPyConnection

from rundelta.store.engine import cursor
from rundelta.store.kept import find_kept, kept_value
from rundelta.store.manifest import Kept, Manifest
from rundelta.store.parts import list_parts, read_parts
from rundelta.store.schema import EPISODES

EVIDENCE = "evidence"  # a folder of a run


class Source(Protocol):
    """What a comparison reads: a stored run, or a table that was never stored."""

    @property
    def name(self) -> str: ...

    @property
    def manifest(self) -> Manifest: ...

    @property
    def kept(self) -> dict[str, str]:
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
        return self.root / self.id

    @cached_property
    def parts(self) -> list[str]:
        folder = self.folder / "episodes"
        return [f"{folder}/{name}" for name in list_parts(folder)[: self.first_parts]]

    @cached_property
    def part_stats(self) -> list[os.stat_result]:
        return list(map(os.stat, self.parts))

    @property
    def lost_parts(self) -> bool:
        """Writers number parts from 0 without a gap."""
        last = Path(self.parts[-1]).stem.removeprefix("part-") if self.parts else ""
        return last.isdecimal() and int(last) >= len(self.parts)

    @cached_property
    def kept_columns(self) -> dict[str, Kept]:
        stated = self.manifest.own.kept
        return find_kept(self._read()) if stated is None else stated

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
        return read_parts([glob.escape(part) for part in self.parts], added)

    def count_episodes(self) -> int:
        with cursor() as connection:
            return connection.sql(f"SELECT count(*) FROM {self.relation(connection)}").fetchall()[0][0]
