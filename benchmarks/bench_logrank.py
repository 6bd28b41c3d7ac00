"""Log-rank beside a loop over SciPy's, and the whole comparison beside our own Fisher comparison."""

import numpy as np
from scipy import stats

from benchmarks import workloads
from benchmarks.timing import best_of, fresh, print_table
from rundelta import Store
from rundelta.api.result import content_of
from rundelta.measures import time as logrank


def whole(root, method):
    comparison = Store(root).compare("before", "after", method=method)
    return comparison.cells, comparison.verdict


@np.errstate(invalid="ignore")  # a cell without events
def scipy_loop(samples, cells):
    def censored(sample, event):
        return stats.CensoredData.right_censored(
            sample["t"].to_numpy(), (sample["outcome"] != event).to_numpy()
        )

    return [stats.logrank(*(censored(run[key,], event) for run in samples)).pvalue for event, key in cells]


def p_values():
    store = Store(workloads.store("medium", paired=False))
    options = {"method": "logrank_bh", "events": workloads.FAILURES[:3]}
    comparison = store.compare(**options)
    cells, times = comparison.cells["event", "config_hash"].rows(), content_of(comparison).outcomes.times
    runs = (
        store.episodes(name).drop_nulls("outcome").select("config_hash", "t", "outcome")
        for name in comparison.names
    )
    samples = [run.collect().partition_by("config_hash", as_dict=True) for run in runs]
    found = []
    theirs = best_of(lambda: found.extend(scipy_loop(samples, cells)), 1)
    np.testing.assert_allclose(comparison.cells["p"], np.nan_to_num(found, nan=1), rtol=1e-8)
    for name, ours in {
        "from the life table": lambda: logrank.logrank.logrank(times.a, times.b).p,
        "from Parquet; SciPy's from memory": lambda: content_of(store.compare(**options)).family.p,
    }.items():
        yield name, (seconds := best_of(ours)), theirs, theirs / seconds, "≥ 100"


def comparisons():
    for name in ("medium", "wide", "continuous"):
        root = workloads.store(name, paired=False)
        timed, fisher = (fresh(whole, root, method) for method in ("logrank_bh", "fisher_bh"))
        yield name, timed.seconds, fisher.seconds, timed.seconds / fisher.seconds, "≤ 5", timed.peak_mb


if __name__ == "__main__":
    print_table(["3,000 p-values", "ours, s", "SciPy, s", "speed-up", "goal"], p_values())
    print_table(["comparison", "log-rank, s", "Fisher, s", "ratio", "goal", "peak MB"], comparisons())
