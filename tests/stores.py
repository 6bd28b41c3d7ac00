"""Stores as another tool would write them, made without the product."""

import hashlib
import json

import pyarrow as pa
import pyarrow.parquet as pq

TYPES = {
    "run_id": pa.string(), "config_hash": pa.string(), "config": pa.string(), "seed": pa.int64(),
    "replicate_index": pa.int64(), "outcome": pa.string(), "t": pa.float64(), "horizon": pa.float64(),
    "confidence": pa.float64(), "meta": pa.string(), "error": pa.string(), "wall_time": pa.float64(),
    "backend_meta": pa.string(), "trace": pa.string(), "trace_obs": pa.string(), "case_id": pa.string(),
}  # fmt: skip


def episodes(config, outcomes, *, start=0, horizon=10.0, times=None, **columns):
    """Rows of one condition. An outcome of None is an errored episode."""
    text = json.dumps(config, sort_keys=True, separators=(",", ":"))
    return [
        {
            "config_hash": hashlib.sha256(text.encode()).hexdigest()[:16],
            "config": text,
            "seed": 1000 + start + index,
            "replicate_index": start + index,
            "outcome": outcome,
            "t": outcome and (times[index] if times else 1.0),
            "horizon": outcome and horizon,
            "meta": "{}",
            "error": None if outcome else "RuntimeError",
            "wall_time": 0.1,
            "backend_meta": "{}",
            **columns,
        }
        for index, outcome in enumerate(outcomes)
    ]


def write_part(folder, rows, number=0, columns=16):
    table = pa.Table.from_pylist([row | {"run_id": folder.name} for row in rows], pa.schema(TYPES))
    path = folder / "episodes" / f"part-{number:05d}.parquet"
    pq.write_table(table.select(list(TYPES)[:columns]), path)
    return path


def write_run(root, run_id, rows, *, part_rows=10**6, failures=("fail",), **manifest):
    folder = root / run_id
    (folder / "episodes").mkdir(parents=True)
    config = json.loads(rows[0]["config"]) if rows else {}
    document = {
        "run_id": run_id,
        "run_salt": run_id,
        "target_id": "agent/v1",
        "t_unit": "steps",
        "axis_types": {k: "continuous" if isinstance(v, float) else "categorical" for k, v in config.items()},
        "backend": "local",
        "environment": {},
        "status": "complete",
        "created_at": f"2026-10-14T03:00:{len(list(root.iterdir())):02d}Z",
        "name": run_id,
        "declared": {"failures": list(failures), "gates": [], "outcomes": [], "steps": []},
    }
    written = {key: value for key, value in (document | manifest).items() if value is not None}
    (folder / "manifest.json").write_text(json.dumps(written))
    for number, start in enumerate(range(0, len(rows), part_rows)):
        write_part(folder, rows[start : start + part_rows], number)
    return folder


def failing(count, n):
    return ["fail"] * count + ["ok"] * (n - count)


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}
