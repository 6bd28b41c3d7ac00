"""The episodes that stopping early saves on real rates, and its error rates: the tables of docs/stopping.md.

It takes about ten minutes. For the last table, set STEP to a checkout of TRI-ML/sequentialized_barnard_tests.
"""

import os
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri

import rundelta as rd
from benchmarks.simulation import World
from benchmarks.timing import print_table
from rundelta import stats
from rundelta.stats import stratified
from rundelta.stats.looks import Budgeted, budget_inflation, information_share

DATA = Path(__file__).parents[2] / "shared" / "data"
FIXED = 20  # rounds, in which an unchanged system clears the margin 19 times in 20
ROUNDS = ceil(FIXED * budget_inflation())
OVERALL_SHARE = 0.025  # of q, which the overall test splits with the conditions
CHANGES = {"unchanged": 0, "loss of two margins": -2, "gain of one": 1, "loss of one": -1}
PAIRED_RUNS, STORED_RUNS, WHOLE_RUNS = 20_000, 4000, 400

# The trial at which STEP decides on each of its paper's data sets, as its own tests state: file, most trials, alpha.
STEP_TRIALS = {
    ("TRI_CLEAN_SPILL_v4", 50, 0.05): 8,
    ("TRI_CLEAN_SPILL_v4", 200, 0.05): 9,
    ("TRI_CLEAN_SPILL_v4", 500, 0.05): 13,
    ("TRI_FOLD_RED_TOWEL", 50, 0.05): 19,
    ("TRI_FOLD_RED_TOWEL", 200, 0.05): 21,
    ("TRI_FOLD_RED_TOWEL", 500, 0.05): 23,
    ("TRI_SIM_SPOON_ON_TOWEL", 500, 0.01): 36,
    ("TRI_SIM_EGGPLANT_IN_BASKET", 500, 0.01): 131,
    ("TRI_SIM_STACK_CUBE", 500, 0.01): 225,
}


@dataclass(frozen=True)
class Replay(World):
    real: tuple[float, ...] = ()

    @property
    def passing(self):
        return np.array(self.real)

    @property
    def margin(self):
        variance = 2 * (self.passing * (1 - self.passing)).mean() / (self.conditions * FIXED)
        return (ndtri(0.975) + ndtri(0.95)) * variance**0.5


def replays():
    sources = {
        "terminal_bench": (pl.read_csv, "droid_sonnet-4.csv", ["task"], "resolved"),
        "evalperf": (pl.read_parquet, "llama-3.1-8b.parquet", ["task"], "pass"),
        "pi0_clutter": (pl.read_csv, "baseline.csv", ["task", "distractor_kind", "n_distractors"], "success"),
    }
    for name, (read, file, axes, success) in sources.items():
        rates = read(DATA / name / file).group_by(axes).agg((pl.col("outcome") == success).mean()).sort(axes)
        yield name, Replay(len(rates), ROUNDS, real=tuple(rates["outcome"]))


class Paired:
    """`sweep --until-settled`. A pair shares its condition and nothing more, which is the least that seeds can give."""

    def __init__(self, before, after):
        self.broke, self.fixed = (
            (one & ~other).sum(1).cumsum(1) for one, other in ((before, after), (after, before))
        )
        self.conditions = before.shape[1]

    def share(self, rounds):
        return rounds / ROUNDS

    def test(self, runs, rounds, level):
        broke, fixed = self.broke[runs, rounds - 1], self.fixed[runs, rounds - 1]
        return stats.mcnemar(broke, fixed), *stats.tango(broke, fixed, rounds * self.conditions, level)


class Stored:
    """The Inspect stopper, against a baseline of the budget's size. The fixed design has that baseline too."""

    def __init__(self, before, after):
        self.before, self.after = before.sum(2), after.cumsum(2, dtype=np.int8)

    def share(self, rounds):
        return information_share(ROUNDS, rounds, ROUNDS, ROUNDS)

    def test(self, runs, rounds, level):
        before, after = self.before[runs], self.after[runs, :, rounds - 1].astype(np.int64)
        columns = np.broadcast_arrays(before, ROUNDS, after, rounds, np.arange(len(runs))[:, None])
        strata = [column.ravel() for column in columns]
        return stratified.stratified_fisher(*strata), *stratified.stratified_score_interval(*strata, level)


def until_settled(design, margin, runs):
    """Per run: its rounds, whether it passed, whether it failed, and its last interval."""
    going, (used, lo, hi), (passed, failed) = np.arange(runs), np.zeros((3, runs)), np.zeros((2, runs), bool)
    for rounds in range(1, ROUNDS + 1):
        look = Budgeted(design.share(rounds), ROUNDS)
        p, lo[going], hi[going] = design.test(going, rounds, float(look.level(0.95)))
        failed[going] = (look.p(p) < OVERALL_SHARE) & (lo + hi < 0)[going]
        passed[going], used[going] = ~failed[going] & (lo[going] >= -margin), rounds
        if not len(going := going[~(passed | failed)[going]]):
            break
    return used, passed, failed, lo, hi


