"""A folder of this process that stands for a URL, and knows which object each of its files is."""

import atexit
import os
import secrets
import shutil
import tempfile
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rundelta.base.urls import MIRRORS
from rundelta.store.buckets.client import Bucket, Entry, each
from rundelta.store.buckets.leases import Lease

LARGE_AT_ONCE = 16  # each must arrive within the client's time limit


class _Copy(NamedTuple):
    entry: Entry
    stamp: object  # of the file, to tell a local change
    filled: bool  # otherwise a stand-in


def _stamp(path: str | Path) -> object:
    with suppress(FileNotFoundError, NotADirectoryError):
        return (stat := os.stat(path)).st_ino, stat.st_size, stat.st_mtime_ns  # noqa: PTH116
    return None


def _time(entry: Entry) -> int:
    """The same in every process, and another for other bytes, though S3's times are whole seconds."""
    return round(entry.modified * 1000) * 10**6 + zlib.crc32(entry.etag.encode()) % 10**6


class Mirror:
    """It starts empty and ends with the process, so it has nothing stale from another day or another writer."""

    def __init__(self, url: str) -> None:
        self.bucket, self._home = Bucket(url), Path(tempfile.mkdtemp(prefix=MIRRORS)).resolve()
        self.root = self._home / url
        self.root.parent.mkdir(parents=True)
        self.held: dict[str, Lease | None] = {}  # folders being written here, whose local state is the newer
        self.locks = defaultdict[str, threading.RLock](threading.RLock)  # by folder, against other threads
        self._copies: dict[str, _Copy] = {}
        self._fetched: set[str] = set()
        owner = os.getpid()
        atexit.register(lambda: os.getpid() == owner and shutil.rmtree(self._home, ignore_errors=True))

    def key(self, path: Path) -> str:
        return str(path)[len(str(self.root)) + 1 :]

    def keys(self, key: str, within: Path | None = None) -> list[str]:
        """Of the local file, or of those in the local folder, less unfinished writes."""
        if (top := within or self.root / key).is_file():
            return [key]
        return [
            f"{key}{folder.removeprefix(str(top))}/{name}".lstrip("/")
            for folder, _, names in os.walk(top)
            for name in names
            if not (name.startswith(".") and name.endswith(".tmp"))
        ]

    def pull_file(self, key: str) -> bool:
        """Whether the bucket has it."""
        had, arriving = self._intact(key), self._home / secrets.token_hex(8)
        entry = self.bucket.download(key, arriving, had.entry if had and had.filled else None)
        if entry is None:
            self._copies.pop(key, None)
            with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                (self.root / key).unlink()
        elif arriving.exists():
            self._place(arriving, entry, filled=True)
        return entry is not None

    def pull(self, folder: str, entries: Collection[Entry], at_once: Callable[[str], bool]) -> None:
        """Make a folder hold these objects only. Those that are not wanted `at_once` get stand-ins."""
        for key in set(self.keys(folder)).difference(entry.key for entry in entries):
            self._copies.pop(key, None)
            (self.root / key).unlink()
        if not entries:
            shutil.rmtree(self.root / folder, ignore_errors=True)
        due = []
        for entry in entries:
            had = self._intact(entry.key)
            had = had if had and had.entry.etag == entry.etag else None
            # A query that is still open may find new parts by their pattern.
            wanted = at_once(entry.key) or bool({entry.key, entry.key.rpartition("/")[0]} & self._fetched)
            if had and (had.filled or not wanted):
                if _time(had.entry) != _time(entry):  # an upload is not told its time
                    self._place(self.root / entry.key, entry, filled=had.filled)
            elif wanted:
                due.append(entry)
            else:
                with (stand_in := self._home / secrets.token_hex(8)).open("wb") as file:
                    file.truncate(entry.size)
                self._place(stand_in, entry, filled=False)
        each(self._fill, due, LARGE_AT_ONCE)

    def fetch(self, keys: Iterable[str]) -> None:
        self._fetched.update(keys := list(keys))
        copies = (self._copies.get(key) for folder in keys for key in self.keys(folder))
        each(self._fill, [copy.entry for copy in copies if copy and not copy.filled], LARGE_AT_ONCE)

    def _fill(self, entry: Entry) -> None:
        found = self.bucket.download(entry.key, arriving := self._home / secrets.token_hex(8))
        if found is None or found.etag != entry.etag:
            raise self.bucket.changed(entry.key)
        self._place(arriving, entry._replace(version=found.version), filled=True)

    def _place(self, source: Path, entry: Entry, *, filled: bool) -> None:
        (path := self.root / entry.key).parent.mkdir(parents=True, exist_ok=True)
        os.utime(source, ns=(_time(entry), _time(entry)))
        copy = _Copy(entry, _stamp(source), filled)
        source.replace(path)
        self._copies[entry.key] = copy

    def _intact(self, key: str) -> _Copy | None:
        copy = self._copies.get(key)
        return copy if copy and copy.stamp == _stamp(f"{self.root}/{key}") else None

    def push(self, key: str, source: Path | None = None) -> None:
        """Upload a file if it has changed here and not there, or from a `source` as a new object."""
        path, had = source or self.root / key, None if source else self._copies.get(key)
        stamp = _stamp(path)
        if not (had and had.stamp == stamp):
            entry = self.bucket.put(key, path.read_bytes(), had and had.entry)
            self._copies[key] = _Copy(entry, stamp, filled=True)


_mirrors: dict[tuple[str, bool], Mirror] = {}
_making = threading.Lock()


def _mirror(url: str, *, of_inputs: bool = False) -> Mirror:
    with _making:
        return _mirrors.get((url, of_inputs)) or _mirrors.setdefault((url, of_inputs), Mirror(url))


def mirror_for(url: str) -> Path:
    """The folder that stands for the store at this URL. No request is made yet."""
    return _mirror(url).root


def mirror_of(path: Path) -> Mirror | None:
    return next((one for one in [*_mirrors.values()] if f"{path}/".startswith(f"{one.root}/")), None)


def is_mirrored(path: Path) -> bool:
    return bool(_mirrors) and mirror_of(path) is not None


def url_of(path: Path) -> str | None:
    mirror = mirror_of(path)
    return f"{mirror.bucket.url}/{mirror.key(path)}".removesuffix("/") if mirror else None


def fetch(*paths: Path) -> None:
    """Fill in these files, or the files in these folders, of one store."""
    if paths and (mirror := mirror_of(paths[0])):
        mirror.fetch(map(mirror.key, paths))


def share(*paths: Path) -> None:
    """Upload derived files, in this order, over whatever is there."""
    for path in paths:
        if mirror := mirror_of(path):
            mirror.bucket.overwrite(mirror.key(path), path.read_bytes())


def bring(url: str, *, now: bool) -> Path:
    """Where the copy of an input is kept: an object, or all under a prefix. With `now`, it is made or renewed."""
    scheme, _, name, *folders = url.split("/")
    mirror, key = _mirror(f"{scheme}//{name}", of_inputs=True), "/".join(folders)
    if now:
        mirror.bucket.reconnect()
        with mirror.locks[""]:
            if not (key and mirror.pull_file(key)):
                mirror.pull(key, mirror.bucket.below(key), lambda _: True)
    return mirror.root / key
