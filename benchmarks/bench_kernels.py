"""The kernels alone: everything a comparison computes from its counts, and Fisher's p against exact-tests."""

import numpy as np
from exact_tests import fisher_exact

from benchmarks.timing import best_of, fresh, print_table
from rundelta import stats

# name: (conditions, replicates in A, replicates in B, share errored, budget in ms)
SHAPES = {
    "small": (9, 194, 194, 0.03, 8),
    "medium": (1_000, 200, 200, 0.03, 60),
    "wide": (100_000, 50, 50, 0.03, 130),
    "deep": (20, 100_000, 100_000, 0.03, 200),
    "500 × 1": (500, 1, 1, 0.03, None),
    "5,000 × 5": (5_000, 5, 5, 0.03, None),
    "200 × 5,000": (200, 5_000, 5_000, 0.03, None),
    "medium, 30% errored": (1_000, 200, 200, 0.3, None),
    "200 × 20 against 2,000": (200, 20, 2_000, 0.03, None),
    "200 × 2,000 against 20": (200, 2_000, 20, 0.03, None),
    "1 × 10 million": (1, 10**7, 10**7, 0.03, None),
}


def cells(conditions, size_a, size_b, errored, paired):
    """Counts for three events in each condition. One condition in twenty gets much worse."""
    rng = np.random.default_rng(0)
    rate_a = rng.dirichlet([1.2, 0.8, 0.4, 7.0], conditions)
    rate_b = rate_a.copy()
    rate_b[::20, 0] += 0.7 * rate_b[::20, 3]
    rate_a, rate_b = rate_a[:, :3].ravel(), rate_b[:, :3].ravel()
    if paired:
        pairs = rng.binomial(min(size_a, size_b), (1 - errored) ** 2, conditions).repeat(3)
        events_a = rng.binomial(pairs, rate_a)
        kept = np.minimum(rate_a, rate_b) / 2 + rate_a * rate_b / 2
        n10 = rng.binomial(events_a, 1 - kept / rate_a)
        return events_a, pairs, n10, rng.binomial(pairs - events_a, (rate_b - kept) / (1 - rate_a))
    n_a, n_b = (rng.binomial(size, 1 - errored, conditions).repeat(3) for size in (size_a, size_b))
    return rng.binomial(n_a, rate_a), n_a, rng.binomial(n_b, rate_b), n_b


def level(p):
    return 1 - 0.05 * max((stats.adjust(p).benjamini_hochberg < 0.05).sum(), 1) / len(p)


def unpaired(events_a, n_a, events_b, n_b):
    stats.miettinen_nurminen(events_a, n_a, events_b, n_b, level(stats.fisher(events_a, n_a, events_b, n_b)))
    stats.fisher_mde(events_a, n_a, n_b, 0.05 / len(n_a))
    stats.fisher_p_min(n_a, n_b)
    stats.wilson(events_a, n_a)
    stats.wilson(events_b, n_b)


def paired(events_a, pairs, n10, n01):
    stats.tango(n10, n01, pairs, level(stats.mcnemar(n10, n01)))
    stats.mcnemar_mde(events_a, pairs, 0.05 / len(pairs))
    stats.mcnemar_p_min(pairs)
    stats.wilson(events_a, pairs)
    stats.wilson(events_a - n10 + n01, pairs)


def comparison_row(name):
    *shape, budget = SHAPES[name]
    runs = [fresh(work, *cells(*shape, work is paired), repeats=1) for work in (paired, unpaired)]
    return name, *(1000 * run.seconds for run in runs), budget or "", max(run.peak_mb for run in runs)


def fisher_row(size, errored):
    columns = cells(100_000, size, size, errored, paired=False)
    # The loop's cost is the same for every table, so a tenth of them times it.
    tables = [[[a, n_a - a], [b, n_b - b]] for a, n_a, b, n_b in np.transpose(columns)[:30_000].tolist()]
    loop = 10 * best_of(lambda: [fisher_exact(table) for table in tables], 2)
    ours = best_of(lambda: stats.fisher(*columns), 2)
    return size, f"{errored:.0%}", 1000 * ours, 1000 * loop, loop / ours, 2 if size <= 200 else ""


if __name__ == "__main__":
    print_table(
        ["cold process", "paired ms", "unpaired ms", "budget ms", "peak MB"], map(comparison_row, SHAPES)
    )
    print_table(
        ["300,000 tables, a side", "errored", "fisher ms", "exact-tests ms", "times faster", "target"],
        (fisher_row(size, errored) for size in (50, 200, 5_000) for errored in (0, 0.03)),
    )
