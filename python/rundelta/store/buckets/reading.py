"""Which objects a reader sees. A run is there once its manifest is, and a saved result once its descriptor is."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from rundelta.store.buckets.client import BucketError, ChangedError, Entry, each
from rundelta.store.buckets.mirror import Mirror, mirror_of

MANIFEST, ARTIFACT, ARTIFACTS = "manifest.json", "artifact.json", ".poisson/artifacts"
STORE_FILES = (".poisson/store.json", "trace-names.toml")
# In a run that is being uploaded or deleted. Without it, episodes with no manifest are a damaged run.
UNPUBLISHED = "_unpublished"


def refresh(path: Path) -> None:
    """Ask the bucket for a store's manifests, one run, one or all saved results, or a derived file or folder."""
    if not (mirror := mirror_of(path)):
        return
    mirror.bucket.reconnect()
    if not (key := mirror.key(path)):
        _manifests(mirror)
    elif "/" not in key:
        if not pull_run(mirror, key):
            raise BucketError(f"{path} has been removed: name another run")
    elif key.startswith(ARTIFACTS):
        pull_results(mirror, key)
    else:
        with mirror.locks[key]:
            if key.startswith(".poisson/rundelta-summaries/"):
                mirror.pull(key, mirror.bucket.below(key), lambda _: True)
            else:
                mirror.pull_file(key)


def _manifests(mirror: Mirror) -> None:
    folders, files = mirror.bucket.inside("")
    if folders or files:
        mirror.root.mkdir(parents=True, exist_ok=True)
    here = [entry.name for entry in os.scandir(mirror.root) if entry.is_dir()] if mirror.root.exists() else []

    def pull(key: str) -> None:
        with mirror.locks[key]:
            if key in STORE_FILES:
                mirror.pull_file(key)
            elif key not in mirror.held and not mirror.pull_file(f"{key}/{MANIFEST}"):
                inner, names = mirror.bucket.inside(key)
                if MANIFEST in names or ("episodes" in inner and UNPUBLISHED not in names):
                    pull_run(mirror, key)
                else:
                    mirror.pull(key, [], bool)

    each(pull, [*STORE_FILES, *sorted(name for name in {*folders, *here} if not name.startswith("."))])


def pull_run(mirror: Mirror, run_id: str) -> bool:
    """Whether it has a manifest, which is listed after its parts, written after them and deleted before them."""
    with mirror.locks[run_id]:
        if run_id in mirror.held:
            return True
        for _ in range(5):
            entries = {entry.key.removeprefix(f"{run_id}/"): entry for entry in mirror.bucket.below(run_id)}
            hidden = entries.pop(UNPUBLISHED, None) and MANIFEST not in entries
            with suppress(ChangedError):  # its writer went on between the list and a download
                mirror.pull(run_id, [] if hidden else entries.values(), _is_small)
                return MANIFEST in entries
        raise mirror.bucket.changed(run_id)


def _is_small(key: str) -> bool:
    """The files of a run itself, and its evidence."""
    return key.count("/") == 1 or key.split("/")[1] == "evidence"


def pull_results(mirror: Mirror, key: str) -> None:
    with mirror.locks[ARTIFACTS]:
        found = defaultdict[str, list[Entry]](list)
        for entry in mirror.bucket.below(key):
            found["/".join(entry.key.split("/")[:4])].append(entry)
        here = {mirror.key(path) for path in (mirror.root / ARTIFACTS).glob("*/*") if path.is_dir()}

        def pull(folder: str) -> None:
            whole = any(entry.key == f"{folder}/{ARTIFACT}" for entry in found[folder])
            mirror.pull(folder, found[folder] if whole else [], lambda key: key.endswith(f"/{ARTIFACT}"))

        each(pull, [one for one in {*found, *here} if one.startswith(key) and one not in mirror.held])
