"""Two-run stores, `before` and `after`, written without the product.

A known share of conditions gets more timeouts in `after`, and some episodes error, so arm sizes differ.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


class Shape(NamedTuple):
    conditions: int
    replicates: int
    part_rows: int
    errors: float = 0.03
    after_replicates: int | None = None
    events: int = 3
    axes: int = 2
    continuous: bool = False  # times
    trace_bytes: int = 0
    hashed_keys: bool = False  # when paired, as an import stores a `pair_by` column of text


WORKLOADS = {
    "small": Shape(9, 194, 128),
    "medium": Shape(1_000, 200, 1_000),
    "wide": Shape(100_000, 50, 250_000),
    "deep": Shape(20, 100_000, 250_000),
    "huge": Shape(1_000_000, 50, 1_000_000),
}
UNTUNED = {
    "500x1": Shape(500, 1, 500),
    "5000x5": Shape(5_000, 5, 5_000),
    "200x5000": Shape(200, 5_000, 100_000),
    "lopsided": Shape(200, 2_000, 100_000, after_replicates=20),
    "30%-errored": Shape(1_000, 200, 50_000, errors=0.3),
    "6-events": Shape(1_000, 200, 50_000, events=6),
    "5-axes": Shape(10_000, 50, 50_000, axes=5),
    "continuous": Shape(1_000, 200, 50_000, continuous=True),
    "64-row-parts": Shape(1_000, 50, 64),
    "traces": Shape(1_000, 50, 5_000, trace_bytes=4_000),
    "text-keys": Shape(1_000, 500, 250_000, hashed_keys=True),
}
FAILURES = ["timeout", "violated", "crashed", "looped", "refused", "wrong"]
HORIZON = 20.0


def conditions(count: int, axes: int) -> tuple[pa.Array, pa.Array]:
    """Canonical JSON and hash of each point of a task x load grid."""
    loads = 3 if count < 100 else 20
    texts = [
        json.dumps(
            {"load": (i % loads) / 20, "task_id": f"task-{i // loads:06d}"}
            | {f"knob_{k}": float(i // 3**k % 3) for k in range(axes - 2)},
            sort_keys=True,
            separators=(",", ":"),
        )
        for i in range(count)
    ]
    return pa.array(texts), pa.array(hashlib.sha256(t.encode()).hexdigest()[:16] for t in texts)


def manifest(
    run_id: str, name: str, salt: str, day: int, shape: Shape = WORKLOADS["small"]
) -> dict[str, object]:
    return {
        "axis_types": {"load": "continuous", "task_id": "categorical"}
        | {f"knob_{k}": "continuous" for k in range(shape.axes - 2)},
        "backend": "local",
        "created_at": f"2026-12-0{day}T00:00:00Z",
        "declared": {"failures": sorted(FAILURES[: shape.events]), "gates": [], "outcomes": [], "steps": []},
        "environment": {},
        "name": name,
        "poisson_prove_version": "0.2.2",
        "retain_traces_for": None,
        "run_id": run_id,
        "run_salt": salt,
        "schema_version": 1,
        "status": "complete",
        "t_unit": "tool_calls",
        "target_id": "synthetic-agent",
    }


def store(name, paired=True):
    """A workload's store, written on first use. Benchmarks only read it."""
    root = Path(__file__).parent / ".stores" / (name if paired else f"{name}-unpaired")
    if not root.exists():
        stage = root.with_suffix(".tmp")
        shutil.rmtree(stage, ignore_errors=True)
        write(stage, (WORKLOADS | UNTUNED)[name], paired=paired)
        stage.rename(root)
    return root


def summarised(root):
    """The same store after `rundelta compact`."""
    from rundelta import Store

    if not (copy := root.with_name(f"{root.name}-compacted")).exists():
        shutil.copytree(root, copy, copy_function=os.link)
    Store(copy).compact()
    return copy


def write(root, shape, *, paired=True, changed=0.05, effect=0.7, seed=0):
    count, part_rows, events = shape.conditions, shape.part_rows, shape.events
    rng = np.random.default_rng(seed)
    texts, hashes = conditions(count, shape.axes)
    before = rng.dirichlet([*[1.2, 0.8, 0.4, 0.4, 0.4, 0.4][:events], 7.0], count)
    after = before.copy()
    moved = rng.permutation(count)[: int(np.ceil(changed * count))]
    shift = after[moved, -1] * effect
    after[moved, 0] += shift
    after[moved, -1] -= shift
    keyed = paired and shape.hashed_keys
    keys = rng.integers(0, 2**63, shape.replicates) if keyed else np.arange(shape.replicates)

    for arm, (name, rates) in enumerate({"before": before, "after": after}.items()):
        replicates = (arm and shape.after_replicates) or shape.replicates
        stream = 0 if paired else arm
        run_id = f"2026120{arm + 1}T000000Z-{'ab'[arm] * 4}"
        folder = root / run_id / "episodes"
        folder.mkdir(parents=True)
        record = manifest(run_id, name, f"{seed * 2 + stream:016x}", arm + 1, shape)
        if keyed:
            record["environment"] = {"rundelta": {"pair_by": "case"}}
        (folder.parent / "manifest.json").write_text(json.dumps(record, indent=2))
        edges = rates.cumsum(axis=1)[:, :-1]
        for part, start in enumerate(range(0, count * replicates, part_rows)):
            row = np.arange(start, min(start + part_rows, count * replicates))
            cell, size = row // replicates, row.size
            shared = np.random.default_rng([seed, stream, part])
            own = np.random.default_rng([seed, 2 + arm, part])
            seeds = shared.integers(0, 2**31, size)
            if shape.after_replicates:  # the arms' parts do not line up
                seeds = stream + cell * shape.replicates + row % replicates + 1
            draw = np.where(own.random(size) < 0.7, shared.random(size), own.random(size))
            outcome = (draw[:, None] >= edges[cell]).sum(axis=1)
            errored = own.random(size) < shape.errors
            time = own.integers(1, int(HORIZON) + 1, size).astype(float)
            time -= own.random(size) if shape.continuous else 0
            traces = [own.bytes(shape.trace_bytes // 2).hex() for _ in row] if shape.trace_bytes else None
            nothing = pa.nulls(size, pa.string())
            table = pa.table(
                {
                    "run_id": pa.repeat(run_id, size),
                    "config_hash": hashes.take(cell),
                    "config": texts.take(cell),
                    "seed": keys[row % replicates] if keyed else seeds,
                    "replicate_index": keys[row % replicates],
                    "outcome": pa.array([*FAILURES[:events], "success"]).take(
                        pa.array(outcome, mask=errored)
                    ),
                    "t": pa.array(time, mask=errored),
                    "horizon": pa.array(np.full(size, HORIZON), mask=errored),
                    "confidence": pa.nulls(size, pa.float64()),
                    "meta": pa.repeat("{}", size),
                    "error": pa.array(["RuntimeError: provider"]).take(
                        pa.array(np.zeros(size, int), mask=~errored)
                    ),
                    "wall_time": own.exponential(2.0, size).round(3),
                    "backend_meta": pa.repeat("{}", size),
                    "trace": traces or nothing,
                    "trace_obs": nothing,
                }
            )
            pq.write_table(table.take(own.permutation(size)), folder / f"part-{part:05d}.parquet")
