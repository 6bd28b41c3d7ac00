"""Renaming, tagging and removing runs, and pruning saved results."""

import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from rundelta.base.durable import locked, make_folders, remove_folder, sync, write_file
from rundelta.base.errors import InputError
from rundelta.base.text import printable
from rundelta.base.version import TOOL
from rundelta.store import buckets
from rundelta.store.catalog import NAMES, Catalog, chosen_names, require_free, tag_text
from rundelta.store.descriptor import SHARED, SUMMARIES, register_writer, staging_folder
from rundelta.store.locks import holding
from rundelta.store.manifest import amend
from rundelta.store.results import results_of, saved_results
from rundelta.store.run import Run

SET_ASIDE = f"{SHARED}/rundelta-removed"


class Removed(NamedTuple):
    runs: dict[str, str]  # names, by id
    results: list[str]  # the ids of the saved results that read them


def rename(root: Path, reference: str | Run, name: str) -> Run:
    run = Catalog.read(root).find(reference)
    with locked(root), holding(run.folder):
        require_free([name], (other for other in Catalog.read(root).runs if other.id != run.id), root, "name")
        register_writer(root)
        amend(run.folder, name=name)
        _forget_names(root, [run.id])
    return Catalog.read(root).find(run)


def _forget_names(root: Path, run_ids: Iterable[str]) -> None:
    """A name in Prove's table would hide the manifest's."""
    names = chosen_names(root / NAMES)
    if gone := names.keys() & run_ids:
        entries = ([name, run_id] for run_id, name in names.items() if run_id not in gone)
        lines = (
            " = ".join(json.dumps(text, ensure_ascii=False) for text in entry) + "\n" for entry in entries
        )
        write_file(root / NAMES, "version = 1\n\n[names]\n" + "".join(lines))
        buckets.publish(root / NAMES)


def tag(root: Path, reference: str | Run, tags: Mapping[str, object]) -> Run:
    """Set these tags, and remove those whose value is None."""
    for key, value in tags.items():
        if not (isinstance(key, str) and key.strip() and printable(key) == key and "=" not in key):
            raise InputError(f"{key!r:.80} cannot name a tag: give printable text without '='")
        if not isinstance(value, str | int | float | None) or printable(str(value)) != str(value):
            raise InputError(f"the tag {key!r} is {value!r:.80}: give printable text, a number or a boolean")
    run = Catalog.read(root).find(reference)
    with locked(root), holding(run.folder):
        register_writer(root)
        now = {**Catalog.read(root).find(run).manifest.own.tags, **tags}
        amend(run.folder, tags={key: tag_text(value) for key, value in now.items() if value is not None})
    return Catalog.read(root).find(run)


def remove(root: Path, references: Iterable[str | Run], *, dry_run: bool = False) -> Removed:
    """Delete runs. The saved results that read them are set aside first, so none is ever without its runs."""
    catalog = Catalog.read(root)
    ids = [
        one if isinstance(one, str) and one in catalog.unreadable else catalog.find(one).id
        for one in references
    ]
    runs = {run_id: catalog.names.get(run_id, run_id) for run_id in ids}
    with locked(root), ExitStack() as held:
        for run_id in runs:
            held.enter_context(holding(root / run_id))
        results = [result.folder for result in results_of(root, runs)]
        if not dry_run:
            register_writer(root)
            for folder in results:
                _set_aside(root, folder)
            for run_id in runs:
                buckets.withdraw(root / run_id)
                buckets.withdraw(root / SHARED / SUMMARIES / run_id)
                remove_folder(root / run_id, staging_folder(root))
                shutil.rmtree(root / SHARED / SUMMARIES / run_id, ignore_errors=True)
            _forget_names(root, runs)
    return Removed(runs, [folder.name for folder in results])


def _set_aside(root: Path, folder: Path) -> None:
    place = root / SET_ASIDE / folder.parent.name / folder.name
    buckets.copy_to(folder, place)
    buckets.withdraw(folder)
    make_folders(place.parent)
    if place.exists():  # one id is one result
        remove_folder(place, staging_folder(root))
    folder.rename(place)
    sync(place.parent)
    sync(folder.parent)


def prune(root: Path, *, any_settings: bool = False, dry_run: bool = False) -> list[str]:
    """Delete our saved results that have a newer one for the same runs and settings, and return their ids."""
    Catalog.read(root)
    with locked(root):
        ours = sorted((one for one in saved_results(root) if one.tool == TOOL), key=lambda one: one.age)
        newest = {
            (
                str(one.kind).removeprefix(f"{TOOL}."),
                one.runs,
                one.before,
                any_settings or one.asked,
            ): one.folder
            for one in ours
        }
        current = set(newest.values())
        superseded = [one.folder for one in ours if one.folder not in current]
        for folder in [] if dry_run else superseded:
            buckets.withdraw(folder)
            remove_folder(folder, staging_folder(root))
    return [folder.name for folder in superseded]
