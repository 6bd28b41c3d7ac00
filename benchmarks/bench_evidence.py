"""Read, validate and digest a Run, beside Apizr; and the time to refuse what is too big."""

import json
import random
from contextlib import suppress

import apizr.experiments as apizr

from benchmarks.timing import best_of, print_table
from rundelta import evidence

TARGET = 2


def make_run(*, files, values, packages, curve):
    """The JSON of a Run in which every fourth metric is a curve of `curve` points."""
    rng = random.Random(0)

    def observed(count, make):
        return [{"name": f"name_{number}", "origin": "runtime"} | make(number) for number in range(count)]

    def file(number):
        return {"reference": f"data/{number}.csv", "digest": rng.randbytes(32).hex(), "size": 4096}

    def parameter(number):
        return {"value": [0.05, 8, "adam", {"layers": [64, 32], "dropout": 0.1}][number % 4]}

    def metric(number):
        return {"value": [rng.random() for _ in range(curve)] if number % 4 == 3 else rng.random()}

    run = {
        "schema_version": "apizr.experiment-run/v1",
        "plan_digest": "a" * 64,
        "subject": {"kind": "python", "reference": "train.py", "digest": "b" * 64, "module": "train"},
        "status": "success",
        "observed_inputs": observed(files, file),
        "effective_parameters": observed(values, parameter),
        "randomness": observed(2, lambda number: {"provider": "numpy", "value": number}),
        "environment": {
            "python_version": {"value": "3.12.1", "origin": "runtime"},
            "platform": {"value": "linux", "origin": "runtime"},
            "packages": observed(packages, lambda number: {"version": f"1.{number}.0"}),
            "artifacts": observed(1, file),
        },
        "metrics": observed(values, metric),
        "outputs": observed(files, file),
        "timing": {"started_at": "2026-01-01T00:00:00Z", "duration_seconds": 2.5, "origin": "runtime"},
    }
    return evidence.run_bytes(evidence.read_run(json.dumps(run).encode()))


def round_trip(library, data):
    return library.run_digest(library.read_run(data))


def rates():
    workloads = {
        "typical": (make_run(files=2, values=8, packages=10, curve=10), 50),
        "large: full collections": (make_run(files=256, values=256, packages=4096, curve=10), 1),
        "large: long curves": (make_run(files=256, values=256, packages=200, curve=1000), 1),
    }
    for name, (data, calls) in workloads.items():
        assert round_trip(evidence, data) == round_trip(apizr, data)
        times = {evidence: [], apizr: []}
        for _ in range(7):  # in turns, so that a busy moment falls on both
            for library, taken in times.items():
                batch = best_of(lambda: [round_trip(library, data) for _ in range(calls)], 1)  # noqa: B023
                taken.append(1000 * batch / calls)
        ours, theirs = min(times[evidence]), min(times[apizr])
        yield name, len(data), ours, theirs, theirs / ours, TARGET


def refuse(data):
    with suppress(evidence.EvidenceError):
        evidence.read_run(data)
        raise AssertionError("the document was accepted")


def refusals():
    documents = {"64 MiB": b" " * 2**26, "4 million levels": b"[" * 2**22}
    for name, data in documents.items():
        yield name, 1000 * best_of(lambda data=data: refuse(data))


if __name__ == "__main__":
    print_table(["Run", "bytes", "rundelta ms", "Apizr ms", "speed-up", "target"], rates())
    print_table(["refused document", "ms"], refusals())
