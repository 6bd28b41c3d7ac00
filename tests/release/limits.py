"""Go far past each stated limit with little memory to spare, and print how each attempt ended, as JSON."""

import gzip
import io
import json
import re
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter

import rundelta as rd
from tests.readers.harness import logs

SPARE_MEMORY = 1 << 30
HEADER, RECORD = b"task,outcome\n", b'{"task": "a", "outcome": "pass"}\n'
SMALL = pl.DataFrame({"task": "a", "outcome": ["pass", "fail"]})
MANY = pl.DataFrame({"n": range(100_000), "outcome": "pass"})
store = rd.Store("store")


def written(name, data, size=None):
    """A file, padded to `size` without using the disk."""
    with Path(name).open("wb") as file:
        file.write(data)
        file.truncate(size)
    return name


def packed(name, start, filler):
    """A small gzip file that holds 3 GiB."""
    return written(name, gzip.compress(start) + gzip.compress(filler * (16 << 20)) * 192)


def claiming(data, size):
    """The same zip, whose last member claims to be this large."""
    at = data.rindex(b"PK\1\2") + 24
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


def workbook():
    SMALL.write_excel(buffer := io.BytesIO())
    return written("a.xlsx", claiming(buffer.getvalue(), 3 << 30))


def stray_cell():
    with xlsxwriter.Workbook("stray.xlsx") as book:
        SMALL.write_excel(book, "Data")
        book.get_worksheet_by_name("Data").write("XFD1048576", "x")
    return "stray.xlsx"


def bundle(name):
    rd.bundles.save_results(rd.bundles.ResultsTable([{}], np.zeros((1, 1)), ["x"]), name)
    return Path(name)


def huge_array():
    folder = bundle("array")
    with zipfile.ZipFile(folder / "scores.npz", "w") as archive, archive.open("scores.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (1 << 30, 1)}
        )
    rd.bundles.load_results(folder)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def add(source, **options):
    store.add(source, "run", **{"success": "pass"} | options)


def sweep(grid, **options):
    store.sweep(lambda **_: "pass", grid, success="pass", quiet=True, **options)


def record_labels():
    with store.record("labels") as recorder:
        recorder.extend(MANY.select(outcome=pl.format("label {}", "n")))


def publish(provenance):
    rd.bundles.save_frame(MANY.head(1), "deep", observables={"n": "minimize"}, provenance=provenance)


ATTEMPTS = {
    "rows above the header": lambda: add(written("late.csv", b"title\n" * 10**6 + HEADER + b"a,pass\n")),
    "a CSV row": lambda: add(packed("row.csv.gz", HEADER + b"a,pass\n", b"x")),
    "a CSV header": lambda: add(packed("header.csv.gz", b"", b"x")),
    "a JSON record": lambda: add(packed("a.jsonl.gz", RECORD + b'{"task": "', b"x")),
    "a JSON object": lambda: add(packed("a.json.gz", b'{"outcome": ["', b"x")),
    "a workbook": lambda: add(workbook()),
    "a stray cell": lambda: add(stray_cell()),
    "labels in a table": lambda: add(MANY.select(outcome=pl.format("label {}", "n"))),
    "runs in a table": lambda: store.add(MANY, run_column="n", success="pass"),
    "a row of counts": lambda: add(SMALL.with_columns(n=10**12), count="n"),
    "a log": lambda: add(written("log.json", b'{"resolved_instances": 1, "total_instances": 1', 3 << 30)),
    "a log's nesting": lambda: add(written("deep.json", b'{"resolved_instances": ' + b"[" * 10**6)),
    "a log's member": lambda: add(
        logs.write_zstandard_zip(Path("a.eval"), {"header.json": b" " * 99}, 2 << 30)
    ),
    "labels in a recording": record_labels,
    "conditions in a sweep": lambda: sweep({"a": range(10**5), "b": range(10**5)}),
    "one long axis": lambda: sweep({"a": range(10**10)}),
    "episodes in a sweep": lambda: sweep({"a": [1]}, replicates=10**12),
    "jobs": lambda: sweep({"a": [1]}, jobs=10**6),
    "events": lambda: rd.compare(SMALL, SMALL, events=[f"e{n}" for n in range(10_000)]),
    "permutations": lambda: rd.compare(SMALL, SMALL, success="pass", permutations=10**10),
    "unequal arms": lambda: rd.stats.fisher_mde(5, 10, 10**9),
    "a plan's episodes": lambda: rd.plan(rate=0.5, replicates=10**12),
    "an evidence document": lambda: rd.evidence.load_document(written("plan.json", b"{", 3 << 30)),
    "its nesting": lambda: rd.evidence.read_plan(b"[" * 10**6),
    "a script": lambda: rd.evidence.inspect_source(written("a.py", b"x = 1\n", 3 << 30)),
    "a notebook": lambda: rd.evidence.inspect_source(written("a.ipynb", b"{", 3 << 30)),
    "a bundle's array": huge_array,
    "a bundle's file": lambda: rd.bundles.load_results(
        written(bundle("file") / "meta.json", b"{", 6 << 30).parent
    ),
    "a bundle's nesting": lambda: publish({"x": nested(10**5)}),
    "a bundle's integer": lambda: publish({"x": 1 << 10**7}),
}


def ending(attempt):
    # The engines keep memory that they have freed, so the cap starts from what is held now.
    held = int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (held + SPARE_MEMORY, resource.RLIM_INFINITY))
    try:
        attempt()
        message = "accepted"
    except rd.RundeltaError as error:
        message = str(error)
    except Exception as error:
        message = f"crashed with {type(error).__name__}"
    return message


if __name__ == "__main__":
    for name, attempt in ATTEMPTS.items():
        print(json.dumps([name, ending(attempt)]), flush=True)
