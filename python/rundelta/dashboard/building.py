"""Which pages a dashboard has, and what each depends on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rundelta.artifacts.descriptor import kind_of
from rundelta.artifacts.reading import Saved, artifact_folders
from rundelta.base.durable import locked, make_folders
from rundelta.base.errors import StoreError
from rundelta.base.progress import progress
from rundelta.dashboard import runs
from rundelta.dashboard.history import history_page
from rundelta.dashboard.location import folder_in, shared_folder
from rundelta.dashboard.site import Site
from rundelta.report.pages.comparison import comparison_page
from rundelta.report.pages.templating import asset, render
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import register_writer
from rundelta.store.run import Run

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
    for name in "rundelta.css", "rundelta.js":
        site.page(name, asset(name), partial(asset, name))
    folders, present = artifact_folders(root), {run.id for run in catalog.runs}
    results = []
    for artifact in _counting("Drawing results", folders):
        with suppress(StoreError):
            results.append(_result_page(site, artifact, present))
    results.sort(key=lambda result: (result["saved_at"], result["order"]), reverse=True)
    stamps = {run.id: runs.stamp(run) for run in catalog.runs}
    rows = _run_pages(site, catalog, stamps, results)
    history_page(site, catalog, stamps)
    _page(site, "runs.html", runs=rows[::-1], damaged=len(catalog.damaged))
    _page(site, "index.html", results=results, damaged=len(folders) - len(results))
    site.finish()


def result_address(artifact: Path) -> str:
    return f"{kind_of(artifact)}s/{artifact.name}.html"


def _page(site: Site, name: str, **context: Any) -> None:
    site.page(name, context, partial(render, name, home="", **context))


def _result_page(site: Site, artifact: Path, present: set[str]) -> dict[str, Any]:
    """An artifact never changes, so it is opened only when it is new."""
    written = artifact.stat().st_mtime_ns
    entry = site.remember(f"result {artifact.name}", written, lambda: _entry(Saved(artifact), written))
    links = [runs.address(run_id) if run_id in present else None for run_id in entry["runs"]]
    place = {"home": "../", "saved": entry, "links": links}
    site.page(entry["address"], place, lambda: comparison_page(Saved(artifact), **place))
    return entry


def _entry(saved: Saved, written: int) -> dict[str, Any]:
    return {
        **{key: getattr(saved, key) for key in ("id", "kind", "verdict", "sentence")},
        "names": [*saved.names],
        "runs": [*saved.runs],
        "address": result_address(saved.folder),
        "saved_at": saved.descriptor.created_at.isoformat(),
        "order": written,  # among those saved in one second
    }


def _run_pages(
    site: Site, catalog: Catalog, stamps: dict[str, Any], results: list[dict[str, Any]]
) -> list[str]:
    """Returns each run's row in the list of runs."""
    about = defaultdict(list)
    for result in results:
        for run_id in set(result["runs"]):
            about[run_id].append(result)
    return [
        _run_page(site, run, stamps[run.id], about[run.id]) for run in _counting("Reading runs", catalog.runs)
    ]


def _run_page(site: Site, run: Run, stamp: Any, results: list[dict[str, Any]]) -> str:
    summary = site.remember(f"run {run.id}", stamp, lambda: runs.summary(run))
    site.page(
        summary["address"],
        [stamp, results],
        lambda: render("run.html", home="../", run=summary, results=results),
    )
    return site.remember(f"row {run.id}", stamp, lambda: render("run_row.html", run=summary))


def _counting(label: str, items: Sequence[T]) -> Iterator[T]:
    with progress(label, len(items), show=len(items) > 20) as update:
        for done, item in enumerate(items):
            update(done)
            yield item
