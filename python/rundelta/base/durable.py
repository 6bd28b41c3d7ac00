"""Writes that appear whole or not at all: staged, fsynced, then renamed."""

import ctypes
import errno
import fcntl
import glob
import os
import secrets
import shutil
import sys
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rundelta.base.errors import InputError

_DAY = 24 * 3600


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_all(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        sync(path)


def make_folders(path: Path) -> None:
    """Create a folder and its missing parents so that they survive a power cut."""
    if not path.is_dir():
        if path.name in ("s3:", "gs:", "az:", "http:", "https:"):  # what a Path has left of a URL
            raise InputError(f"only a store can be written at a URL ({path.name}//...): give a local path")
        make_folders(path.parent)
        try:
            path.mkdir(exist_ok=True)
        except FileExistsError:
            raise NotADirectoryError(errno.ENOTDIR, "a file is where a folder should be", str(path)) from None
        sync(path.parent)


def _stage_for(destination: Path, staging: Path) -> Path:
    make_folders(staging)
    return staging / f".{destination.name[:40]}.{secrets.token_hex(6)}.tmp"


def stages_for(name: str, staging: Path) -> Iterator[Path]:
    """The unfinished writes to a destination called `name`."""
    return staging.glob(f".{glob.escape(name[:40])}.{'[0-9a-f]' * 12}.tmp")


def remove_stages(stages: Iterable[Path], *, maybe_live: bool) -> None:
    """Clear up after killed writers. Where some may be alive, only age tells: no write takes a day."""
    for stage in stages:
        with suppress(OSError):
            if not maybe_live or time.time() - stage.stat().st_mtime > _DAY:
                (shutil.rmtree if stage.is_dir() else os.unlink)(stage)


@contextmanager
def staged_file(destination: Path) -> Generator[Path]:
    """Yield a path to write; on success it replaces `destination` in one step."""
    stage = _stage_for(destination, destination.parent)
    try:
        yield stage
        sync(stage)
        stage.replace(destination)
        sync(destination.parent)
    except OSError as error:
        if error.errno and error.filename in (None, str(stage)):  # no name, or one the user has never seen
            raise type(error)(error.errno, error.strerror, str(destination)) from None
        raise
    finally:
        with suppress(OSError):
            stage.unlink()


def write_file(destination: Path, data: bytes | str) -> None:
    with staged_file(destination) as stage:
        stage.write_bytes(data.encode() if isinstance(data, str) else data)


@contextmanager
def staged_folder(destination: Path, *, staging: Path | None = None) -> Generator[Path]:
    """Yield a folder to fill; on success it becomes `destination` in one step.

    Raises FileExistsError if `destination` exists by then. `staging` is where the work in
    progress lives: beside the destination by default, and always on the same file system.
    """
    with scratch_for(destination, staging or destination.parent) as stage:
        yield stage
        sync_all(stage)
        make_folders(destination.parent)
        _rename_new(stage, destination)
        sync(destination.parent)


def _rename_new(stage: Path, destination: Path) -> None:
    # A rename refuses a folder that holds anything, which settles races, but replaces an empty one.
    taken = FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(destination))
    if os.path.lexists(destination):
        raise taken
    try:
        stage.rename(destination)
    except OSError as error:
        if error.errno == errno.ENOTEMPTY:
            raise taken from None
        raise


def exchange(one: Path, other: Path) -> None:
    """Swap two folders in one step. Python has no call for it: see renameat2(2), or renamex_np(2) on macOS."""
    libc, here, swap = ctypes.CDLL(None, use_errno=True), -100, 2  # AT_FDCWD; RENAME_EXCHANGE and RENAME_SWAP
    if sys.platform == "darwin":
        failed = libc.renamex_np(bytes(one), bytes(other), swap)
    else:
        failed = libc.renameat2(here, bytes(one), here, bytes(other), swap)
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(other))
    sync(other.parent)


@contextmanager
def scratch_for(destination: Path, staging: Path) -> Generator[Path]:
    """Yield an empty folder that is removed afterwards, or by `remove_stages` after a kill."""
    stage = _stage_for(destination, staging)
    stage.mkdir()
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def remove_folder(folder: Path, staging: Path) -> None:
    """The folder leaves its place in one step, before its files are deleted."""
    with scratch_for(folder, staging) as stage:
        folder.rename(stage / folder.name)
        sync(folder.parent)


_locks: set[int] = set()


def _let_go_in_child() -> None:
    """A forked worker shares its parent's locks, and would keep them after the parent has gone."""
    while _locks:
        os.close(_locks.pop())


os.register_at_fork(after_in_child=_let_go_in_child)


@contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Generator[None]:
    """Hold a file or folder against other processes; the lock dies with its holder.

    Without `wait`, a lock that is taken raises BlockingIOError. Holders that are `shared` admit each other.
    """
    descriptor = os.open(path, os.O_RDONLY)
    _locks.add(descriptor)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        if descriptor in _locks:
            _locks.remove(descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child that is only just forked still has its copy
            os.close(descriptor)
