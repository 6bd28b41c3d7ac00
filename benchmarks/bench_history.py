"""What a history promises, by simulation, and its speed beside the baseline in a loop.

The simulations give the search its counts directly, and confirm turns by the same stratified exact test that a
comparison uses. The baseline is timed on 12 pairs of runs, as in `bench_batch`.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import rundelta.batch.history  # noqa: F401 (imports are off the clock)
from benchmarks import baseline, bench_batch
from benchmarks.timing import fresh, print_table
from rundelta import Store
from rundelta.decide.turns import Timeline, Totals, with_conditions
from rundelta.stats.groups import Groups
from rundelta.stats.stratified import stratified_fisher

TASKS, TRIALS, RUNS, STEP, WEEK = 80, 5, 60, 0.15, 7


def passes(rng, levels, noise):
    """A run for each overall level. Tasks differ, and all move by the run's own luck."""
    luck = rng.normal(0, noise, len(levels))
    return rng.binomial(TRIALS, np.clip(rng.uniform(-0.2, 0.2, TASKS) + (levels + luck)[:, None], 0, 1))


def turns(passed):
    n = np.full(passed.shape, TRIALS)
    groups, shares = with_conditions(TASKS, Groups.joined([]), np.zeros(0))

    def exact(stretches, group):
        tasks = groups.member[groups.group == group]
        before, after = slice(*stretches[:2]), slice(*stretches[1:])
        table = (term[side][:, tasks].sum(axis=0) for side in (before, after) for term in (passed, n))
        return stratified_fisher(*table, np.zeros(len(tasks), int))[0]

    totals = Totals(n * 1.0, passed * 1.0, passed * (1 - passed / n), 1, 1)
    return list(Timeline(totals, groups, shares).turns(0.05, exact))


def false_alarms(noise, histories, runs=RUNS):
    """The share of unchanged histories with any turn."""
    rng = np.random.default_rng([runs, int(noise * 100)])
    return np.mean([bool(turns(passes(rng, np.full(runs, 0.6), noise))) for _ in range(histories)])


def steps_found(noise, histories):
    """With a step every week: how often the hardest and the average one are found at their run, and stray turns."""
    rng, steps = np.random.default_rng([1, int(noise * 100)]), np.arange(WEEK, RUNS, WEEK)
    levels = 0.7 - STEP * np.array([0, 1, 2, 1, 0, 1, 0, 1, 2])[np.arange(RUNS) // WEEK]
    found = [turns(passes(rng, levels, noise)) for _ in range(histories)]
    right = np.mean([np.isin(steps, own) for own in found], axis=0)
    return right.min(), right.mean(), np.mean([len(own) > len(steps) for own in found])


def ours(root, *baseline):
    return Store(root).history(*baseline).height


def speed(paired):
    design = "paired" if paired else "unpaired"
    source = bench_batch.cached(f"nightly-{design}", lambda root: bench_batch.write_nightly(root, paired))
    before, *runs = sorted(source.glob("2*"))
    with TemporaryDirectory() as scratch:
        pairs = [
            bench_batch.view_of([before, run], Path(scratch, run.name)) for run in runs[: bench_batch.SAMPLE]
        ]
        loop = fresh(bench_batch.loop, baseline.compare, pairs, repeats=1, keep=float).value
        root = bench_batch.view_of([before, *runs], Path(scratch, "all"))
        cold = fresh(ours, root, repeats=1).seconds
        yield design, "cold", cold, loop, loop / cold, ""
        (root := Path(scratch, "own")).mkdir()  # compacting must not touch the cached runs
        for run in before, *runs:
            shutil.copytree(run, root / run.name)
        Store(root).compact()
        for name, seconds in (
            ("summarised", fresh(ours, root)),
            ("summarised, --baseline", fresh(ours, root, "before")),
        ):
            yield design, name, seconds.seconds, loop, loop / seconds.seconds, "≥ 10"


def main(histories=1000):
    noises, lengths = (0, 0.02, 0.05, 0.1), (5, 6, 12, 25, RUNS)
    print_table(
        ["run-to-run deviation, points", *(f"any turn in {runs} unchanged runs" for runs in lengths)],
        (
            [f"{noise * 100:g}", *(f"{false_alarms(noise, histories, runs):.1%}" for runs in lengths)]
            for noise in noises
        ),
    )
    print_table(
        ["run-to-run deviation, points", "hardest step at its run", "average step", "more turns than steps"],
        (
            [f"{noise * 100:g}", *(f"{share:.1%}" for share in steps_found(noise, histories // 2))]
            for noise in noises[:3]
        ),
    )
    header = ["101 medium runs", "store", "history, s", "baseline in a loop, s", "× the baseline", "goal"]
    print_table(header, (row for paired in (True, False) for row in speed(paired)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
