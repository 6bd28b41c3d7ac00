"""Streamed SHA-256 of a regular file, following no link and noticing a change under the reader."""

import hashlib
import os
import stat
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Annotated, NamedTuple

from pydantic import Field

from rundelta.evidence.fields import Record

MAX_FILE_BYTES, CHUNK_BYTES = 2**40, 2**20

Root = str | os.PathLike[str]
Stamp = tuple[int, ...]

# O_PATH, where there is one, passes through a folder that may be entered but not listed.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a pipe swapped in must not block the open


class FingerprintPolicy(Record):
    """The largest file that may be read."""

    max_file_bytes: Annotated[int, Field(ge=1, le=MAX_FILE_BYTES)] = 2**30


class Fingerprint(NamedTuple):
    digest: str
    size: int
    stamp: Stamp


class FingerprintError(Exception):
    """`why` is missing, symlink, not_regular, too_large, changed_during_read or unreadable."""

    def __init__(self, why: str) -> None:
        self.why = why


def stamp(status: os.stat_result) -> Stamp:
    """What differs once a file is written to or replaced."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def _opened(name: str, flags: int, folder: int | None) -> Generator[int]:
    descriptor = os.open(name, flags, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _look(name: str, folder: int | None) -> os.stat_result:
    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    if stat.S_ISLNK(status.st_mode):
        raise FingerprintError("symlink")
    return status


@contextmanager
def folder_at(root: Root, inside: tuple[str, ...] = ()) -> Generator[int | None]:
    """Open a folder one name at a time from `/`, so that no step can be a link."""
    with ExitStack() as stack:
        folder = None
        for name in Path(root).absolute().parts:
            folder = stack.enter_context(_opened(name, _FOLDER, folder))
        for name in inside:
            _look(name, folder)
            folder = stack.enter_context(_opened(name, _FOLDER, folder))
        yield folder


def list_folder(root: Root, most: int) -> list[str]:
    """Up to `most` of a folder's names."""
    with (
        folder_at(root) as folder,
        _opened(".", os.O_RDONLY, folder) as readable,
        os.scandir(readable) as entries,
    ):
        return [entry.name for entry in islice(entries, most)]


def fingerprint(root: Root, reference: str, most_bytes: int) -> Fingerprint:
    """Hash one file under `root`, or raise FingerprintError."""
    path = PurePosixPath(reference)
    try:
        with folder_at(root, path.parent.parts) as folder:
            found = _read(path.name, folder, most_bytes)
    except FileNotFoundError:
        raise FingerprintError("missing") from None
    except NotADirectoryError:
        raise FingerprintError("not_regular") from None
    except OSError:
        raise FingerprintError("unreadable") from None
    if not _still_at(root, path, found.stamp):
        raise FingerprintError("changed_during_read")
    return found


def _read(name: str, folder: int | None, most_bytes: int) -> Fingerprint:
    before = _look(name, folder)
    if not stat.S_ISREG(before.st_mode):
        raise FingerprintError("not_regular")
    if before.st_size > most_bytes:
        raise FingerprintError("too_large")
    sha, size = hashlib.sha256(), 0
    with _opened(name, _FILE, folder) as file:
        while size <= before.st_size and (chunk := os.read(file, CHUNK_BYTES)):
            sha.update(chunk)
            size += len(chunk)
        if size != before.st_size or stamp(os.fstat(file)) != stamp(before):
            raise FingerprintError("changed_during_read")
    return Fingerprint(sha.hexdigest(), size, stamp(before))


def _still_at(root: Root, path: PurePosixPath, expected: Stamp) -> bool:
    try:
        with folder_at(root, path.parent.parts) as folder:
            return stamp(_look(path.name, folder)) == expected
    except (OSError, FingerprintError):
        return False
