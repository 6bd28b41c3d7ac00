"""Which pages a dashboard has, and what each depends on."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rundelta.artifacts.descriptor import kind_of
from rundelta.artifacts.reading import Saved, artifact_folders
from rundelta.base.durable import locked, make_folders, write_file
from rundelta.base.errors import StoreError
from rundelta.base.progress import progress
from rundelta.base.settings import Settings
from rundelta.batch.history import measures_of
from rundelta.dashboard import runs
from rundelta.dashboard.history import history_pages
from rundelta.dashboard.location import folder_in, latest_note, shared_folder
from rundelta.dashboard.profiles import KeptProfiles
from rundelta.dashboard.site import Site
from rundelta.report.pages.comparison import comparison_page
from rundelta.report.pages.templating import asset, render
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import register_writer
from rundelta.summaries.summary import Summary

T = TypeVar("T")


def build_in_store(root: Path) -> Path:
    """Processes take turns, and each reads the store only once it is its turn."""
    if not root.is_dir():
        Catalog.read(root)  # refuses
    register_writer(root)
    make_folders(shared_folder(root))
    with locked(shared_folder(root)):
        make_folders(folder := folder_in(root))
        _build(folder, root)
    return folder


def build_apart(folder: Path, root: Path) -> None:
    """Keep the pages in a folder outside the store."""
    with locked(folder):
        _build(folder, root)


def _build(folder: Path, root: Path) -> None:
    catalog, site = Catalog.read(root), Site(folder)
    folders, results = artifact_folders(root), []
    for artifact in _counting("Drawing results", folders):
        with suppress(StoreError):
            results.append(_result_page(site, artifact, catalog))
    results.sort(key=lambda result: (result["saved_at"], result["order"]), reverse=True)
    stamps = {run.id: runs.stamp(run) for run in catalog.runs}
    profiles = KeptProfiles(folder, stamps)
    rows = _run_pages(site, catalog, stamps, results, profiles)
    history_pages(site, catalog, stamps, profiles)
    _page(site, "runs.html", runs=rows[::-1], damaged=len(catalog.unreadable))
    _page(
        site,
        "index.html",
        results=results,
        latest=_latest(root, results),
        damaged=len(folders) - len(results),
    )
    for name in "rundelta.css", "rundelta.js":  # last, as the script says when a refresh has failed
        if not (folder / name).exists() or (folder / name).read_bytes() != asset(name).encode():
            write_file(folder / name, asset(name))
    site.finish()


def _latest(root: Path, results: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The newest, unless an older one has been asked for since."""
    with suppress(OSError, ValueError, IndexError, StopIteration):
        asked, at = latest_note(root).read_text(encoding="ascii").split()
        if float(at) >= datetime.fromisoformat(results[0]["saved_at"]).timestamp():
            return next(result for result in results if result["id"] == asked)
    return next(iter(results), None)


def result_address(artifact: Path) -> str:
    return f"{kind_of(artifact)}s/{artifact.name}.html"


def _page(site: Site, name: str, **context: Any) -> None:
    site.page(name, context, partial(render, name, home="", **context))


class _Renamed(Saved):
    """A result under the names that its runs have now."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        super().__init__(folder)
        old, self._names = super().names, (names[0], names[1])
        # Its lines are saved as text, where a name that is a plain word or a number could be anything.
        swaps = {spell(old): spell(names) for spell in (" → ".join, lambda both: f" {shlex.join(both)}")}
        for one, other in zip(old, names, strict=True):
            if not one.isalpha() and any(map(str.isalpha, one)):
                swaps[one] = other
        pattern = rf"(?:(?= )|(?<![\w-]))({'|'.join(map(re.escape, sorted(swaps, key=len, reverse=True)))})(?![\w-])"
        self.details = [
            (label, re.sub(pattern, lambda found: swaps[found[1]], text)) for label, text in self.details
        ]

    @property
    def names(self) -> tuple[str, str]:
        return self._names


def _result_page(site: Site, artifact: Path, catalog: Catalog) -> dict[str, Any]:
    """An artifact never changes, so it is opened only when it is new."""
    written = artifact.stat().st_mtime_ns
    entry = site.remember(f"result {artifact.name}", written, lambda: _entry(Saved(artifact), written))
    sides = list(zip(entry["sides"], entry["names"], strict=True))
    entry = entry | {"names": [catalog.names.get(side, name) for side, name in sides]}
    links = [runs.address(side) if side in catalog.names else None for side, _ in sides]
    place: dict[str, Any] = {"home": "../", "saved": entry, "links": links}
    site.page(entry["address"], place, lambda: comparison_page(_Renamed(artifact, entry["names"]), **place))
    return entry


def _entry(saved: Saved, written: int) -> dict[str, Any]:
    return {
        **{key: getattr(saved, key) for key in ("id", "kind", "verdict", "sentence")},
        "names": [*saved.names],
        "sides": [*saved.runs],
        "runs": [*saved.run_ids],
        "address": result_address(saved.folder),
        "saved_at": saved.descriptor.created_at.isoformat(),
        "order": written,  # among those saved in one second
    }


def _run_pages(
    site: Site,
    catalog: Catalog,
    stamps: dict[str, Any],
    results: list[dict[str, Any]],
    profiles: KeptProfiles,
) -> list[str]:
    """Returns each run's row in the list of runs."""
    about = defaultdict(list)
    for result in results:
        for run_id in set(result["runs"]):
            about[run_id].append(result)
    known = {run.id: site.known(f"run {run.id}", stamps[run.id]) for run in catalog.runs}
    if new := [run for run in catalog.runs if known[run.id] is None]:
        complete = [run for run in catalog.runs if run.manifest.status == "complete"]
        found = profiles({run.id: Summary(run) for run in new}, measures_of(complete, Settings()))
        for run, summary in zip(new, runs.summaries(new, found), strict=True):
            known[run.id] = site.keep(f"run {run.id}", stamps[run.id], summary)
    return [
        _run_page(site, known[run.id], stamps[run.id], about[run.id])
        for run in _counting("Drawing runs", catalog.runs)
    ]


def _run_page(site: Site, run: dict[str, Any], stamp: Any, results: list[dict[str, Any]]) -> str:
    site.page(
        run["address"], [stamp, results], lambda: render("run.html", home="../", run=run, results=results)
    )
    return site.remember(f"row {run['id']}", stamp, lambda: render("run_row.html", run=run))


def _counting(label: str, items: Sequence[T]) -> Iterator[T]:
    with progress(label, len(items), show=len(items) > 20) as update:
        for done, item in enumerate(items):
            update(done)
            yield item
