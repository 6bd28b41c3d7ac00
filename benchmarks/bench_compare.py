"""`store.compare` through `.cells` and `.verdict`, beside the baseline and the bare cost of counting.

python -m benchmarks.bench_compare [WORKLOAD...]
"""

import sys

import duckdb
import numpy as np
import polars as pl

from benchmarks import baseline, workloads
from benchmarks.timing import fresh, print_table
from rundelta import Store

TOLERANCES = {
    "p": 1e-6,
    "q": 1e-6,
    "q_holm": 1e-6,
    "ci_lo": 1e-6,
    "ci_hi": 1e-6,
    "mde_rise": 1.01e-4,
    "mde_fall": 1.01e-4,
}


def ours(root):
    comparison = Store(root).compare("before", "after")
    return comparison.cells, comparison.verdict


def floor(root):
    duckdb.execute("SET enable_progress_bar = false")
    return duckdb.sql(baseline.count_query(root)[0]).to_arrow_table()


def our_answers(result):
    return result[0].select("config_hash", "event", *TOLERANCES)


def their_answers(rows):
    return pl.DataFrame(rows, ["config_hash", "event", *TOLERANCES], infer_schema_length=None)


def agreement(mine, theirs):
    """The baseline leaves out the conditions that have no pair, and never doubles a complement's level."""
    both = mine.join(theirs, ["config_hash", "event"], suffix="_theirs")
    differing = np.zeros(both.height, bool)
    for name, tolerance in TOLERANCES.items():
        a, b = (both[column].cast(pl.Float64).to_numpy() for column in (name, f"{name}_theirs"))
        differing |= ~np.isclose(a, b, rtol=0, atol=tolerance, equal_nan=True)
    return f"{both.height - differing.sum():,} of {theirs.height:,}"


def measure(name, paired):
    root, repeats = workloads.store(name, paired), {"small": 7, "huge": 1}.get(name, 3)
    cold = fresh(ours, root, repeats=repeats, keep=our_answers)
    warm = fresh(ours, workloads.summarised(root), repeats=repeats)
    bare = fresh(floor, root, repeats=min(repeats, 2)).seconds
    row = f"{name}, {'paired' if paired else 'unpaired'}", cold.seconds, warm.seconds
    if name == "huge":
        return *row, "", "", "", cold.seconds / bare, cold.peak_mb, ""
    is_slow = name in ("wide", "deep", "200x5000", "lopsided")
    theirs = fresh(baseline.compare, root, repeats=1 if is_slow else repeats, keep=their_answers)
    speeds = theirs.seconds / cold.seconds, theirs.seconds / warm.seconds
    return (
        *row,
        theirs.seconds,
        *speeds,
        cold.seconds / bare,
        cold.peak_mb,
        agreement(cold.value, theirs.value),
    )


if __name__ == "__main__":
    print_table(
        [
            "workload",
            "cold, s",
            "summarised, s",
            "baseline, s",
            "cold ×",
            "summarised ×",
            "× floor",
            "peak MB",
            "agree",
        ],
        (
            measure(name, paired)
            for name in sys.argv[1:] or workloads.WORKLOADS | workloads.UNTUNED
            for paired in (True, False)
        ),
    )
