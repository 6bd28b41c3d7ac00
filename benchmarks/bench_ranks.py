"""How long a ranking takes, and how often all true ranks lie in their ranges.

python -m benchmarks.bench_ranks [speed] [coverage] [TRIALS]
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl

import rundelta as rd
from benchmarks import baseline, workloads
from benchmarks.timing import best_of, fresh, print_table
from rundelta.store.catalog import Catalog
from rundelta.summaries.summary import Summary

EVALSTATS = 125  # seconds for 20 runs of 10,000 cases, as measured once


def cases(runs, size=10_000):
    rng, (run, case) = np.random.default_rng(0), np.indices((runs, size)).reshape(2, -1)
    skill, ease = np.linspace(-1, 1, runs), rng.normal(0, 1.5, size)
    passed = rng.logistic(size=len(run)) < skill[run] + ease[case]
    return pl.DataFrame(
        {"model": run, "case": case, "outcome": passed, "cost": rng.lognormal(skill[run] / 10)}
    )


def ranked(table, **options):
    return rd.rank(table, run_column="model", axes="case", success=True, **options)


def many_medium(paired, runs=100):
    """A summarised store of medium runs, written on first use."""
    root = Path(__file__).parent / ".stores" / f"medium-{runs}{'' if paired else '-unpaired'}"
    if not root.exists():
        stage = root.with_suffix(".tmp")
        shutil.rmtree(stage, ignore_errors=True)
        medium = pl.read_parquet(min(workloads.store("medium").glob("*/episodes")) / "*.parquet")
        rng, outcome = np.random.default_rng(0), pl.col("outcome")
        for at in range(runs):
            # A fifth of the episodes end anew, and each run times out a little more than the last.
            draw, run_id = pl.Series(rng.random(medium.height)), f"20261201T000000Z-{at:04x}"
            anew = (
                pl.when(draw < at / 2000).then(pl.lit("timeout")).when(draw > 0.8).then(outcome.shuffle(at))
            )
            ended = pl.when(outcome.is_not_null()).then(anew.fill_null(outcome))
            (folder := stage / run_id / "episodes").mkdir(parents=True)
            medium.with_columns(run_id=pl.lit(run_id), outcome=ended).write_parquet(
                folder / "part-00000.parquet"
            )
            manifest = workloads.manifest(run_id, f"run-{at}", f"{0 if paired else at:016x}", 1)
            (folder.parent / "manifest.json").write_text(json.dumps(manifest))
        for run in Catalog.read(stage).runs:
            Summary(run).store()
        stage.rename(root)
    return root


def rank_store(root):
    return rd.Store(root).rank().table


def speed():
    twenty, many = cases(20), cases(200)
    seconds = best_of(lambda: ranked(twenty).table, 2)
    yield "20 runs of 10,000 cases", seconds, EVALSTATS / seconds, "50× evalstats"
    yield "the same with a mean", best_of(lambda: ranked(twenty, measures="cost:lower").table, 1), "", ""
    yield "200 runs of 10,000 cases, as a page", best_of(lambda: ranked(many).to_html(), 1), "", ""
    for paired in True, False:
        seconds = fresh(rank_store, many_medium(paired), repeats=1).seconds
        loop = 99 * fresh(baseline.compare, workloads.store("medium", paired), repeats=1).seconds
        design = "paired" if paired else "unpaired"
        yield f"100 summarised medium runs, {design}", seconds, loop / seconds, "10× the baseline on 99 pairs"


def covered(rng, rates, tasks, trials, seeds, deviation):
    """Runs of one rate are tied, and the range of each must hold every rank of the tie."""
    model, seed, task, _ = np.indices((len(rates), seeds, tasks, trials)).reshape(4, -1)
    luck, ease = rng.normal(0, deviation, (len(rates), seeds)), np.linspace(-0.25, 0.25, tasks)
    passed = rng.random(len(model)) < rates[model] + luck[model, seed] + ease[task]
    table = pl.DataFrame({"model": model, "train_seed": seed, "case": task, "outcome": passed})
    found = ranked(table).table.sort(pl.col("run").cast(pl.Int64))
    best, worst = 1 + (rates > rates[:, None]).sum(axis=1), (rates >= rates[:, None]).sum(axis=1)
    holds = (found["rank_lo"].to_numpy() <= best) & (worst <= found["rank_hi"].to_numpy())
    return holds.all(), ((found["ci_lo"].to_numpy() <= rates) & (rates <= found["ci_hi"].to_numpy())).mean()


def coverage(trials):
    truths = {"6 alike": np.full(6, 0.5), "3 ties of 2": np.repeat([0.4, 0.5, 0.6], 2)}
    designs = {
        "500 × 1": (500, 1, 1, 0),
        "80 × 5": (80, 5, 1, 0),
        "80 × 5, 3 seeds 5 points apart": (80, 5, 3, 0.05),
    }
    for truth, rates in truths.items():
        for name, design in designs.items():
            rng = np.random.default_rng(design[:3])
            shares = np.mean([covered(rng, rates, *design) for _ in range(trials)], axis=0)
            yield truth, name, *(f"{share:.1%}" for share in shares)


if __name__ == "__main__":
    parts = [word for word in sys.argv[1:] if not word.isdecimal()] or ["speed", "coverage"]
    if "speed" in parts:
        print_table(["work", "seconds", "speed-up", "goal"], speed())
    if "coverage" in parts:
        trials = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 400)
        print_table(["true rates", "design", "all ranks in range", "values in interval"], coverage(trials))
