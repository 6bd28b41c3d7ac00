"""Publishing again and again to one root: immutable generations behind one atomic pointer."""

import json
import re
import secrets
import time
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from rundelta.base.canonical import digest
from rundelta.base.durable import locked, make_folders, remove_stages, stages_for, write_file
from rundelta.bundles import primitives, reading, writing
from rundelta.bundles.errors import MissingBundleError
from rundelta.bundles.reading import GENERATION_ID, GENERATIONS, MANIFEST, POINTER, Pathish, Pointer
from rundelta.bundles.rules import Observable
from rundelta.bundles.table import ResultsBundle, ResultsTable

# A UUIDv7 opens with 48 bits of milliseconds and 12 of their fractions (RFC 9562, section 6.2, method 3).
_TICKS_PER_MS = 4096
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_TICK = 2**47 * _TICKS_PER_MS  # the year 6429: an id past this is random, and no clock's reading
_STAGED_GENERATION = f".{'[0-9a-f]' * 32}.*.tmp"
_OPENS_AS_VERSION_1 = re.compile(rb'\s*\{\s*"schema_version"\s*:\s*1\s*,')


class Generation(NamedTuple):
    """One publication in a root."""

    id: str
    path: Path
    published: datetime
    current: bool


def publish_result_bundle(
    results: ResultsTable,
    path: Pathish,
    *,
    observables: Sequence[Observable],
    provenance: dict[str, Any] | None = None,
) -> Path:
    """Add a generation to the root at `path`, make it current, and return its folder.

    Readers see the old generation or the new one, never a mixture. No generation is deleted, and
    among concurrent publishers the last one wins. A killed publisher can leave a hidden `.*.tmp` entry,
    which the next one removes.
    """
    return publish_files(writing.table_files(results, observables, provenance), Path(path))


def publish_files(files: writing.Files, root: Path) -> Path:
    manifest_sha256 = digest(files[MANIFEST])
    writing.check_can_be_folder(root / GENERATIONS)
    make_folders(root)
    with locked(root):  # taking turns makes the order of the ids the order of the pointer's moves
        folder = root / GENERATIONS / _next_id(root, _checked_pointer(root))
        remove_stages([*root.glob(_STAGED_GENERATION), *stages_for(POINTER, root)], maybe_live=False)
        writing.write_folder(files, folder, staging=root)
        pointer = {"schema_version": 1, "generation": folder.name, "manifest_sha256": manifest_sha256}
        write_file(root / POINTER, json.dumps(pointer))
    return folder


def list_generations(path: Pathish) -> list[Generation]:
    """A root's complete generations, oldest first and the current one last.

    The time is read from the id where it holds one, as ours do, and otherwise from the manifest's file.
    """
    root = Path(path)
    pointer = _checked_pointer(root)
    if not pointer:
        raise MissingBundleError(f"{root} has no {POINTER}, so no generations; give a published root")
    ticks = {
        folder: _tick(folder)
        for folder in (root / GENERATIONS).iterdir()
        if GENERATION_ID.fullmatch(folder.name) and (folder / MANIFEST).is_file()
    }
    folders = sorted(ticks, key=lambda folder: (folder.name == pointer.generation, ticks[folder], folder))
    return [
        Generation(
            folder.name,
            folder,
            _EPOCH + timedelta(milliseconds=ticks[folder] / _TICKS_PER_MS),
            folder.name == pointer.generation,
        )
        for folder in folders
    ]


def load_generations(path: Pathish) -> Iterator[ResultsBundle]:
    """Load and check every generation of a root, one at a time, in the order of `list_generations`."""
    return (reading.load_generation(generation.path) for generation in list_generations(path))


def _checked_pointer(root: Path) -> Pointer | None:
    """The pointer, once it is known to select an intact version-1 manifest. Arrays are not read."""
    with reading.blaming(root):
        if pointer := reading.read_pointer(root):
            manifest = reading.selected_manifest(root, pointer)
            if not _OPENS_AS_VERSION_1.match(manifest):  # spares parsing every row for one number
                reading.check_is_version_1(primitives.decode(manifest, MANIFEST).value)
    return pointer


def _next_id(root: Path, pointer: Pointer | None) -> str:
    """A UUIDv7 that follows the current generation even if the clock has gone back."""
    tick = _to_tick(time.time_ns())
    if pointer:
        tick = max(tick, _tick(root / GENERATIONS / pointer.generation) + 1)
    milliseconds, fraction = divmod(tick, _TICKS_PER_MS)
    return f"{milliseconds:012x}7{fraction:03x}{0b10 << 62 | secrets.randbits(62):016x}"


def _tick(folder: Path) -> int:
    """When a generation was written."""
    tick = int(folder.name[:12] + folder.name[13:16], 16)
    if uuid.UUID(folder.name).version == 7 and tick < _LAST_TICK:
        return tick
    return _to_tick((folder / MANIFEST).stat().st_mtime_ns)


def _to_tick(nanoseconds: int) -> int:
    return nanoseconds * _TICKS_PER_MS // 1_000_000
