"""Measures: the promises, by simulation through the real verdict, and the cost of two means.

python -m benchmarks.bench_measures [alarms] [coverage] [limits] [speed]
"""

import json
import multiprocessing
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri, stdtr

import rundelta as rd
import rundelta.api.store
import rundelta.measures.mean
from benchmarks import workloads
from benchmarks.timing import fresh, print_table
from rundelta.api.result import content_of
from rundelta.decide.cells import Cells
from rundelta.decide.levels import Levels, Pooled
from rundelta.decide.slices import slices_of
from rundelta.stats.groups import Groups

DATA = Path(__file__).parents[2] / "shared" / "data"
REAL = {
    "costs": ("swe_bench_verified/gpt-5.csv", "cost_usd"),
    "durations": ("terminal_bench/droid_gpt-5.csv", "agent_s"),
    "collisions": ("pi0_clutter/baseline.csv", "collisions"),
}
TWO_MEANS = ["cost:lower", "tokens:lower"]
Q, GROWTH = 0.05, 1.25  # the error rate, and how much larger the after run is where coverage is tested


class Case(NamedTuple):
    source: str
    statistic: str
    conditions: int
    n_a: int
    n_b: int | None = None  # pairs

    @property
    def labels(self):
        arms = f"{self.n_a} v {self.n_b}" if self.n_b else f"{self.n_a} pairs"
        return self.source, self.statistic, f"{self.conditions:,} × {arms}"

    @property
    def sizes(self):
        return self.n_a, self.n_b or self.n_a

    @property
    def scales(self):
        """Conditions differ in size."""
        return 1.0 + np.arange(self.conditions)[:, None] % 3

    def draw(self, rng, trials):
        """Both runs with nothing changed, as (trials, conditions, episodes). Half of the pairs nearly agree."""
        a, b = (rng.choice(population(self.source), (trials, self.conditions, n)) for n in self.sizes)
        if not self.n_b:
            pool = np.sort(population(self.source))
            near = np.searchsorted(pool, a) + (rng.random(a.shape) * _ties(pool, a)).astype(int)
            near = (near + rng.integers(-(reach := len(pool) // 50), reach + 1, a.shape)) % (2 * len(pool))
            b = np.where(rng.random(a.shape) < 0.5, pool[np.minimum(near, 2 * len(pool) - 1 - near)], b)
        return a * self.scales, b * self.scales

    def truth(self):
        values = population(self.source) * self.scales[:3]
        weights = np.broadcast_to(np.bincount(np.arange(self.conditions) % 3)[:, None], values.shape)
        if self.statistic == "mean":
            return np.average(values, weights=weights)
        share = int(self.statistic[1:]) / 100
        return np.quantile(values.ravel(), share, weights=weights.ravel(), method="inverted_cdf")

    def compare(self, a, b, measures=("x0",)):
        """Of tables with the shape (measures, families, conditions, episodes)."""
        measures = [f"{name}:lower:{self.statistic}" for name in measures]
        design = {"axes": ["family", "case"], "pair_by": False if self.n_b else "seed"}
        return rd.compare(_table(a), _table(b), measures=measures, **design)


@cache
def population(source):
    if source == "lognormal":
        return np.exp(1.5 * ndtri((np.arange(100_000) + 0.5) / 100_000))
    file, column = REAL[source]
    return pl.read_csv(DATA / file)[column].drop_nulls().cast(pl.Float64).to_numpy()


def _ties(pool, values):
    return np.searchsorted(pool, values, "right") - np.searchsorted(pool, values)


def _table(values):
    _, family, case, seed = np.indices((1, *values.shape[1:])).reshape(4, -1)
    columns = {f"x{number}": one.ravel() for number, one in enumerate(values)}
    table = pl.DataFrame({"family": family, "case": case, "seed": seed, **columns})
    return table.with_columns(
        pl.format("n{}", pl.col(axis) + 10**6).alias(axis) for axis in ("family", "case")
    )


def _welch_with_holm(a, b):
    """Holm's procedure flags something when the least p passes Bonferroni's level."""
    (of_a, n_a), (of_b, n_b) = ((x.var(axis=2, ddof=1) / x.shape[2], x.shape[2]) for x in (a, b))
    with np.errstate(divide="ignore", invalid="ignore"):
        df = (of_a + of_b) ** 2 / (of_a**2 / (n_a - 1) + of_b**2 / (n_b - 1))
        p = 2 * stdtr(df, -np.abs(b.mean(axis=2) - a.mean(axis=2)) / np.sqrt(of_a + of_b))
    return np.mean((p < Q / a.shape[1]).any(axis=1))


def alarms(case, trials=200):
    """The trials are columns of one table, which is read once. Each then gets a verdict of its own."""
    trials //= 1 if case.conditions * sum(case.sizes) < 20_000 else 4
    a, b = case.draw(np.random.default_rng(1), trials)
    tables = (x.reshape(trials, -1, 10, x.shape[2]) for x in (a, b))
    whole = content_of(case.compare(*tables, [f"x{trial}" for trial in range(trials)]))
    slices, settings = slices_of(whole.compared_conditions, whole.axes, {}, {}), whole.settings
    alone = (Cells([measure], Q, settings.power, whole.threshold) for measure in whole.measures)
    ours = np.mean([Levels(cells, slices, whole.counts, settings.scope).all_signs.any() for cells in alone])
    welch = f"{_welch_with_holm(a, b):.1%}" if case.statistic == "mean" and (case.n_b or 0) > 1 else ""
    return *case.labels, trials, f"{ours:.1%}", welch


def coverage(case, trials=2_000):
    """Each trial is a family of conditions, whose slice has the interval of a whole comparison."""
    trials = min(trials, 400_000 // (case.conditions * sum(case.sizes)))
    a, b = case.draw(np.random.default_rng(2), trials)
    result = case.compare(a[None], b[None] * GROWTH)
    rows = result.slices.filter(axis="family") if case.conditions > 1 else _alone(result, trials)
    ends = {("ci_lo", "ci_hi"): case.truth() * (GROWTH - 1), ("relative_lo", "relative_hi"): GROWTH - 1}
    missed = [((rows[lo] > true + 1e-9) | (rows[hi] < true - 1e-9)).sum() for (lo, hi), true in ends.items()]
    return *case.labels, rows.height, *(f"{1 - count / rows.height:.1%}" for count in missed)


def _alone(result, trials):
    """The same columns where a family is one condition, and so no slice."""
    pooled = Pooled(content_of(result).family, Groups.each(trials))
    ends = np.vstack([*pooled.interval, *pooled.relative[1:]])
    return pl.DataFrame(ends, ["ci_lo", "ci_hi", "relative_lo", "relative_hi"], orient="col").fill_nan(None)


def limits(case):
    """Each condition is shifted by its limit, in fresh draws of both runs."""

    def cells(shift):
        a, b = case.draw(rng, 1)
        return case.compare(a[None], b[None] + shift[:, None]).cells.sort("case")

    rng, found = np.random.default_rng(3), []
    first = cells(np.zeros(case.conditions))
    for limit in first["mde_rise"], -first["mde_fall"]:
        again = cells(limit.fill_null(0).to_numpy()).filter(limit.is_not_null())
        found.append(f"{(again['p'] < again['mde_level']).mean():.1%}" if again.height else "no limit")
    return *case.labels, *found


def _cases(means, quantiles):
    sources = ["lognormal", *REAL] if DATA.is_dir() else ["lognormal"]
    yield from (Case(source, "mean", *shape) for source in sources for shape in means)
    yield from (Case(source, *rest) for source in sources for rest in quantiles)


SIMULATIONS = {
    alarms: (
        ["trials", f"false alarms (at most {Q:.0%})", "Welch with Holm"],
        [(500, 1, 1), (100, 5, 5), (100, 100, 10), (1000, 100, 10), (100, 20)],
        [("p95", 20, 100, 10), ("p50", 100, 10)],
    ),
    coverage: (
        ["trials", "change covered (at least 93%)", "relative change covered"],
        [(1, 10, 10), (1, 100, 10), (50, 1, 1), (20, 5, 5), (200, 2, 2), (1, 20), (20, 10)],
        [("p50", 1, 30, 30), ("p95", 20, 100, 10), ("p50", 200, 1, 1), ("p95", 5, 200)],
    ),
    limits: (
        ["rise found (at least 80%)", "fall found"],
        [(500, 10, 10), (500, 50, 50), (500, 100, 10), (500, 20), (500, 100)],
        [("p50", 500, 50, 50), ("p50", 500, 100, 10), ("p95", 200, 400, 400), ("p50", 500, 100)],
    ),
}


def with_numbers(name, paired, layout):
    """A workload with a cost and a token count, in `meta` alone, in `columns` too, or `summarised` as well."""
    plain = workloads.store(name, paired)
    root = plain.with_name(f"{plain.name}-{layout}")
    if root.exists():
        return root
    stage, rng = root.with_suffix(".tmp"), np.random.default_rng(0)
    shutil.rmtree(stage, ignore_errors=True)
    shutil.copytree(plain, stage)
    for path in sorted(stage.glob("*/episodes/*.parquet")):
        part = pl.read_parquet(path)
        numbers = pl.DataFrame(
            {"cost": rng.lognormal(-1, 1, part.height).round(6), "tokens": rng.geometric(1e-3, part.height)}
        )
        part = part.with_columns(meta=numbers.to_struct().struct.json_encode())
        if layout == "columns":
            part = part.hstack(numbers.select(pl.all().name.prefix("meta_")))
        part.write_parquet(path, use_pyarrow=True, compression="snappy")
    for path in stage.glob("*/manifest.json") if layout == "columns" else []:
        kept = {"cost": {"type": "DOUBLE", "column": "meta_cost"}}
        kept["tokens"] = {"type": "BIGINT", "column": "meta_tokens"}
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"environment": {"rundelta": {"kept": kept}}})
        )
    if layout == "summarised":
        rd.Store(stage).compact()
    return stage.rename(root)


def _compare(root, measures):
    result = rd.Store(root).compare("before", "after", measures=measures)
    return result.cells.height, result.verdict


def speed():
    def row(name, paired, layout):
        root = with_numbers(name, paired, layout)
        alone, both = (fresh(_compare, root, measures) for measures in ([], TWO_MEANS))
        design = f"{name}, {'paired' if paired else 'unpaired'}"
        return design, layout, alone.seconds, both.seconds, both.seconds / alone.seconds, both.peak_mb

    print_table(
        ["workload", "numbers in", "outcomes, s", "with two means, s", "times (at most 2)", "peak MB"],
        (
            row(*case)
            for case in product(["medium", "wide"], [True, False], ["columns", "meta", "summarised"])
        ),
    )


if __name__ == "__main__":
    parts = sys.argv[1:] or ["alarms", "coverage", "limits", "speed"]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for simulate, (header, *shapes) in SIMULATIONS.items():
            if simulate.__name__ in parts:
                print_table(
                    ["values", "statistic", "conditions", *header], pool.map(simulate, _cases(*shapes))
                )
    if "speed" in parts:
        speed()
