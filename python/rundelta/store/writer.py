"""Bringing a new run into a store."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from rundelta.base.durable import staged_folder
from rundelta.store.descriptor import read_descriptor, register_writer, staging_folder
from rundelta.store.manifest import Manifest


@contextmanager
def new_run(root: Path, manifest: Manifest) -> Generator[Path]:
    """Yield a run folder to fill. It enters the store whole, under `manifest` as that then stands."""
    read_descriptor(root)
    with staged_folder(root / manifest.run_id, staging=staging_folder(root)) as folder:
        (folder / "episodes").mkdir()
        yield folder
        (folder / "manifest.json").write_text(manifest.to_json(), encoding="utf-8")
        register_writer(root)


def part_name(number: int) -> str:
    return f"part-{number:05d}.parquet"
