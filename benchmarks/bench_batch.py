"""`store.recompute` of summarised runs beside the baseline in a loop, and 2,000 runs beside reading manifests.

The baseline is timed on the first 12 of the 100 jobs, and the rest are taken to cost what the last 6 of those
did. It is timed two ways: keeping its memoised results from job to job, as a plain loop does, and afresh for
each job, as a loop that starts a script for each does (without the cost of starting it).
"""

import json
import os
import shutil
import time
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow.parquet as pq

import rundelta.batch.recompute  # noqa: F401 (imports are off the clock, but for those of the workers)
from benchmarks import baseline, workloads
from benchmarks.timing import best_of, fresh, print_table
from rundelta import Store

JOBS, DISTINCT, SAMPLE, MANY = 100, 20, 12, 2000


def cached(name, write):
    root = Path(__file__).parent / ".stores" / name
    if not root.exists():
        shutil.rmtree(stage := root.with_suffix(".tmp"), ignore_errors=True)
        write(stage)
        stage.rename(root)
    return root


def start_run(root, number, salt):
    (folder := root / f"20261202T000000Z-{number:04x}" / "episodes").mkdir(parents=True)
    record = workloads.manifest(folder.parent.name, f"run-{number}", salt, 2)
    (folder.parent / "manifest.json").write_text(json.dumps(record, indent=2))
    return folder


def link_parts(source, folder):
    for part in source.iterdir():
        os.link(part, folder / part.name)


def write_nightly(root, paired):
    """The medium workload's `before`, and 100 runs. 20 are redrawn from its `after`, and the rest repeat them."""
    before, after = sorted(workloads.store("medium", paired).glob("2*"))
    shutil.copytree(before, root / before.name)
    salt, folders = json.loads((after / "manifest.json").read_text())["run_salt"], []
    _, replicates, part_rows, *_ = workloads.WORKLOADS["medium"]
    table = pq.read_table(after / "episodes").sort_by(
        [("config", "ascending"), ("replicate_index", "ascending")]
    )
    rows, rng = np.arange(table.num_rows), np.random.default_rng(0)
    for number in range(JOBS):
        folders.append(start_run(root, number, salt))
        if number >= DISTINCT:
            link_parts(folders[number % DISTINCT], folders[-1])
            continue
        other = rows - rows % replicates + rng.integers(0, replicates, rows.size)
        source, redrawn = np.where(rng.random(rows.size) < (0.3 if paired else 1), other, rows), table
        for name in "outcome", "t", "horizon", "error":
            redrawn = redrawn.set_column(table.column_names.index(name), name, table[name].take(source))
        redrawn = redrawn.combine_chunks()
        for part, start in enumerate(range(0, rows.size, part_rows)):
            shuffled = redrawn.slice(start, part_rows).take(rng.permutation(part_rows))
            pq.write_table(shuffled, folders[-1] / f"part-{part:05d}.parquet")


def view_of(runs, root):
    """A store of links to these runs."""
    root.mkdir()
    for run in runs:
        (root / run.name).symlink_to(run)
    return root


def ours(root):
    return set(Store(root).recompute("before", tables_only=True)["status"])


def floor(store):
    return duckdb.sql(baseline.count_query(store)[0]).to_arrow_table()


def forgetful(store):
    for function in vars(baseline).values():
        getattr(function, "cache_clear", tuple)()
    return baseline.compare(store)


def loop(job, stores):
    """The estimated time of all the jobs."""
    times = []
    for store in stores:
        start = time.perf_counter()
        job(store)
        times.append(time.perf_counter() - start)
    return sum(times) + (JOBS - len(times)) * mean(times[len(times) // 2 :])


def measure_batch(paired):
    design = "paired" if paired else "unpaired"
    before, *runs = sorted(cached(f"nightly-{design}", lambda root: write_nightly(root, paired)).iterdir())
    with TemporaryDirectory() as scratch:
        root = view_of([before, *runs], Path(scratch, "all"))
        Store(root).compact()
        first, again = (fresh(ours, root, repeats=repeats, keep=set) for repeats in (1, 3))
        assert (first.value, again.value) == ({"computed"}, {"up to date"})
        pairs = [view_of([before, run], Path(scratch, run.name)) for run in runs[:SAMPLE]]
        kept, afresh, bare = (
            fresh(loop, job, pairs, repeats=1, keep=float).value
            for job in (baseline.compare, forgetful, floor)
        )
    for name, seconds, goal in (
        ("baseline, results kept", kept, "≥ 10"),
        ("baseline, afresh", afresh, "≥ 10"),
        ("the baseline's counting alone", bare, ""),
        ("our rerun", again.seconds, "< 0.05"),
    ):
        yield design, first.seconds, name, seconds, seconds / first.seconds, goal


def write_many(root):
    source = min(workloads.store("500x1").glob("2*")) / "episodes"
    for number in range(MANY):
        link_parts(source, start_run(root, number, "0"))


def read_manifests(root):
    return [json.loads(path.read_bytes()) for path in root.glob("*/manifest.json")]


def measure_many():
    store = Store(cached("many-runs", write_many))
    count = "SELECT outcome, count(*) FROM episodes WHERE {} GROUP BY ALL"
    for name, ask in {
        "runs": store.runs,
        "one run in SQL, by id": lambda: store.sql(count.format("run_id = '20261202T000000Z-0007'")),
        "one run in SQL, by name": lambda: store.sql(count.format("run_name = 'run-7'")),
        "one run in Polars": lambda: store.episodes("run-7").group_by("outcome").len().collect(),
    }.items():
        assert ask().height in (MANY, 5)
        seconds, bare = best_of(ask, 7), best_of(lambda: read_manifests(store.root), 7)
        yield name, seconds, bare, seconds / bare, "≤ 3"


if __name__ == "__main__":
    print(f"The baseline's times are estimated from {SAMPLE} of the {JOBS} jobs.\n")
    print_table(
        [f"{JOBS} medium runs", "ours, s", "beside", "s", "× ours", "goal"],
        (row for paired in (True, False) for row in measure_batch(paired)),
    )
    print_table([f"{MANY:,} runs", "ours, s", "manifests, s", "ratio", "goal"], measure_many())
