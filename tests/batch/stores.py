"""Small stores with known rates, and ways to look at what a batch left in them."""

import json

import polars as pl

import rundelta as rd
from rundelta.store.engine import cursor

TASKS, LOADS, TRIALS = ("search", "refund"), (1, 2.5), 40


def episodes(crashes):
    """`crashes` of each 40 trials crash: one number, or one per task."""
    crashes = crashes if isinstance(crashes, dict) else dict.fromkeys(TASKS, crashes)
    rows = [
        (task, float(load), trial, "crash" if trial < count else "ok")
        for task, count in crashes.items()
        for load in LOADS
        for trial in range(TRIALS)
    ]
    return pl.DataFrame(rows, ["task", "load", "trial", "outcome"], orient="row")


def store_of(root, crashes, **columns):
    """A run `v0`, `v1` and so on for each entry of `crashes`."""
    store = rd.Store(root)
    for number, count in enumerate(crashes):
        store.add(
            episodes(count), f"v{number}", **{"axes": ["task", "load"], "failures": ["crash"]} | columns
        )
    return store


def add_stranger(store):
    """A run that has no condition in common with the others."""
    frame = pl.DataFrame({"robot": ["a", "b"], "outcome": ["crash", "ok"]})
    return store.add(frame, "stranger", axes=["robot"], failures=["crash"])


def folder_of(store, name):
    return store.root / store.runs().filter(name=name)["run_id"].item()


def artifact_folders(store):
    return sorted((store.root / ".poisson/artifacts").glob("*/*"))


def contents(store):
    """Every byte of every artifact, but for the time of saving."""
    found = {}
    for path in (path for folder in artifact_folders(store) for path in folder.rglob("*.*")):
        data = path.read_bytes()
        undated = json.loads(data) | {"created_at": None} if path.name == "artifact.json" else data
        found[str(path.relative_to(store.root))] = undated
    return found


def thread_counts():
    """Those of Polars and DuckDB in this process."""
    with cursor() as connection:
        return pl.thread_pool_size(), connection.sql("SELECT current_setting('threads')").fetchall()[0][0]
