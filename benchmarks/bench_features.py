"""Each feature through Python, the command line and SQL, at a usual size and at a tenth of it and ten times it.

Python and the command line start from CSV files, and SQL from a store. All infer what they are not told.

python -m benchmarks.bench_features [SCALE...]
"""

import logging
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import rundelta as rd
from benchmarks.timing import best_of, print_table
from rundelta.base.settings import as_words

RUNS = 5


def exam(run, size):
    """One trial of each question, in 57 subjects, of which one breaks in the second run."""
    cases, rng = np.random.default_rng(0), np.random.default_rng([1, run])
    subject, ease = cases.integers(57, size=size), cases.normal(size=size)
    passed = ease + rng.normal(0.8, 0.5, size) > (run == 1) * (subject == 3)
    return pl.DataFrame(
        {
            "id": [f"q{case}" for case in range(size)],
            "subject": [f"subject {number}" for number in subject],
            "tags": cases.choice(['["long", "math"]', '["math"]', '["code", "tools"]', "[]"], size),
            "outcome": np.where(passed, "pass", "fail"),
            "cost_usd": rng.lognormal(-4 - ease / 5, 0.5).round(5),
            "latency_s": rng.lognormal(0, 0.7, size).round(3),
        }
    )


def sweep(run, size):
    """A robot under drawn friction and mass, which falls more often on slippery ground in the second run."""
    rng = np.random.default_rng([2, run])
    friction, draw = rng.uniform(0.1, 1, size), rng.random(size)
    falls = 0.1 + (0.2 + 0.1 * (run == 1)) * (friction < 0.3)
    return pl.DataFrame(
        {
            "terrain": rng.choice(["flat", "stairs", "slope", "gravel"], size),
            "friction": friction.round(5),
            "mass": rng.uniform(0, 5, size).round(4),
            "policy": rng.integers(5, size=size) + 5 * run,
            "outcome": np.select([draw < falls, draw < falls + 0.1], ["fell", "timeout"], "pass"),
            "energy": rng.gamma(4, 10, size).round(2),
        }
    )


RANGES = {"axes": ["terrain"], "bins": ["friction", "mass"]}
SUITES = {
    (exam, 14_000): {
        "outcomes": {},
        "a mean and a p95": {"measures": ["cost_usd:lower", "latency_s:lower:p95"]},
        "tags": {"slice_by": ["tags"]},
        "a filter": {"where": ["length(id) > 3"]},
        "a budget": {"budget": 10**7},
    },
    (sweep, 100_000): {
        "ranges": RANGES,
        "ranges and clusters": RANGES | {"cluster": "policy"},
        "ranges and a mean": RANGES | {"measures": ["energy:lower"]},
    },
}


def command(*words):
    done = subprocess.run([sys.executable, "-m", "rundelta", *map(str, words)], capture_output=True)
    assert done.returncode in (0, 4, 5), done.stderr


def comparison(paths, store, options):
    named = "".join(f', "{name}" := {value!r}' for name, value in options.items())
    return (
        lambda: str(rd.compare(*paths, success="pass", **options)),
        lambda: command("diff", *paths, "--success", "pass", *as_words(options)),
        lambda: store.sql(f"FROM compare_overall('0', '1'{named})"),
    )


def other_features(paths, store):
    two, told = paths[:2], ("--success", "pass")
    return {
        "check": (lambda: str(rd.check(*two, success="pass")), lambda: command("check", *two, *told), None),
        "flips": (
            lambda: rd.compare(*two, success="pass").flips,
            lambda: command("flips", *two, *told),
            lambda: store.sql("FROM flips('0', '1')"),
        ),
        "report": (
            lambda: rd.compare(*two, success="pass").to_html(),
            lambda: command("report", *two, *told, "--output", store.root / "report.html"),
            None,
        ),
        "reruns": (
            lambda: rd.compare(*two, success="pass").reruns(500),
            lambda: command("plan", *two, *told, "--rerun", 500),
            None,
        ),
        f"rank of {RUNS}": (
            lambda: rd.rank(paths, success="pass").table,
            lambda: command("rank", *paths, *told),
            None,
        ),
        f"history of {RUNS}": (store.history, lambda: command("history", "--store", store.root), None),
    }


def measure(scale):
    for (make, usual), comparisons in SUITES.items():
        size = round(usual * scale)
        with TemporaryDirectory() as folder:
            paths, store = [Path(folder, f"{run}.csv") for run in range(RUNS)], rd.Store(Path(folder, "runs"))
            for run, path in enumerate(paths):
                make(run, size).write_csv(path)
                store.add(path, str(run), success="pass")
            features = {name: comparison(paths[:2], store, options) for name, options in comparisons.items()}
            features |= other_features(paths, store) if make is exam else {}
            script = f"import polars; [polars.read_csv(path) for path in {[*map(str, paths[:2])]}]"
            reading = best_of(
                lambda script=script: subprocess.run([sys.executable, "-c", script], check=True), 3
            )
            for name, ways in features.items():
                python, process, sql = (best_of(way, 2) if way else "" for way in ways)
                yield f"{make.__name__}, {size:,} rows", name, python, process, sql, process / reading


if __name__ == "__main__":
    logging.disable()  # a history's notes
    print_table(
        ["runs", "feature", "Python, s", "command, s", "SQL, s", "command, × a script that reads two files"],
        (row for scale in sys.argv[1:] or (0.1, 1, 10) for row in measure(float(scale))),
    )
