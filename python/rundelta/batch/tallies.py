"""Counts that several jobs need. The first worker to need them scans the run, and leaves them in a folder."""

import io
import secrets
import shutil
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from rundelta.base.canonical import canonical_json, digest
from rundelta.base.durable import locked, make_folders, write_file
from rundelta.comparison.counting.tally import Tally, tally
from rundelta.store.descriptor import staging_folder
from rundelta.store.held import held
from rundelta.store.run import Run, Source


class SharedTallies(NamedTuple):
    """A `scan` for `count_runs`. The folder lasts for one batch, in which a run's list of parts is fixed."""

    folder: Path
    runs: frozenset[str]  # the ids worth keeping

    def __call__(self, run: Source, labels: tuple[str, ...], paired: bool) -> Tally:
        if not (isinstance(run, Run) and run.id in self.runs):
            return tally(run, labels, paired)
        place = self.folder / digest(canonical_json([run.id, labels, paired], escape=True))
        place.mkdir(exist_ok=True)
        conditions, blocks = place / "conditions.arrow", place / "blocks.arrow"
        with locked(place):
            if not conditions.exists():
                found = tally(held(run), labels, paired)
                if found.blocks is not None:
                    _write(blocks, found.blocks)
                _write(conditions, found.conditions)  # last, as it says that both are there
                return found
        return Tally(_read(conditions), _read(blocks) if paired else None)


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
