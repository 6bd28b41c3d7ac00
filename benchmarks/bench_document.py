"""The layered report, fragility and the whole JSON document.

python -m benchmarks.bench_document [WORKLOAD...]
"""

import sys
import time

import numpy as np

from benchmarks import workloads
from benchmarks.timing import fresh, print_table
from rundelta import Store
from rundelta.api.result import content_of
from rundelta.artifacts.document import to_json

DRAWS = 4000
SHUFFLED = 100  # conditions; each costs the same, so the time for all is scaled from these


def compared(root):
    comparison = Store(root).compare("before", "after")
    return comparison, comparison.cells, comparison.verdict


def stages(root):
    """The seconds that each step adds, in the order of a save."""
    clock = [time.perf_counter()]
    comparison, *_ = compared(root)
    for step in (
        lambda: None,
        lambda: comparison.fragility,
        lambda: comparison.tree,
        lambda: to_json(content_of(comparison)),
    ):
        step()
        clock.append(time.perf_counter())
    return np.diff(clock).tolist()


def shuffle_episodes(comparison):
    """Seconds for the root's sums alone, from episodes in memory, with all of a condition's draws at once.

    Unpaired episodes are shuffled. Pairs are swapped by one product with a matrix of signs, which is far quicker.
    """
    rng, events = np.random.default_rng(0), np.arange(len(content_of(comparison).outcomes.events))
    events_a, n_a, events_b, n_b = content_of(comparison).outcomes.shares
    sums, start = np.zeros((2, len(events), DRAWS)), time.perf_counter()
    for condition in range(size := min(SHUFFLED, len(n_a))):
        a, b = (
            np.repeat([*events, -1], [*ended[:, condition], n[condition] - ended[:, condition].sum()]).astype(
                np.int8
            )
            for ended, n in ((events_a, n_a), (events_b, n_b))
        )
        if content_of(comparison).outcomes.method == "mcnemar_bh":
            gains = (b == events[:, None]).astype(np.float32) - (a == events[:, None])
            delta = gains @ (2 * rng.integers(0, 2, (len(a), DRAWS), np.int8) - 1).astype(np.float32) / len(a)
        else:
            dealt = rng.permuted(np.tile(np.concatenate([a, b]), (DRAWS, 1)), axis=1)
            pooled = (events_a + events_b)[:, condition, None]
            in_b = np.array([np.count_nonzero(dealt[:, : len(b)] == event, axis=1) for event in events])
            delta = in_b / len(b) - (pooled - in_b) / len(a)
        sums += delta, delta**2
    return (time.perf_counter() - start) * len(n_a) / size


def measure(name, paired):
    root = workloads.store(name, paired)
    whole = fresh(stages, root, repeats=3 if name == "medium" else 1, keep=list)
    comparing, fragility, tree, writing = whole.value
    shuffling = shuffle_episodes(compared(root)[0]) / tree if name == "medium" else ""
    design = f"{name}, {'paired' if paired else 'unpaired'}"
    return (
        design,
        comparing,
        fragility / comparing,
        tree,
        shuffling,
        writing,
        fragility + tree + writing,
        whole.peak_mb,
    )


if __name__ == "__main__":
    header = [
        "workload",
        "comparison, s",
        "fragility ÷ comparison (wide ≤ 2)",
        "layered, s",
        "× shuffling (≥ 20)",
    ]
    print_table(
        [*header, "writing, s", "document, s (medium ≤ 1)", "peak MB (wide ≤ 2,000)"],
        (measure(name, paired) for name in sys.argv[1:] or ("medium", "wide") for paired in (True, False)),
    )
