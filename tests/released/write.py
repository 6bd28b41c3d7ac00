"""Write this release's sample files, which every later release must open: `python tests/released/write.py`.

It replaces the files of the version that is installed, so run it last before a release. Those of an earlier version
are never written again.
"""

import random
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import polars as pl

import rundelta as rd

OPTIONS = {"success": "pass", "failures": "fail"}
ANYWHERE = SimpleNamespace(
    implementation=SimpleNamespace(name="python"),
    python_version=lambda: "3",
    platform="any",
    machine=lambda: "any",
)


def episode(task, seed, skill):
    return "pass" if random.Random(seed).random() < (skill if task == "refund" else 0.8) else "fail"


def rows(refunds, tokens=100):
    passes = {"search": 25, "refund": refunds}
    return [
        {"task": task, "seed": seed, "outcome": "pass" if seed < count else "fail", "tokens": tokens + seed}
        for task, count in passes.items()
        for seed in range(30)
    ]


def write_runs(store):
    store.add(
        pl.DataFrame(rows(27)), "imported", axes="task", pair_by="seed", measures="tokens:lower", **OPTIONS
    )
    with store.record(
        "recorded", axes="task", pair_by="seed", parameters={"model": "b"}, **OPTIONS
    ) as recorder:
        recorder.extend(rows(9, tokens=130))
        recorder.add(task="search", seed=30, error="no reply")
    grid = {"task": ["search", "refund"]}
    for name, skill in {"swept": 0.9, "swept-again": 0.3}.items():
        store.sweep(
            episode,
            grid,
            replicates=30,
            parameters={"skill": skill},
            salt="s",
            name=name,
            quiet=True,
            **OPTIONS,
        )


def write_evidence(folder):
    capture = rd.evidence.Capture.of_function(
        episode, parameters={"skill": 0.9, "tasks": ["search", "refund"]}
    )
    run = capture.finish("success", metrics={"score": 0.85})
    folder.mkdir()
    (folder / "plan.json").write_bytes(rd.evidence.plan_bytes(capture.plan))
    (folder / "run.json").write_bytes(rd.evidence.run_bytes(run))


def write(folder):
    store = rd.Store(folder / "store")
    write_runs(store)
    store.compact()
    comparison = store.compare("imported", "recorded")
    comparison.save()
    comparison.publish(folder / "bundle")
    store.check("swept", "swept-again").save()
    store.recompute(pairs=[("recorded", "imported")], measures="tokens:lower:p90", tables_only=True)
    write_evidence(folder / "evidence")


if __name__ == "__main__":
    here = Path(__file__).parent
    folder = here / rd.__version__.rpartition(".")[0]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    # Evidence names the platform, which is of no interest here.
    with chdir(here), patch.multiple("rundelta.evidence.environment", platform=ANYWHERE, sys=ANYWHERE):
        write(folder)
