"""Who may touch a run's files, and when. Every lock dies with its holder."""

from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from rundelta.base.durable import locked
from rundelta.base.errors import StoreError
from rundelta.store.descriptor import READERS, SHARED


@contextmanager
def holding(folder: Path) -> Generator[None]:
    """Be a run's only writer."""
    with ExitStack() as held:
        try:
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
