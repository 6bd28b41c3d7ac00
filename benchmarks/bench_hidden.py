"""How often a check overlooks a hidden loss, and how often looking for one holds up a healthy system.

python -m benchmarks.bench_hidden [CAUSE...]
"""

import sys

import numpy as np
import polars as pl

import rundelta as rd
from benchmarks.bench_groups import runs, task_rates
from benchmarks.timing import print_table
from rundelta.api.result import analysis_of


def drawn(rng, easy, loss=0.0, tasks=10, size=1000):
    """Each episode is on flat ground with the chance `easy`."""
    flat = rng.random(size) < easy
    passed = rng.random(size) < np.where(flat, 0.9, 0.5) - loss
    columns = {"task": np.arange(size) % tasks, "terrain": np.where(flat, "flat", "ice"), "outcome": passed}
    return pl.DataFrame(columns)


def scored(rng, mean, size=200):
    return pl.DataFrame({"task": range(size), "score": rng.normal(mean, 1.2, size).round().clip(1, 10)})


def nights(rng, broken=(), where=range(4), rate=0.2, noise=0.0, runs=8):
    """80 tasks of 5 trials in 20 categories. The last run is tonight's."""
    night, task, _ = np.indices((runs, 80, 5)).reshape(3, -1)
    usual = 0.85 + rng.normal(0, noise, runs)[night]
    passed = rng.random(len(task)) < np.where(np.isin(night, broken) & np.isin(task, where), rate, usual)
    table = pl.DataFrame({"night": night, "category": task // 4, "task": task, "outcome": passed})
    return table.filter(pl.col("night") < runs - 1), table.filter(night=runs - 1)


def nightly(sides, **options):
    return rd.check(*sides, axes=["category", "task"], success=True, cluster="night", **options)


def mix(rng, before, after, loss):
    return rd.check(drawn(rng, before), drawn(rng, after, loss), success=True)


def scores(rng, after):
    return rd.check(scored(rng, 8), scored(rng, after), outcome="score", pass_mark=0.5)


def broken(rng, earlier, left_out=()):
    before, tonight = nights(rng, [*earlier, 7])
    return nightly((before.filter(~pl.col("night").is_in(left_out)), tonight))


def unchanged(rng, deviation):
    rates = task_rates(rng)
    sides = (runs(rng, rates, count, deviation) for count in (7, 1))
    return rd.check(*sides, axes=["suite", "task"], success=True, cluster="night", margin=0.2)


EXPERIMENTS = {
    "MIX": [(100, mix, 0.4, 0.8, 0.1), (200, mix, 0.4, 0.8, 0), (200, mix, 0.6, 0.6, 0)],
    "ALL_PASS": [(60, scores, 6), (60, scores, 7.2), (300, scores, 8)],
    "RELAPSE": [
        (300, broken, [3]),
        (300, broken, [3], [3]),
        (200, broken, [5, 6]),
        *((400, unchanged, deviation) for deviation in (0, 0.02, 0.05)),
    ],
}


def measure(cause, trials, check, *arguments):
    rng = np.random.default_rng(7)
    results = [check(rng, *arguments) for _ in range(trials)]
    held = [{doubt.cause.name for doubt in analysis_of(one).doubts} == {cause} for one in results]
    passes = [one.passed for one in results]
    return f"{check.__name__} {list(arguments)}", trials, f"{np.mean(passes):.1%}", f"{np.mean(held):.1%}"


if __name__ == "__main__":
    print_table(
        ["experiment", "trials", "passes", "held up"],
        (measure(cause, *one) for cause in sys.argv[1:] or EXPERIMENTS for one in EXPERIMENTS[cause]),
    )
