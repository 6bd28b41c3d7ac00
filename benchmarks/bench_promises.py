"""The verdict's promises by seeded simulation: the tables of docs/promises.md. It takes about three minutes."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import starmap

import numpy as np

from benchmarks import promises
from benchmarks.simulation import World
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
FEW_SEEDS = [
    *(World(80, seeds, repeats=0.3, reuse=0.3) for seeds in (30, 10, 5, 2, 1)),
    World(80, 30, reuse=0.3),
]
LOSSES = "broad", "slice", "condition"
TRIALS = {"unchanged": 1000, "coverage": 400, "limits": 600, "planned": 400, "settled": 150, "rules": 200}


def measure(world, promise, *args):
    rng = np.random.default_rng(list(f"{world} {promise} {args}".encode()))
    return getattr(promises, promise)(world, rng, TRIALS[promise], *args)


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
    return "–" if value is None else f"{value:.3f}" if key in ("plan margin", "loss") else f"{value:.1%}"


def _tables():
    """Each table's title, worlds, headings, and per column the promise, its arguments and the result shown."""
    errors = {"false alarms": ("unchanged", "alarm"), "overall covers": ("coverage", "overall")}
    tables = {
        "Error rates": (
            WORLDS,
            errors | {f"{level} cover": ("coverage", level) for level in ("slices", "conditions")},
        ),
        "Few seeds, reused": (FEW_SEEDS, errors),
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
            {
                "limit: flagged": ("limits", "limits", "flagged"),
                "verdict limit: flagged": ("limits", "verdict_limits", "flagged"),
                "verdict limit: counts": ("limits", "verdict_limits", "counted"),
            },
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
    for loss in LOSSES:
        worlds = [world for world in WORLDS if loss != "slice" or world.suites > 1]
        keys = "loss", "verdict", "conditions only", "total only"
        tables[f"Power: {loss}"] = worlds, {key: ("rules", loss, key) for key in keys}
    return [(title, worlds, list(columns), columns.values()) for title, (worlds, columns) in tables.items()]


if __name__ == "__main__":
    main()
