"""Counts that several jobs need. The first worker to need them scans the run, and leaves them in a folder."""

import io
import secrets
import shutil
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from rundelta.base.durable import locked, make_folders, write_file
from rundelta.comparison.counting.scans import Answer, Count, Scans, key_of
from rundelta.store.descriptor import staging_folder
from rundelta.store.held import held
from rundelta.store.run import Run, Source


@dataclass(frozen=True)
class SharedTallies(Scans):
    """The folder lasts for one batch, in which a run's list of parts is fixed."""

    folder: Path
    runs: frozenset[str]  # the ids worth keeping

    def answer(self, run: Source, question: Sequence[object], count: Count) -> Answer:
        if not (isinstance(run, Run) and run.id in self.runs):
            return count(run)
        place = self.folder / key_of([run.id, *question])
        place.mkdir(exist_ok=True)
        with locked(place):
            if not (place / "0.arrow").exists():
                frames = count(held(run))
                for number in reversed(range(len(frames))):  # so the first says that all are there
                    _write(place / f"{number}.arrow", frames[number])
                return frames
        return list(map(_read, sorted(place.glob("[0-9].arrow"))))


def _write(path: Path, frame: pl.DataFrame) -> None:
    frame.write_ipc(buffer := io.BytesIO())
    write_file(path, buffer.getvalue())


def _read(path: Path) -> pl.DataFrame:
    return pl.read_ipc(path.read_bytes())


@contextmanager
def scratch_folder(root: Path) -> Generator[Path]:
    """A folder in the store for one batch. Those of batches that were killed are removed."""
    make_folders(staging := staging_folder(root))
    folder = staging / f"batch-{secrets.token_hex(6)}"
    with ExitStack() as stack:
        with locked(staging):  # so that no one sees the new folder before it is held
            for other in staging.glob("batch-*"):
                with suppress(OSError), locked(other, wait=False):
                    shutil.rmtree(other)
            folder.mkdir()
            stack.enter_context(locked(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder
