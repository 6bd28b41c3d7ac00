"""False alarms and power with several runs a side, through `rd.compare`, on 80 tasks of 5 trials a run.

python -m benchmarks.bench_groups [TRIALS]
"""

import sys

import numpy as np
import polars as pl

import rundelta as rd
from benchmarks.timing import print_table

TASKS, REPEATS = 80, 5
SIDES = [(5, 5), (7, 1), (3, 3)]
# The deviation of a whole run, and how alike one run's trials of a task are beyond the task's own rate.
NOISES = [(0, 0), (0.02, 0), (0.05, 0), (0, 0.2), (0.02, 0.5), (0, 0.95)]


def task_rates(rng):
    """As in real suites, many tasks nearly always pass or nearly always fail."""
    return rng.beta(0.4, 0.3, TASKS).clip(0.01, 0.99)


def runs(rng, rates, count, deviation=0.0, likeness=0.0, change=0.0):
    """A shift moves every task the same share of its way to 0 or 1, so the run's rate moves by just that."""
    shift = rng.normal(change, deviation, (count, 1))
    rate = rates + shift * np.where(shift > 0, (1 - rates) / (1 - rates.mean()), rates / rates.mean())
    if likeness:
        rate = rng.beta(rate * (1 / likeness - 1), (1 - rate) * (1 / likeness - 1))
    run, task, _ = np.indices((count, TASKS, REPEATS)).reshape(3, -1)
    passed = rng.random(len(run)) < rate[run, task]
    return pl.DataFrame({"night": run, "suite": task % 4, "task": task, "outcome": passed})


def counted(rng, sides, deviation=0.0, likeness=0.0, change=0.0):
    """Whether anything counts overall, in a slice, in a condition, and at all."""
    rates = task_rates(rng)
    before, after = (
        runs(rng, rates, n, deviation, likeness, c) for n, c in zip(sides, (0, change), strict=True)
    )
    result = rd.compare(before, after, axes=["suite", "task"], success=True, cluster="night")
    levels = [frame["counted"].any() for frame in (result.overall, result.slices, result.cells)]
    return [*levels, result.verdict in ("worse", "safer", "mixed", "trade")]


def row(trials, sides, deviation, likeness, change=0.0):
    rng = np.random.default_rng([*sides, int(deviation * 100), int(likeness * 100)])
    shares = np.mean([counted(rng, sides, deviation, likeness, change) for _ in range(trials)], axis=0)
    design = "{} against {}".format(*sides), f"{deviation * 100:g}", f"{likeness:g}", f"{change * 100:g}"
    return *design, *(f"{share:.1%}" for share in shares)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 400
    cases = [((7, 1), 0, 0, -0.15), *((sides, *noise) for noise in NOISES for sides in SIDES)]
    print_table(
        ["runs", "deviation", "likeness", "change", "overall", "slices", "conditions", "verdict"],
        (row(trials, *case) for case in cases),
    )
