"""The kernels: all that a comparison computes from counts, Fisher's p against exact-tests, and the front ends."""

import numpy as np
from exact_tests import fisher_exact

from benchmarks.timing import best_of, fresh, print_table
from rundelta import stats
from rundelta.store.functions import FUNCTIONS, register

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
SQL_ARGUMENTS = {
    "fisher_p": ["a", "n_a", "b", "n_b"],
    "wilson": ["a", "n_a"],
    "fisher_mde": ["a", "n_a", "n_b"],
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


def fisher_row(size, errored, changed):
    events_a, n_a, events_b, n_b = cells(100_000, size, size, errored, paired=False)
    if changed:
        events_b = np.roll(events_b / n_b, 1) * n_b // 1  # another cell's rate
    columns = events_a, n_a, events_b.astype(np.int64), n_b
    # The loop's cost is the same for every table, so a tenth of them times it.
    tables = [[[a, n_a - a], [b, n_b - b]] for a, n_a, b, n_b in np.transpose(columns)[:30_000].tolist()]
    loop = 10 * best_of(lambda: [fisher_exact(table) for table in tables], 2)
    ours = best_of(lambda: stats.fisher(*columns), 2)
    return size, f"{errored:.0%}", "all" if changed else "few", 1000 * ours, 1000 * loop, loop / ours, 2


def front_end_row(function, columns, rows):
    """Each SQL query is on a new connection, which remembers no earlier one."""
    # Imported here to keep them out of the cold processes' peak memory.
    import duckdb
    import polars as pl

    from rundelta import expr

    name = FUNCTIONS[function].kernel
    frame = pl.DataFrame(cells(rows // 3 + 1, 50, 50, 0.03, paired=False), ["a", "n_a", "b", "n_b"]).head(
        rows
    )
    arrays, expression = [frame[column].to_numpy() for column in columns], getattr(expr, name)(*columns)
    ways = (
        lambda: getattr(stats, name)(*arrays),
        lambda: frame.select(expression),
        lambda: frame.lazy().select(expression).collect(),
    )
    times = [best_of(way, 2) for way in ways]
    with duckdb.connect() as connection:
        register(connection)
        connection.from_arrow(frame.to_arrow()).create("cells")
        query = connection.sql(f"SELECT {function}({', '.join(columns)}) FROM cells")
        return function, f"{rows:,}", *(1000 * seconds for seconds in (*times, best_of(query.pl, 1)))


if __name__ == "__main__":
    print_table(
        ["cold process", "paired ms", "unpaired ms", "budget ms", "peak MB"], map(comparison_row, SHAPES)
    )
    print_table(
        [
            "300,000 tables, a side",
            "errored",
            "changed",
            "fisher ms",
            "exact-tests ms",
            "times faster",
            "target",
        ],
        (
            fisher_row(size, *kind)
            for size in (50, 200, 5_000)
            for kind in [(0, False), (0.03, False), (0.03, True)]
        ),
    )
    print_table(
        ["function", "rows", "NumPy ms", "Polars ms", "lazy Polars ms", "SQL ms"],
        (front_end_row(*call, rows) for call in SQL_ARGUMENTS.items() for rows in (10, 10**6)),
    )
