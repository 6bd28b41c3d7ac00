"""A folder of pages that remembers what each was made from, so that only what changed is made again."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from rundelta.base.canonical import digest
from rundelta.base.durable import write_file
from rundelta.base.version import __version__
from rundelta.dashboard.location import STATE

_FOLDERS = ("comparisons", "checks", "runs", "turns")


class Site:
    """Use it under a lock, and call `finish` once every page has been named."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._old, self._new = _read_state(folder / STATE), {}
        self._listing = cache(lambda name: _pages_in(folder / name))
        for name in _FOLDERS:
            (folder / name).mkdir(exist_ok=True)

    def known(self, key: str, source: Any) -> Any:
        """What was kept under this key, if it came from the same source; else None."""
        stamp, value = self._old.get(key, (None, None))
        return self.keep(key, source, value) if stamp == stamp_of(source) else None

    def keep(self, key: str, source: Any, value: Any) -> Any:
        self._new[key] = [stamp_of(source), value]
        return value

    def remember(self, key: str, source: Any, make: Callable[[], Any]) -> Any:
        """`make()`, or what it gave last time. The source and the value are both plain JSON."""
        value = self.known(key, source)
        return self.keep(key, source, make()) if value is None else value

    def page(self, address: str, source: Any, make: Callable[[], str]) -> None:
        parent, _, name = address.rpartition("/")
        if address not in self._new and not (name in self._listing(parent) and self.known(address, source)):
            # Flushing each of thousands would take most of the time. One that a power cut empties is made again.
            (stage := self.folder / ".page").write_bytes(make().encode())
            stage.replace(self.folder / address)
            self.keep(address, source, True)

    def has(self, address: str) -> bool:
        """Keep a page as it is, if it is still there."""
        parent, _, name = address.rpartition("/")
        if is_there := address in self._old and name in self._listing(parent):
            self._new[address] = self._old[address]
        return is_there

    def finish(self) -> None:
        """Remove our pages of what has left the store."""
        for parent in _FOLDERS:
            for name in self._listing(parent):
                if f"{parent}/{name}" in self._old and f"{parent}/{name}" not in self._new:
                    (self.folder / parent / name).unlink(missing_ok=True)
        if self._new != self._old:
            write_file(self.folder / STATE, orjson.dumps(self._new))


def _pages_in(folder: Path) -> set[str]:
    with os.scandir(folder) as entries:
        return {entry.name for entry in entries if entry.stat(follow_symlinks=False).st_size}


def stamp_of(source: Any) -> str:
    return digest(orjson.dumps([__version__, source]))[:16]


def _read_state(path: Path) -> dict[str, list[Any]]:
    """Whatever cannot be read is made again."""
    with suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
        return {key: [stamp, value] for key, (stamp, value) in orjson.loads(path.read_bytes()).items()}
    write_file(path, "{}")
    return {}
