"""Writing to a bucket, which cannot rename: files go first, and then the one that makes them visible."""

import secrets
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rundelta.base.durable import staged_folder
from rundelta.store.buckets.client import BucketError, ChangedError, each
from rundelta.store.buckets.leases import Lease
from rundelta.store.buckets.mirror import LARGE_AT_ONCE, Mirror, mirror_of
from rundelta.store.buckets.reading import ARTIFACT, MANIFEST, UNPUBLISHED, pull_results, pull_run

_WEEK = 7 * 24 * 3600


@contextmanager
def naming(root: Path, names: Iterable[str]) -> Generator[None]:
    """Keep other writers from giving a run one of these names."""
    with ExitStack() as held:
        if mirror := mirror_of(root):
            for name in sorted(set(names)):
                held.enter_context(Lease(mirror.bucket, f"name {name}"))
        yield


@contextmanager
def writing(folder: Path) -> Generator[None]:
    """Be a run's only writer on any machine, from its newest state. Raises BlockingIOError if it has another."""
    if not (mirror := mirror_of(folder)) or "/" in (run_id := mirror.key(folder)):
        yield
        return
    if run_id in mirror.held:
        raise BlockingIOError
    with Lease(mirror.bucket, f"run {run_id}", wait=False) as lease:
        pull_run(mirror, run_id)
        with _held(mirror, run_id, lease):
            yield
            if folder.exists():
                publish(folder)


@contextmanager
def _held(mirror: Mirror, key: str, lease: Lease | None) -> Generator[None]:
    with mirror.locks[key]:
        outermost = key not in mirror.held
        mirror.held.setdefault(key, lease)
    try:
        yield
    finally:
        if outermost:
            del mirror.held[key]


def publish(path: Path) -> None:
    """Upload a changed file, or a run's changed files, on condition that no one else has changed them."""
    if not (mirror := mirror_of(path)):
        return
    key = mirror.key(path)
    if lease := mirror.held.get(key.partition("/")[0]):
        lease.confirm_if_late()
    keys = mirror.keys(key) if path.is_dir() else [key]
    for one in sorted(keys, key=lambda one: (one.endswith(MANIFEST), "/episodes/" not in one)):
        mirror.push(one)


@contextmanager
def entering(destination: Path, staging: Path) -> Generator[Path]:
    """`staged_folder` for a run or a saved result, which in a bucket is uploaded before it takes its place."""
    if not (mirror := mirror_of(destination)):
        with staged_folder(destination, staging=staging) as stage:
            yield stage
        return
    key = mirror.key(destination)
    with ExitStack() as held:
        lease = held.enter_context(Lease(mirror.bucket, key)) if "/" in key else None
        if lease:
            pull_results(mirror, key)
            if destination.exists():
                raise FileExistsError(f"{destination} exists")
        held.enter_context(_held(mirror, key, None))
        with staged_folder(destination, staging=staging) as stage:
            yield stage
            if lease:
                _upload_result(mirror, key, stage, lease)
            else:
                _upload_run(mirror, key, stage)


def _upload_files(mirror: Mirror, folder: str, stage: Path, but: str) -> None:
    keys = [key for key in mirror.keys(folder, stage) if key != f"{folder}/{but}"]
    each(lambda key: mirror.push(key, stage / key.removeprefix(f"{folder}/")), keys, LARGE_AT_ONCE)


def _upload_run(mirror: Mirror, run_id: str, stage: Path) -> None:
    bucket, mark = mirror.bucket, f"{run_id}/{UNPUBLISHED}"
    bucket.put(mark, secrets.token_hex(16).encode())  # claims the id
    if bucket.inside(run_id) != ([], [UNPUBLISHED]):
        bucket.delete([mark])
        raise ChangedError(f"another writer has just taken the run id {run_id}: try again")
    _upload_files(mirror, run_id, stage, but=MANIFEST)
    mirror.push(f"{run_id}/{MANIFEST}", stage / MANIFEST)
    with suppress(BucketError):  # beside a manifest it means nothing
        bucket.delete([mark])


def _upload_result(mirror: Mirror, folder: str, stage: Path, lease: Lease) -> None:
    """Two writers of one result may differ in their bytes, so they take turns, and a killed one's files go."""
    left = [entry.key for entry in mirror.bucket.below(folder)]
    if f"{folder}/{ARTIFACT}" in left:
        raise mirror.bucket.changed(folder)
    lease.confirm()
    mirror.bucket.delete(left)
    _upload_files(mirror, folder, stage, but=ARTIFACT)
    lease.confirm()
    mirror.push(f"{folder}/{ARTIFACT}", stage / ARTIFACT)


def withdraw(folder: Path) -> None:
    """Delete a run, a saved result or a summary from the bucket. What makes it visible goes first."""
    if not (mirror := mirror_of(folder)):
        return
    bucket, key = mirror.bucket, mirror.key(folder)
    if "/" in key:
        with Lease(bucket, key):
            bucket.delete([f"{key}/{ARTIFACT}"])
            bucket.delete([entry.key for entry in bucket.below(key)])
        return
    bucket.overwrite(mark := f"{key}/{UNPUBLISHED}", secrets.token_hex(16).encode())
    bucket.delete([f"{key}/{MANIFEST}"])
    bucket.delete([entry.key for entry in bucket.below(key) if entry.key != mark])
    bucket.delete([mark])


def copy_to(folder: Path, place: Path) -> None:
    """Give the bucket a copy of a folder at another place in the store."""
    if mirror := mirror_of(folder):
        mirror.fetch([source := mirror.key(folder)])

        def copy(key: str) -> None:
            mirror.bucket.overwrite(
                mirror.key(place) + key.removeprefix(source), (mirror.root / key).read_bytes()
            )

        each(copy, mirror.keys(source), LARGE_AT_ONCE)


def clear_abandoned(root: Path) -> None:
    """Delete the runs that killed writers never published. Only age tells: no upload takes a week."""
    if not (mirror := mirror_of(root)):
        return
    for run_id in mirror.bucket.inside("")[0]:
        mark = None if (root / run_id).exists() else mirror.bucket.head(f"{run_id}/{UNPUBLISHED}")
        if mark and time.time() - mark.modified > _WEEK and not mirror.bucket.head(f"{run_id}/{MANIFEST}"):
            withdraw(root / run_id)
