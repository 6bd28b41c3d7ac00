"""One run, stored or not, as a source of episodes."""

import glob
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from duckdb import DuckDBPyConnection

from rundelta.store.engine import cursor, read_parts
from rundelta.store.manifest import Manifest

EVIDENCE = "evidence"  # a folder of a run


class Source(Protocol):
    """What a comparison reads: a stored run, or a table that was never stored."""

    @property
    def name(self) -> str: ...

    @property
    def manifest(self) -> Manifest: ...

    def relation(self, connection: DuckDBPyConnection) -> str:
        """SQL that can follow FROM on this connection, giving the format's episode columns."""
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
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (thousands of parts)
        parts = [
            f"{folder}/{name}" for name in names if name.startswith("part-") and name.endswith(".parquet")
        ]
        return sorted(sorted(parts), key=len)[: self.first_parts]  # part-100000 follows part-99999

    @cached_property
    def part_stats(self) -> list[os.stat_result]:
        return list(map(os.stat, self.parts))

    @property
    def lost_parts(self) -> bool:
        """Writers number parts from 0 without a gap."""
        last = Path(self.parts[-1]).stem.removeprefix("part-") if self.parts else ""
        return last.isdecimal() and int(last) >= len(self.parts)

    def relation(self, connection: DuckDBPyConnection) -> str:
        return read_parts([glob.escape(part) for part in self.parts])

    def count_episodes(self) -> int:
        with cursor() as connection:
            return connection.sql(f"SELECT count(*) FROM {self.relation(connection)}").fetchall()[0][0]
