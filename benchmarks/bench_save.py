"""Saving and reading back: python -m benchmarks save"""

import os
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import rundelta as rd
from benchmarks import baseline, workloads
from benchmarks.timing import best_of, fresh, print_table
from rundelta.api.result import content_of
from rundelta.artifacts.saving import Request, save
from rundelta.base.settings import Settings
from rundelta.report import charts  # noqa: F401 (imports are off the clock, for the baseline too)
from rundelta.report.content import Fresh
from rundelta.store.catalog import Catalog
from rundelta.summaries.lining_up import line_up
from rundelta.summaries.summary import Summary

JOBS, PARTS = 100, 20_000


@contextmanager
def writable(name, paired=True):
    """A store that links to a workload's runs, on the same disk."""
    source = workloads.store(name, paired)
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        for run in source.glob("[!.]*"):
            Path(folder, run.name).symlink_to(run)
        yield Path(folder)


def compare_and_save(root):
    return rd.Store(root).compare().save().id


def full_save(root, repeats):
    measured = []
    for _ in range(repeats):
        shutil.rmtree(root / ".poisson", ignore_errors=True)
        measured.append(fresh(compare_and_save, root, repeats=1, keep=str))
    return min(measured)


def compare(root):
    result = rd.Store(root).compare()
    return result.cells.height, result.verdict


def medium_rows():
    for paired in True, False:
        with writable("medium", paired) as root:
            ours, bare = full_save(root, 2).seconds, fresh(baseline.compare, root, repeats=2).seconds
        label = f"medium, {'paired' if paired else 'unpaired'}: compare and save"
        yield label, ours, f"{ours / bare:.2f}× the baseline's bare comparison", ""


def wide_rows():
    with writable("wide") as root:
        cold, ours = fresh(compare, root, repeats=1, keep=str), full_save(root, 1)
        ratio = f"{ours.seconds / cold.seconds:.1f}× the comparison, peak {ours.peak_mb:,.0f} MB"
        yield "wide: compare and save", ours.seconds, ratio, "at most 4×"
        size = sum(path.stat().st_size for path in rd.Store(root).load(ours.value).folder.iterdir())
        yield "wide: on disk", "", f"{size / 1e6:.0f} MB", "at most 60 MB"
        yield "wide: load its cells", best_of(lambda: rd.Store(root).load(ours.value).cells, 3), "", ""
        query = "select count(*) from cells where verdict = 'worse'"
        yield "wide: query the view cells", best_of(lambda: rd.Store(root).sql(query), 3), "", ""


def batch_rows():
    with writable("medium") as root:
        results = [rd.Store(root).compare(seed=seed) for seed in range(5)]
        for result in results:
            _ = result.cells, result.slices, result.details
        each = best_of(lambda: save(content_of(results.pop()), root, full=False))
        yield "medium: save tables only", each, f"{each * JOBS:.1f} s for {JOBS}", "a few seconds"
    with tempfile.TemporaryDirectory(dir=workloads.store("small").parent) as folder:
        root = saved_jobs(Path(folder))
        label = f"find {JOBS} jobs up to date, over {PARTS:,} parts"
        yield label, best_of(lambda: find_all(root), 3), "", "well under 1 s"


def saved_jobs(folder):
    """A run for each job and one that they are all set against, with every result saved."""
    root, each = folder / "store", -(-PARTS // (JOBS + 1))
    workloads.write(folder / "source", workloads.Shape(4, each // 4 + 1, 1))
    before, after = Catalog.read(folder / "source").runs
    for number in range(JOBS + 1):
        shutil.copytree((after if number else before).folder, root / f"run-{number}", copy_function=os.link)
    first, *others = Catalog.read(root).runs
    study = line_up(Summary(first), Summary(others[0]), Settings())
    for run in others:  # copies of one run, so one count serves them all
        save(
            Fresh(replace(study, summaries=(Summary(first), Summary(run))), Settings()),
            root,
            full=False,
            details=False,
        )
    return root


def find_all(root):
    first, *others = Catalog.read(root).runs
    assert all(Request(root, ([first], [run]), Settings(), full=False).answer() for run in others)


if __name__ == "__main__":
    rows = (row for group in (medium_rows, wide_rows, batch_rows) for row in group())
    print_table(("task", "seconds", "result", "target"), rows)