def fixed_rounds(design, margin, power, runs):
    """Of the fixed design that passes an unchanged system as often, by a line through its power on the normal scale."""
    sizes, scores = np.array([FIXED - 6, FIXED - 3, FIXED, FIXED + 3]), []
    for rounds in sizes:
        p, lo, hi = design.test(np.arange(runs), rounds, 0.95)
        scores.append(ndtri(((lo >= -margin) & ~((p < OVERALL_SHARE) & (lo + hi < 0))).mean()))
    every = np.arange(1, ROUNDS + 1)
    line = np.polyfit(design.share(sizes) ** 0.5, scores, 1)
    return np.interp(ndtri(power), np.polyval(line, design.share(every) ** 0.5), every)


def savings(name, world, kind, runs):
    rng, found, shape = np.random.default_rng(0), {}, (runs, world.conditions, ROUNDS)
    for case, margins in CHANGES.items():
        rates = world.passing, world.moved(margins * world.margin)
        design = kind(*(rng.random(shape, np.float32) < rate[:, None] for rate in rates))
        used, passed, failed, lo, hi = until_settled(design, world.margin, runs)
        covers = (lo <= margins * world.margin) & (margins * world.margin <= hi)
        found[case] = used.mean(), passed.mean(), failed.mean(), covers.mean()
        if not margins:
            fixed = fixed_rounds(design, world.margin, passed.mean(), runs)
    times = [f"{fixed / found[case][0]:.2f}×" for case in list(CHANGES)[:3]]
    shares = *found["unchanged"][1:3], found["loss of one"][1], min(one[3] for one in found.values())
    return name, f"{100 * world.margin:.1f}", f"{fixed:.1f}", *times, *(f"{share:.1%}" for share in shares)


def whole_checks(name, world, runs):
    """The real verdict, with all its levels, after every round of two growing files."""
    rng, options = (
        np.random.default_rng(0),
        {"budget": ROUNDS * world.conditions, "margin": {"*": world.margin}},
    )
    sizes = [world.sized(rounds) for rounds in range(1, ROUNDS + 1)]

    def checks(change):
        outcomes = world.outcomes(rng, world.moved(change))
        return (one.check(outcomes[..., : one.replicates], **options) for one in sizes)

    alarms = sum(any(check.levels.all_signs.any() for check in checks(0)) for _ in range(runs))
    passes = covers = 0
    for _ in range(runs):
        for check in checks(-world.margin):
            if check.verdict != "inconclusive":
                break
        lo, hi = check.levels.overall.interval
        passes, covers = passes + (check.verdict == "passed"), covers + (lo <= -world.margin <= hi).item()
    return name, *(f"{count / runs:.1%}" for count in (alarms, passes, covers))


def beside_step(folder):
    """STEP's alpha is for one side, so q is twice that."""
    for (name, most, alpha), theirs in STEP_TRIALS.items():
        wins = np.load(folder / "tests" / "eval_data" / f"{name}.npy")[:most].astype(int).cumsum(axis=0)
        ours = "undecided"
        for trials, (before, after) in enumerate(wins.tolist(), 1):
            row = {
                "event": "pass",
                "n_a": trials,
                "events_a": before,
                "n_b": trials,
                "events_b": after,
            }
            if rd.compare_counts(pl.DataFrame([row]), budget=most, q=2 * alpha).cells["p"][0] < 2 * alpha:
                ours = trials
                break
        yield name.removeprefix("TRI_").lower(), most, alpha, theirs, ours


def main():
    worlds = list(replays())
    header = ["rates", "margin, points", "fixed rounds", *list(CHANGES)[:3]]
    header += ["unchanged passes", "unchanged fails", "loss of one passes", "least coverage"]
    for title, kind, runs in (
        ("Paired sweeps", Paired, PAIRED_RUNS),
        ("A stored baseline", Stored, STORED_RUNS),
    ):
        print(
            f"{title}: how many times fewer episodes, by the overall test, with a budget of {ROUNDS} rounds\n"
        )
        print_table(header, (savings(name, world, kind, runs) for name, world in worlds))
    print("Whole checks with --budget, after every round\n")
    header = ["rates", "false alarms", "loss of one margin passes", "covered at the stop"]
    print_table(header, (whole_checks(name, world, WHOLE_RUNS) for name, world in worlds))
    if folder := os.environ.get("STEP"):
        print("Trials a side on a single table\n")
        print_table(["data", "most trials", "alpha", "STEP", "rundelta"], beside_step(Path(folder)))


if __name__ == "__main__":
    main()
