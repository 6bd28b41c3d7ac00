"""One run, stored or not, as a source of episodes."""

import glob
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from duckdb import DuckDBPyConnection

from rundelta.store.engine import cursor, read_parts
from rundelta.store.manifest import Manifest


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

    @property
    def folder(self) -> Path:
        return self.root / self.id

    @cached_property
    def parts(self) -> list[str]:
        folder = self.folder / "episodes"
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (thousands of parts)
        return sorted(
            f"{folder}/{name}" for name in names if name.startswith("part-") and name.endswith(".parquet")
        )

    def relation(self, connection: DuckDBPyConnection) -> str:
        return read_parts([glob.escape(part) for part in self.parts])

    def count_episodes(self) -> int:
        with cursor() as connection:
            return connection.sql(f"SELECT count(*) FROM {self.relation(connection)}").fetchall()[0][0]
