"""Bringing a new run into a store."""

import secrets
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rundelta.store.buckets import entering
from rundelta.store.descriptor import read_descriptor, register_writer, staging_folder
from rundelta.store.inventory import INVENTORY, Inventory, Part
from rundelta.store.manifest import Manifest


@contextmanager
def new_run(root: Path, manifest: Manifest, parts: Sequence[Part] = ()) -> Generator[Path]:
    """Yield a run folder to fill. It enters the store whole, with `manifest` and `parts` as they then stand."""
    read_descriptor(root)
    with entering(root / manifest.run_id, staging_folder(root)) as folder:
        (folder / "episodes").mkdir()
        yield folder
        manifest.own.inventory = True
        (folder / INVENTORY).write_bytes(
            Inventory(parts=list(parts), complete=manifest.status == "complete").to_json()
        )
        (folder / "manifest.json").write_text(manifest.to_json(), encoding="utf-8")
        register_writer(root)


def with_free_id(root: Path, manifest: Manifest) -> Manifest:
    """The ids of runs that start in one second differ only in their last 16 bits."""
    while (root / manifest.run_id).exists():
        manifest.run_id = manifest.run_id[:-4] + secrets.token_hex(2)
    return manifest
