"""Where a run's summary is kept. It is derived, so one that is missing, stale or damaged is passed over."""

import io
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from rundelta.base.canonical import digest
from rundelta.base.durable import make_folders, write_file
from rundelta.store import buckets
from rundelta.store.descriptor import SHARED, SUMMARIES
from rundelta.store.run import Run

_VERSION = 2


def summary_folder(run: Run) -> Path:
    return run.root / SHARED / SUMMARIES / run.id


def read_summary(run: Run, name: str) -> pl.DataFrame | None:
    """One of the frames, if it was made from the parts that the run has now."""
    folder = summary_folder(run)
    try:
        if run.faults:
            return None
        if not (index := _index(run)):
            buckets.refresh(folder)
            index = _index(run)
        check, data = index["crc32"][name], (folder / f"{name}.parquet").read_bytes()
        return pl.read_parquet(data) if zlib.crc32(data) == check else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _index(run: Run) -> dict[str, Any]:
    """Empty unless it is of the run as it is."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        index = orjson.loads((summary_folder(run) / "index.json").read_bytes())
        return index if index["made_from"] == _stamp(run) else {}
    return {}


def write_summary(run: Run, frames: Mapping[str, pl.DataFrame]) -> None:
    make_folders(folder := summary_folder(run))
    checks = {}
    for name, frame in frames.items():
        frame.write_parquet(buffer := io.BytesIO(), compression="lz4", statistics=False)
        write_file(folder / f"{name}.parquet", buffer.getvalue())
        checks[name] = zlib.crc32(buffer.getvalue())
    write_file(folder / "index.json", orjson.dumps({"made_from": _stamp(run), "crc32": checks}))
    buckets.share(*(folder / f"{name}.parquet" for name in frames), folder / "index.json")


def _stamp(run: Run) -> str:
    return digest(orjson.dumps([_VERSION, run.manifest.own.pair_by, run.fingerprint]))
