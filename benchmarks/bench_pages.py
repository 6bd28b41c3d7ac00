"""The charts of a save, the size of a comparison's page, and refreshing a dashboard of many runs."""

import json
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import workloads
from benchmarks.timing import best_of, print_table
from rundelta import Store, dashboard
from rundelta.api.result import content_of
from rundelta.report.charts import charts_of
from rundelta.store.catalog import Catalog

RUNS = 2_000


def drawing(name):
    result = Store(workloads.store(name)).compare("before", "after")
    result.cells, result.overall, result.slices  # noqa: B018 (computed off the clock)
    repeats = 1 if name == "wide" else 5
    charts = best_of(
        lambda: [(chart.svg, chart.to_json()) for chart in charts_of(content_of(result))], repeats
    )
    start = time.perf_counter()
    size = len(result.to_html().encode()) / 1e6
    return name, charts, time.perf_counter() - start, size, f"{size / 5:.2f} (under 1)"


def add_run(root, source, number):
    folder = root / f"20261203T000000Z-{number:04x}"
    shutil.copytree(source / "episodes", folder / "episodes")
    (folder / "manifest.json").write_text(
        json.dumps(workloads.manifest(folder.name, f"run {number}", "salt", 3))
    )


def refreshing(root):
    workloads.write(root, workloads.Shape(9, 50, 1_000))
    source = min(root.iterdir())
    for number in range(RUNS - 2):
        add_run(root, source, number)
    floor = best_of(lambda: Catalog.read(root))
    first = best_of(lambda: dashboard.build(root), 1)
    yield "first build", first, first / floor
    idle = best_of(lambda: dashboard.refresh(root))
    yield "nothing changed", idle, idle / floor
    add_run(root, source, RUNS)
    one = best_of(lambda: dashboard.refresh(root), 1)
    yield "one new run", one, one / floor


def main():
    header = ["workload", "charts of a save, s", "page, s", "page, MB", "of 5 MB (target)"]
    print_table(header, map(drawing, ("small", "medium", "wide")))
    with TemporaryDirectory() as folder:
        print_table([f"dashboard of {RUNS:,} runs", "s", "× reading the manifests"], refreshing(Path(folder)))


if __name__ == "__main__":
    main()
