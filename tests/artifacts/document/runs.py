"""Small pairs of runs, as frames."""

import numpy as np
import polars as pl

import rundelta as rd

OUTCOMES = ["fell", "hit", "ok", "done", None]


def run(cells):
    """From a list of outcomes for each task."""
    rows = [(task, key, outcome) for task, outcomes in cells.items() for key, outcome in enumerate(outcomes)]
    return pl.DataFrame(rows, {"task": pl.String, "key": pl.Int64, "outcome": pl.String}, orient="row")


def fell(count, size):
    return ["fell"] * count + ["ok"] * (size - count)


def random_runs(seed, tasks=4, size=30, shift=0.0):
    """With two events, two other outcomes, errors, times and a few missing rows."""
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet([2, 1, 3, 1, 0.3], tasks)
    moved = (1 - shift) * chances + shift * rng.dirichlet([0.3, 0.3, 0.3, 0.1, 0.05], tasks)
    sides = []
    for table in chances, moved:
        frame = run(
            {f"t{i}": [OUTCOMES[j] for j in rng.choice(5, size, p=row)] for i, row in enumerate(table)}
        )
        frame = frame.with_columns(t=rng.integers(0, 9, frame.height).astype(float))
        sides.append(frame.filter(rng.random(frame.height) < 0.95))
    return sides


def compare(before, after, **options):
    timed = {"time": "t"} if "t" in before.columns else {}
    return rd.compare(before, after, **{"axes": ["task"], "pair_by": "key", **timed, **options})


def from_counts(rows, **settings):
    """A row is `(task, events_a, events_b)`, of 100 episodes unless it goes on with `n`."""
    table = [
        {
            "task": task,
            "event": "fell",
            "events_a": a,
            "events_b": b,
            "n_a": n[0] if n else 100,
            "n_b": n[0] if n else 100,
        }
        for task, a, b, *n in rows
    ]
    return rd.compare_counts(pl.DataFrame(table), **settings)


def quickstart(**settings):
    """The counts that poisson-prove publishes for its quickstart: (before, after, before only, after only)."""
    cells = {
        ("checkout", 0.3): [(26, 1, 25, 0), (1, 0, 1, 0)],
        ("refund", 0.3): [(30, 1, 29, 0), (51, 2, 51, 2)],
        ("refund", 0.55): [(84, 29, 55, 0), (16, 47, 6, 37)],
        ("search", 0.3): [(19, 0, 19, 0), (0, 0, 0, 0)],
        ("search", 0.55): [(80, 22, 58, 0), (1, 0, 1, 0)],
        ("checkout", 0.55): [(90, 31, 59, 0), (4, 2, 4, 2)],
        **{(task, 0.0): [(0, 0, 0, 0)] * 2 for task in ("checkout", "refund", "search")},
    }
    rows = [
        (*config, event, 100, 100, 100, *counts)
        for config, both in cells.items()
        for event, counts in zip(("violated", "timeout"), both, strict=True)
    ]
    names = [
        "task_id",
        "tool_fail_rate",
        "event",
        "n_a",
        "n_b",
        "pairs",
        "events_a",
        "events_b",
        "n10",
        "n01",
    ]
    return rd.compare_counts(pl.DataFrame(rows, names, orient="row"), **settings)
