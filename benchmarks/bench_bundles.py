"""Saving and loading bundles beside trade-study, and publishing a large frame."""

import os
import tempfile
import time
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import trade_study

from benchmarks.timing import best_of, print_table
from rundelta import bundles

NAMES = [f"score_{index}" for index in range(8)]


def study(package, rows):
    configs = [{"design": f"d{row // 50}", "size": row % 7, "rate": row / 1000} for row in range(rows)]
    metadata = [{"design_point": row // 50, "rep": row % 50} for row in range(rows)]
    scores = np.random.default_rng(0).random((rows, len(NAMES)))
    observables = [package.Observable(name, package.Direction.MINIMIZE) for name in NAMES]
    return package.ResultsTable(configs, scores, NAMES, metadata=metadata), observables


def best_save(package, rows, folder, repeats):
    """The least seconds outside fsync, and the least in all. trade-study never calls fsync."""
    results, observables = study(package, rows)
    fsync, waits, times = os.fsync, [], []

    def timed_fsync(descriptor):
        waits.append(best_of(lambda: fsync(descriptor), 1))

    with patch("os.fsync", timed_fsync):
        for index in range(repeats):
            waits.clear()
            start = time.perf_counter()
            package.save_result_bundle(results, folder / str(index), observables=observables)
            seconds = time.perf_counter() - start
            times.append((seconds - sum(waits), seconds))
    return tuple(map(min, zip(*times, strict=True)))


def versus(scratch, rows, repeats, target):
    ours, theirs = scratch / f"ours-{rows}", scratch / f"theirs-{rows}"

    def row(step, mine, other, goal):
        return f"{rows:,}", step, mine * 1000, other * 1000, other / mine, goal

    apart, whole = best_save(bundles, rows, ours, repeats)
    _, peer = best_save(trade_study, rows, theirs, repeats)
    yield row("save", whole, peer, target if rows > 1000 else "")
    yield row("save, fsync set apart", apart, peer, target)
    peer = best_of(lambda: trade_study.load_result_bundle(theirs / "0"), repeats)
    for step, folder in (("load, each its own files", ours), ("load, trade-study's files", theirs)):
        yield row(
            step, best_of(lambda at=folder: bundles.load_result_bundle(at / "0"), repeats), peer, target
        )


def cells(rows):
    """A frame shaped like a comparison's cells."""
    rng = np.random.default_rng(0)
    scores = {
        name: pl.Series(rng.random(rows)).set(pl.Series(rng.random(rows) < 0.1), None) for name in NAMES
    }
    counts = {f"count_{index}": rng.integers(50, size=rows) for index in range(6)}
    return pl.DataFrame({"size": np.arange(rows), **scores, **counts}).with_columns(
        task=pl.format("task-{}", pl.col("size") // 3),
        verdict=pl.when(pl.col("score_0") < 0.5).then(pl.lit("worse")),
        significant=pl.col("score_1") < 0.05,
    )


def frame_rows(scratch, rows):
    frame, root, files = cells(rows), scratch / "cells", (scratch / f"{index}.parquet" for index in count())
    options = {"observables": dict.fromkeys(NAMES, "minimize"), "config": ["task", "size"]}
    steps = {
        "publish_frame": lambda: bundles.publish_frame(frame, root, **options),
        "load_frame": lambda: bundles.load_frame(root),
        "write_parquet, for scale": lambda: frame.write_parquet(next(files)),
    }
    for step, function in steps.items():
        yield f"{rows:,} x {frame.width}", step, best_of(function, 3) * 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        header = ["rows x 8", "step", "rundelta ms", "trade-study ms", "speed ratio", "target"]
        print_table(header, [*versus(Path(name), 1000, 30, ">= 1"), *versus(Path(name), 100_000, 3, ">= 2")])
        print_table(["frame", "step", "ms"], frame_rows(Path(name), 300_000))
