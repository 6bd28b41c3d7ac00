"""Small logs in each harness's layout."""

import json
import struct
import zipfile
import zlib
from collections import Counter

import zstandard

from rundelta.readers.harness import read_logs


def read(*paths, **choose):
    (log,) = read_logs(list(paths), choose)
    return log


def tally(log):
    return Counter(log.frame["outcome"])


def outcomes(log):
    return log.frame["outcome"].to_list()


def rows(log, *columns):
    return log.frame.select(columns).rows()


def write(path, document):
    """JSON, or a line for each record if the name ends in `.jsonl`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    records = document if path.suffix == ".jsonl" else [document]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_zstandard_zip(path, members, declared=None):
    """A zip of method 93, each member in two frames, as Inspect writes large ones."""
    body = directory = b""
    for name, data in members.items():
        packed = zstandard.compress(data[:10]) + zstandard.compress(data[10:])
        sizes = zlib.crc32(data), len(packed), declared or len(data), len(name.encode())
        fields = struct.pack("<HHHHHIIIHH", 63, 0x800, 93, 0, 33, *sizes, 0)
        directory += b"PK\1\2\x3f\0" + fields + struct.pack("<HHHII", 0, 0, 0, 0, len(body)) + name.encode()
        body += b"PK\3\4" + fields + name.encode() + packed
    end = struct.pack("<HHHHIIH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    path.write_bytes(body + directory + b"PK\5\6" + end)
    return path


def sample(id, value="C", **fields):
    scores = {} if value is None else {"match": {"value": value}}
    return {"id": id, "epoch": 1, "input": f"{id} + 3?", "scores": scores, "metadata": {}} | fields


def _summary(sample):
    summary = {key: value for key, value in sample.items() if key != "invalidation"}
    flat = {"error": "message", "limit": "type"}
    return summary | {key: sample[key][field] for key, field in flat.items() if key in sample}


def inspect_log(path, samples, layout="zstandard", status="success", **spec):
    """`layout` is one of LAYOUTS, and decides the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    plan = spec.pop("plan", {})
    spec = {"created": "2026-01-01T00:00:00", "task": "sums", "task_id": path.name, "model": "a/m"} | spec
    invalidated = any("invalidation" in s for s in samples)
    header = {"version": 2, "status": status, "eval": spec, "plan": plan, "invalidated": invalidated}
    if layout == "json":
        return write(path.with_suffix(".json"), header | {"samples": samples})
    members = {"_journal/start.json": {"version": 2, "eval": spec}}
    for s in samples:
        stem = f"samples/{s['id']}_epoch_{s['epoch']}"
        if layout == "chunked":
            members |= {f"{stem}/sample.json": s | {"metadata": {}}, f"{stem}/metadata.json": s["metadata"]}
            members[f"{stem}/events/0.json"] = []
        else:
            members[f"{stem}.json"] = s
    if layout not in ("killed", "chunked"):
        dropped = "metadata" if layout == "old" else None
        summaries = [{k: v for k, v in _summary(s).items() if k != dropped} for s in samples]
        members |= {"summaries.json": summaries, "header.json": header}
    members = {name: json.dumps(member).encode() for name, member in members.items()}
    path = path.with_suffix(".eval")
    if layout == "zstandard":
        return write_zstandard_zip(path, members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


LAYOUTS = ["zstandard", "deflate", "json", "old", "killed", "chunked"]


def scored(path, *values, **options):
    return inspect_log(path, [sample(i, value) for i, value in enumerate(values)], **options)


def swe_report(path, resolved=(), unresolved=(), **lists):
    lists = {"resolved_ids": resolved, "unresolved_ids": unresolved, "error_ids": ()} | lists
    named = {key: [f"acme__app-{number}" for number in numbers] for key, numbers in lists.items()}
    return write(path, {"total_instances": 10, "resolved_instances": len(resolved)} | named)
