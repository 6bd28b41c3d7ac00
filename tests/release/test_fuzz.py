"""A damaged file gives a result or a one-line refusal, and nothing else.

RUNDELTA_FUZZ=20 tries twenty times as many changes.
"""

import gzip
import hashlib
import os
import random
import re
import shutil
import traceback
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

import rundelta as rd
from rundelta.readers.harness import read_logs
from tests.readers.harness import logs, test_agent_benchmarks, test_lm_eval, test_promptfoo
from tests.release.mutations import mutate

EFFORT = float(os.environ.get("RUNDELTA_FUZZ", 1))
RELEASED = Path(__file__).parents[1] / "released/0.1"


def attempt(use):
    """What went wrong, if anything did."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            use()
    except rd.RundeltaError as error:
        return None if len(str(error).splitlines()) == 1 else f"not one line: {str(error)[:200]!r}"
    except (Exception, pl.exceptions.PanicException) as error:
        ours = [
            frame for frame in traceback.extract_tb(error.__traceback__) if "/rundelta/" in frame.filename
        ]
        where = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in ours[-3:])
        return f"{where}: {type(error).__name__}: {str(error)[:120]!a}"
    return None


def fuzz(folder, pattern, rounds, *uses, reseal=lambda: None):
    """Change the files that match, one at a time. A file that shows a fault is kept beside the folder."""
    paths, faults = sorted(path for path in folder.glob(pattern) if path.is_file()), {}
    for path in (path for path in paths if path.suffix in (".eval", ".xlsx")):
        with suppress(NotImplementedError):  # Zstandard members, which are written with a fixed date
            without_dates(path)
    for seed in range(int(rounds * EFFORT)):
        path = paths[seed % len(paths)]
        sound = path.read_bytes()
        path.write_bytes(mutate(path.name, sound, random.Random(seed)))
        reseal()
        for fault in filter(None, map(attempt, uses)):
            faults.setdefault(fault, shutil.copy(path, folder.with_name(f"{seed}-{path.name}")))
        path.write_bytes(sound)
        reseal()
    for use in uses:  # or every change may have been refused for some other reason
        use()
    assert not faults, "\n".join(f"{kept}: {fault}" for fault, kept in faults.items())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


def without_dates(path):
    """An archive notes when it was written, and each run would then try other damage."""
    with zipfile.ZipFile(path) as old:
        members = [(member, old.read(member)) for member in old.infolist()]
    with zipfile.ZipFile(path, "w") as new:
        for member, data in members:
            member.date_time = (1980, 1, 1, 0, 0, 0)
            new.writestr(member, re.sub(rb"[0-9-]{10}T[0-9:]{8}Z", b"1980-01-01T00:00:00Z", data))


def released(name, folder):
    return shutil.copytree(RELEASED / name, folder, dirs_exist_ok=True)


TABLE = pl.DataFrame(
    {"task": ["a", "a", "b", "b"], "seed": [1, 2, 1, 2], "outcome": ["pass", "fail"] * 2, "t": [1.5, 2, 3, 4]}
)
TABLES = {
    "a.csv": TABLE.write_csv,
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.write_csv().encode(), mtime=0)),
    "a.jsonl": TABLE.write_ndjson,
    "records.json": TABLE.write_json,
    "columns.json": lambda path: logs.write(path, TABLE.to_dict(as_series=False)),
    "split.json": lambda path: logs.write(path, {"columns": TABLE.columns, "data": TABLE.rows()}),
    "a.parquet": TABLE.write_parquet,
    "a.xlsx": TABLE.write_excel,
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(folder, name):
    TABLES[name](folder / name)
    options = {"axes": "task", "pair_by": "seed", "time": "t", "time_unit": "s", "success": "pass"}
    fuzz(folder, name, 8, lambda: rd.compare(TABLE, folder / name, **options).verdict)


SAMPLES = [logs.sample(1, metadata={"level": 2}), logs.sample("b", None, error={"message": "lost"})]
TAU = {"task_id": 3, "reward": 1.0, "info": {"error": "lost"}, "traj": [], "trial": 0}
TAU2 = {
    "info": {"agent_info": {"llm": "m"}, "environment_info": {"domain_name": "retail"}},
    "tasks": [{"id": "0"}, {"id": "1"}],
    "simulations": [{"task_id": "0", "termination_reason": "user_stop", "reward_info": {"reward": 1.0}}],
}
PROMPTS = [test_promptfoo.row(i, i, description="sum", vars={"a": 2}, metadata={"b": "c"}) for i in range(3)]


def lm_eval(folder):
    test_lm_eval.samples(folder, "sums", test_lm_eval.line(0, acc=1), test_lm_eval.line(1, acc=0))
    test_lm_eval.totals(folder, model_name_sanitized="m")


def terminal_bench(folder):
    logs.write(folder / "results.json", {"results": [test_agent_benchmarks.trial(t, t == "a") for t in "ab"]})
    logs.write(folder / "run_metadata.json", {"agent_name": "x", "task_ids": list("abc")})


LOGS = {
    **{
        f"inspect-{each}": lambda to, each=each: logs.inspect_log(to / "a", SAMPLES, each)
        for each in logs.LAYOUTS
    },
    "lm-eval": lm_eval,
    "promptfoo": lambda to: test_promptfoo.output(to / "a.json", PROMPTS),
    "promptfoo-lines": lambda to: test_promptfoo.output(to / "a.jsonl", PROMPTS),
    "tau": lambda to: logs.write(to / "a.json", [TAU, TAU | {"info": {}, "trial": 1}]),
    "tau2": lambda to: logs.write(to / "a.json", TAU2),
    "swe-bench": lambda to: logs.swe_report(to / "a.json", [1], [2], error_ids=[3]),
    "swe-bench-site": lambda to: logs.write(
        to / "per_instance_details.json", {"a__b-1": {"cost": 1, "resolved": True}}
    ),
    "terminal-bench": terminal_bench,
}


@pytest.mark.parametrize("name", LOGS)
def test_harness_logs(folder, name):
    LOGS[name](folder)
    assert read_logs([folder], {})
    fuzz(folder, "*", 50, lambda: read_logs([folder], {}))


@pytest.mark.parametrize("pattern", ["*/manifest.json", "*/events.jsonl", "*/evidence/*", "*/episodes/*"])
def test_runs(folder, pattern):
    store = rd.Store(released("store", folder))
    views = "FROM runs; FROM run_events; FROM evidence"
    uses = [lambda query=query: store.sql(query) for query in views.split(";")]
    fuzz(folder, pattern, 4, *uses, store.verify, lambda: store.compare("swept", "swept-again").changes)


@pytest.mark.parametrize("pattern", [".poisson/store.json", ".poisson/artifacts/*/*/artifact.json"])
def test_descriptors(folder, pattern):
    store = rd.Store(released("store", folder))
    uses = [lambda id=id: repr(store.load(id)) for id in store.sql("FROM artifacts")["artifact_id"]]
    fuzz(folder, pattern, 4, *uses, store.verify, lambda: store.sql("FROM artifacts, cells"))


def test_evidence(folder):
    def use():
        plan, run = (rd.evidence.load_document(folder / name) for name in ("plan.json", "run.json"))
        rd.evidence.list_changes(plan, run)
        rd.evidence.document_bytes(run)
        rd.evidence.validate_run_binding(run, plan)

    fuzz(released("evidence", folder), "*", 200, use)


def test_source_for_evidence(folder):
    code = "import numpy as np, polars as pl\nnp.random.seed(1)\npl.read_csv('a.csv')\n"
    (folder / "a.py").write_text(code)
    cells = [
        {"cell_type": "code", "source": ["%time x = 1\n", code]},
        {"cell_type": "markdown", "source": "x"},
    ]
    logs.write(folder / "a.ipynb", {"nbformat": 4, "metadata": {}, "cells": cells})
    uses = [
        lambda path=path: rd.evidence.inspect_source(path, root=folder).plan() for path in folder.iterdir()
    ]
    fuzz(folder, "*", 100, *uses)


@pytest.mark.parametrize("legacy", [False, True])
def test_bundles(folder, legacy):
    def reseal():
        """Mend the digests, or they would stop every change before it reached a parser."""
        if not legacy:
            (meta,) = folder.glob("generations/*/meta.json")
            for path, holder in (
                *((path, meta) for path in meta.parent.glob("*.npz")),
                (meta, folder / "current.json"),
            ):
                digest = hashlib.sha256(path.read_bytes()).hexdigest().encode()
                holder.write_bytes(holder.read_bytes().replace(digests.get(path, digest), digest))
                digests[path] = digest

    digests = {}
    if legacy:
        rd.bundles.save_results(rd.bundles.load_results(RELEASED / "bundle"), folder)
    else:
        released("bundle", folder)
    reseal()
    fuzz(
        folder, "**/*", 150, lambda: rd.bundles.load_frame(folder, all_generations=not legacy), reseal=reseal
    )
