"""Who may touch a run's files, and when. Every lock dies with its holder."""

from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from rundelta.base.durable import locked, make_folders
from rundelta.base.errors import StoreError
from rundelta.store import buckets
from rundelta.store.descriptor import READERS, SHARED


@contextmanager
def naming(root: Path, names: Iterable[str | None]) -> Generator[None]:
    """Hold this from the check that names are free until their runs are in the store."""
    make_folders(root)
    with buckets.naming(root, filter(None, names)), locked(root):
        yield


@contextmanager
def holding(folder: Path) -> Generator[None]:
    """Be a run's only writer. In a bucket, what the block changes is published when it ends without an error."""
    with ExitStack() as held:
        try:
            held.enter_context(buckets.writing(folder))
            held.enter_context(locked(folder, wait=False))
        except BlockingIOError:
            raise StoreError(f"run {folder.name} is being written: wait for its writer, or stop it") from None
        yield


@contextmanager
def undisturbed(root: Path) -> Generator[None]:
    """While this is held, `compact` takes no part away. Readers never wait for each other, or for a recording."""
    with ExitStack() as held:
        with suppress(OSError):  # no such file: then we have never written here, and have nothing to merge
            held.enter_context(locked(root / SHARED / READERS, shared=True))
        yield


def without_readers(root: Path) -> AbstractContextManager[None]:
    """Wait for a moment in which no one is reading `undisturbed`."""
    return locked(root / SHARED / READERS)
