"""Small results and stores to draw."""

from itertools import product

import polars as pl

import rundelta as rd
from tests.stores import episodes, failing, write_run

HOSTILE = [
    "<script>window.hacked=1</script>",
    '"><img src=x onerror="window.hacked=1">',
    "</script></template></title><!--",
    "../x",
    "a/b",
    "Crash",
    "crash",
    "{{ 7*7 }} ]]> &amp; \x1b[31m\uffff",
]


def from_counts(axes, moved=(), n=200, **settings):
    """Every combination of the axes' values fails a fifth of the time; `moved` maps places to other shares."""
    rows = [
        dict(zip(axes, values, strict=True))
        | {
            "event": "fail",
            "n_a": n,
            "events_a": n // 5,
            "n_b": n,
            "events_b": int(n * dict(moved).get(place, 0.2)),
        }
        for place, values in enumerate(product(*axes.values()))
    ]
    return rd.compare_counts(pl.DataFrame(rows), events=["fail:failure"], **settings)


def slipping(**settings):
    """The friction that it takes to pass rises from 8 to 16, and the cost by half. Ranges sort wrongly as text."""

    def run(needed, cost):
        rows = [(n / 20, "pass" if n >= 20 * needed else "slip", cost * (10 + n % 5)) for n in range(480)]
        return pl.DataFrame(rows, ["friction", "outcome", "cost"], orient="row")

    return rd.compare(run(8, 100), run(16, 150), bins={"friction": 6}, axes=[], success="pass", **settings)


RANGES = ["under 4", "4 to 8", "8 to 12", "12 to 16", "16 to 20", "20 and up"]


def erring(judge=rd.compare, **settings):
    """Paired. In task b, 70 of 100 episodes error, 6 break and 3 are fixed. Task d is not run again."""

    def run(tasks, errored, failing):
        rows = [
            (task, seed, None if task == "b" and seed < errored else "fail" if seed in failing else "pass")
            for task, seed in product(tasks, range(100))
        ]
        return pl.DataFrame(rows, ["task", "seed", "outcome"], orient="row")

    return judge(
        run("abcd", 0, range(80, 83)), run("abc", 70, range(90, 96)), axes="task", success="pass", **settings
    )


def add_run(root, name, broken=0, **manifest):
    """Ten tasks at two loads, 40 trials each, of which 4 fail and 4 are slow; `broken` more fail in task-3."""
    rows = []
    for task, load in product(range(10), (2.0, 10.0)):
        outcomes = [*failing(4 + broken * (task == 3), 36), *["slow"] * 4]
        times = [1.0 + trial % 8 for trial in range(40)]
        rows += episodes({"task": f"task-{task}", "load": load}, outcomes, times=times)
    return write_run(root, name, rows, failures=("fail", "slow"), **manifest)


def plain_store(root):
    add_run(root, "before")
    add_run(root, "after", 28)
    return rd.Store(root)


def hostile_store(root):
    for place, name in enumerate(HOSTILE[:2]):
        rows = []
        for value in HOSTILE:
            rows += episodes({HOSTILE[0]: value, "before": 1.0}, HOSTILE * 3 + [HOSTILE[place]] * 40 + ["ok"])
        write_run(root, f"run <{place}> #?", rows, failures=HOSTILE, name=name)
    return rd.Store(root)
