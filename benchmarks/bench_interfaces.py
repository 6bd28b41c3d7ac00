"""The same work through the command line, SQL and frames, each beside the least that it could cost."""

import subprocess
import sys
import tempfile
from operator import attrgetter

import duckdb
import numpy as np
import polars as pl

import rundelta as rd
from benchmarks import workloads
from benchmarks.timing import best_of, print_table

LIBRARIES = "import click, duckdb, numpy, orjson, polars, pyarrow, pydantic.main, rich.text, scipy.special"
EVALCI = """import sys, evalci, pandas
before, after = (pandas.read_csv(path).set_index("id") for path in sys.argv[1:])
print(evalci.compare(before["outcome"] == "pass", after["outcome"].reindex(before.index) == "pass"))"""


def process(*arguments):
    return best_of(
        lambda: subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True), 7
    )


def first_command():
    """Two files of 500 cases, with the design inferred."""
    rng, cases = np.random.default_rng(0), range(500)
    with tempfile.TemporaryDirectory() as folder:
        paths = f"{folder}/before.csv", f"{folder}/after.csv"
        for path, rate in zip(paths, (0.8, 0.75), strict=True):
            columns = {
                "id": [f"q{case}" for case in cases],
                "category": [f"topic {case % 5}" for case in cases],
                "outcome": np.where(rng.random(len(cases)) < rate, "pass", "fail"),
                "cost_usd": rng.lognormal(-4, 0.5, len(cases)).round(5),
            }
            pl.DataFrame(columns).write_csv(path)
        script = process("-c", EVALCI, *paths)
        for verb, *options in ["diff"], ["diff", "--measure", "cost_usd:lower"], ["check", "--margin", "0.2"]:
            seconds = process("-m", "rundelta", verb, *paths, "--success", "pass", *options)
            task = f"{' '.join([verb, *options])}, two 500-row files"
            yield task, seconds, "pandas and evalci", seconds / script, "" if options else "≤ 0.5"


def commands():
    imports, click = process("-c", LIBRARIES), process("-c", "import click")
    yield "--help", (seconds := process("-m", "rundelta", "--help")), "importing click", seconds / click, ""
    for name, command in [
        ("small", ["diff"]),
        ("small", ["runs"]),
        ("small", ["sql", "from outcome_counts"]),
        ("medium", ["diff"]),
        ("wide", ["diff"]),
    ]:
        seconds = process("-m", "rundelta", *command, "--store", workloads.store(name))
        goal = "≤ 1.5" if (name, command) == ("small", ["diff"]) else ""
        yield f"{command[0]}, {name}", seconds, "importing its libraries", seconds / imports, goal


def queries():
    for name in ("medium", "wide"):
        store = rd.Store(workloads.store(name))
        parts = f"read_parquet('{store.root}/*/episodes/*.parquet')"
        bare = best_of(
            lambda parts=parts: duckdb.sql(
                f"SELECT run_id, config_hash, outcome, count(*) FROM {parts} GROUP BY ALL"
            ).pl(),
            3,
        )
        for task, ask in {
            "outcome_counts": lambda store=store: store.sql("FROM outcome_counts"),
            "episodes by an axis, SQL": lambda store=store: store.sql(
                "SELECT load, outcome, count(*) FROM episodes GROUP BY ALL"
            ),
            "episodes by an axis, Polars": lambda store=store: (
                store.episodes().group_by("load", "outcome").len().collect()
            ),
        }.items():
            yield f"{task}, {name}", (seconds := best_of(ask, 3)), "counting the files", seconds / bare, ""


def frames():
    """Frames and CSV files, beside the same runs in a store."""
    for name, with_csv in ("500x1", True), ("medium", True), ("deep", False), ("wide", False):
        store = rd.Store(workloads.store(name))
        runs = [
            store.episodes(run).select("load", "task_id", "replicate_index", "outcome").collect()
            for run in ("before", "after")
        ]
        with tempfile.TemporaryDirectory() as folder:
            sources = {"frames": runs}
            if with_csv:
                sources["CSV"] = [f"{folder}/before.csv", f"{folder}/after.csv"]
                for run, path in zip(runs, sources["CSV"], strict=True):
                    run.write_csv(path)
            for design, pair_by in ("unpaired", None), ("paired", "replicate_index"):
                stored = comparing(rd.Store(workloads.store(name, paired=bool(pair_by))).compare)
                options = {
                    "axes": ["load", "task_id"],
                    "failures": workloads.FAILURES[:3],
                    "pair_by": pair_by,
                }
                for kind, sides in sources.items():
                    seconds = comparing(rd.compare, *sides, **options)
                    yield f"rd.compare, {name} {kind}, {design}", seconds, "the store", seconds / stored, ""


def comparing(compare, *runs, **options):
    return best_of(lambda: attrgetter("cells", "verdict")(compare(*runs, **options)), 2)


if __name__ == "__main__":
    print_table(
        ["task", "s", "beside", "ratio", "goal"],
        (row for part in (first_command, commands, queries, frames) for row in part()),
    )
