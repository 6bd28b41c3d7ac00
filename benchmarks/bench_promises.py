"""The verdict's promises by seeded simulation: the tables of docs/promises.md. It takes about four minutes."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import starmap

import numpy as np

from benchmarks import promises
from benchmarks.simulation import SHARED, Crossed, World
from benchmarks.timing import print_table

WORLDS = [
    World(500, 1, 10),
    World(500, 1, 10, repeats=0.5),
    World(80, 5),
    World(80, 5, 4, events=3, ragged=True, repeats=0.5),
    World(24, 20, 4, events=3, ragged=True),
    World(24, 20, 4, repeats=0.5),
    World(24, 20, 4, rate=0.97, spread=0.02),
    World(9, 200, 3),
    World(9, 200, 3, events=3, ragged=True, repeats=0.5),
    World(24, 100, 4, repeats=0.3, reuse=0.3),
]
OTHER_GRIDS = [
    Crossed(72, 20),
    Crossed(48, 5, events=3, ragged=True, repeats=0.5),
    *(World(80, seeds, repeats=0.3, reuse=0.3) for seeds in (10, 2, 1)),
]
LOSSES = "broad", "slice", "condition"
TRIALS = {"unchanged": 500, "alarms": 500, "limits": 300, "rerun": 300, "settled": 50}
TRIALS |= {"stopped": 60, "inferred": 100, "planned_measure": 100, "planned_runs": 100, "planned": 100}
USUAL_TRIALS = 200


def measure(world, promise, *args):
    rng = np.random.default_rng(list(f"{world} {promise} {args}".encode()))
    return getattr(promises, promise)(world, rng, TRIALS.get(promise, USUAL_TRIALS), *args)


def main():
    os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a process a core
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:

        @cache
        def job(world, *promise):
            return pool.submit(measure, world, *promise)

        # Every job is submitted before the first is waited for.
        tables = [
            (
                title,
                header,
                [(world, [(job(world, *promise), key) for *promise, key in columns]) for world in worlds],
            )
            for title, worlds, header, columns in _tables()
        ]
        for title, header, rows in tables:
            print(f"{title}\n")
            print_table(["design", *header], ([world, *starmap(_shown, cells)] for world, cells in rows))


def _shown(job, key):
    value = job.result().get(key)
    form = ".3f" if key in ("plan margin", "loss") else ".0f" if key == "size" else ".1%"
    return "–" if value is None else format(value, form)


def _tables():
    """Each table's title, worlds, headings, and per column the promise, its arguments and the result shown."""
    errors = {"false alarms": ("unchanged", "alarm"), "overall covers": ("coverage", "overall")}
    tables = {
        "Error rates": (
            WORLDS,
            errors | {f"{level} cover": ("coverage", level) for level in ("slices", "conditions")},
        ),
        "Pairs, ranges, tags and reused seeds": (OTHER_GRIDS, {"false alarms": ("alarms", "alarm")}),
        "Shared seeds, with no options": (
            [World(80, 30, reuse=0.3)],
            {"false alarms": ("inferred", "alarm")},
        ),
        "A fault in two axes": (
            [Crossed(48, 20), Crossed(48, 20, repeats=0.5)],
            {
                f"{loss}: {key}": ("located", loss, key)
                for loss in (0.2, 0.3)
                for key in ("detected", "first")
            },
        ),
        "Plans for a measure": (
            [World(20, 20), World(200, 2, repeats=0.5)],
            {
                f"{statistic}, sigma {sigma}": ("planned_measure", sigma, statistic, "caught")
                for sigma, statistic in ((0.5, "mean"), (1.5, "mean"), (0.5, "p90"))
            },
        ),
        "Plans for groups of runs": (
            [World(40, 10)],
            {f"{sd}: {key}": ("planned_runs", sd, key) for sd in (0, 0.05) for key in ("size", "caught")},
        ),
        "Plans for stopping early": (
            [World(24, 5, 4), World(80, 3, repeats=0.5)],
            {key: ("stopped", key) for key in ("caught", "changed", "unchanged")},
        ),
        "An unchanged system at the gate": (
            WORLDS,
            {
                "passes at 0.1": ("unchanged", "passed"),
                "plan's margin": ("unchanged", "plan margin"),
                "clears it": ("unchanged", "cleared plan margin"),
                "passes at it": ("unchanged", "passed at plan margin"),
                "passes at a check's margin": ("unchanged", "passed at check margin"),
            },
        ),
        "Limits": (
            [world for world in WORLDS if world.replicates > 5],
            {key: ("limits", key) for key in ("flagged", "counted")},
        ),
        "Plans": (WORLDS, {f"for a {aim}": ("planned", aim) for aim in ("change", "budget", "condition")}),
        "Advice": (
            WORLDS,
            {
                f"{command}, {truth}": ("settled", fail_on, truth)
                for command, fail_on in (("diff", None), ("check", "worse"))
                for truth in ("as seen", "unchanged")
            },
        ),
    }
    if SHARED.is_dir():
        sizes = (80, 5), (80, 8), (80, 12), (500, 9), (500, 10), (500, 11)
        tables["One broken task"] = (
            [World(*size, real="terminal_bench") for size in sizes],
            {key: ("broken", key) for key in ("failed", "named")},
        )
        tables["Reruns of 500 episodes"] = (
            [World(500, 2, real=name) for name in ("terminal_bench", "evalperf")],
            {f"broken: {key}": ("rerun", 500, 1, key) for key in ("named", "wrongly cleared")}
            | {f"unchanged: {key}": ("rerun", 500, 0, key) for key in ("failed", "wrongly named")},
        )
    for loss in LOSSES:
        worlds = [world for world in WORLDS if loss != "slice" or world.suites > 1]
        keys = "loss", "verdict", "conditions only", "total only"
        tables[f"Power: {loss}"] = worlds, {key: ("rules", loss, key) for key in keys}
    return [(title, worlds, list(columns), columns.values()) for title, (worlds, columns) in tables.items()]


if __name__ == "__main__":
    main()
