"""`.poisson/store.json`: which format a store is in, and who has written into it."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rundelta.base.durable import locked, make_folders, remove_stages, write_file
from rundelta.base.errors import StoreError
from rundelta.base.version import TOOL, __version__
from rundelta.store import buckets

SHARED = ".poisson"
READERS = "rundelta-readers"  # an empty file to lock
SUMMARIES = "rundelta-summaries"
FORMAT = "poisson.store/1"


def timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def minor_version(version: str) -> str:
    return ".".join(version.split(".")[:2])


def require_format(found: object, known: str, path: Path) -> None:
    """Refuse a document of another kind or major version than `known`, such as `poisson.store/1`."""
    if found == known:
        return
    if str(found).partition("/")[0] == known.partition("/")[0]:
        raise StoreError(f"{path} is {found}, and this rundelta reads {known}: upgrade rundelta")
    raise StoreError(f"{path} says that it is {found!r}, not {known}: restore or remove it")


def read_descriptor(root: Path) -> dict[str, Any] | None:
    path = root / SHARED / "store.json"
    try:
        descriptor = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, RecursionError) as error:
        raise StoreError(f"{path} is damaged ({error}): restore or remove it") from None
    require_format(descriptor.get("format") if isinstance(descriptor, dict) else None, FORMAT, path)
    return descriptor


def register_writer(root: Path) -> None:
    """Name this version among the store's writers. Every write into a store starts here."""
    make_folders(root / SHARED)
    remove_stages(staging_folder(root).glob(".*.tmp"), maybe_live=True)
    with suppress(FileExistsError):
        (root / SHARED / READERS).touch(exist_ok=False)
    with locked(root / SHARED):
        path, now = root / SHARED / "store.json", timestamp()
        buckets.refresh(path)
        us = {"tool": TOOL, "version": __version__}
        descriptor = read_descriptor(root) or {"format": FORMAT, "created_by": us, "created_at": now}
        writers = descriptor.setdefault("writers", [])
        if not isinstance(writers, list) or not all(isinstance(writer, dict) for writer in writers):
            raise StoreError(
                f"{path} is damaged (its writers are not a list of objects): restore or remove it"
            )
        known = {(writer.get("tool"), minor_version(str(writer.get("version")))) for writer in writers}
        if (TOOL, minor_version(__version__)) not in known:
            writers.append(us | {"first_write": now})
            write_file(path, json.dumps(descriptor, indent=2) + "\n")
            with suppress(buckets.ChangedError):  # another writer's stands, and our next write adds us
                buckets.publish(path)


def staging_folder(root: Path) -> Path:
    """Where writes wait to be renamed in: outside every folder that Prove lists or sweeps clean."""
    return root / SHARED / "rundelta-staging"
