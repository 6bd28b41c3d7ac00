"""The table "Losses that a check could overlook" of docs/promises.md: python -m tests.decide.hidden_rates [CAUSE]"""

import sys

import numpy as np
import polars as pl

import rundelta as rd
from benchmarks.bench_groups import runs, task_rates
from rundelta.api.result import analysis_of
from tests.decide.test_hidden import drawn, nightly, nights, scored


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

if __name__ == "__main__":
    for cause in sys.argv[1:] or EXPERIMENTS:
        for trials, check, *arguments in EXPERIMENTS[cause]:
            rng = np.random.default_rng(7)
            results = [check(rng, *arguments) for _ in range(trials)]
            held = [{doubt.cause.name for doubt in analysis_of(one).doubts} == {cause} for one in results]
            passes = np.mean([one.passed for one in results])
            print(check.__name__, arguments, f"{passes:.1%} pass, {np.mean(held):.1%} are held up")
