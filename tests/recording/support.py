import json

import polars as pl
import pyarrow.parquet as pq

from rundelta.store.catalog import Catalog
from rundelta.store.events import grammar_faults, read_events
from rundelta.store.schema import EPISODES


def stored(root, reference):
    return Catalog.read(root).find(reference)


def episodes(run):
    """Read without the store's own SQL, checking the exact schema of the format's columns."""
    tables = [
        pq.ParquetFile(part).read(EPISODES.names)
        for part in sorted(run.folder.glob("episodes/part-*.parquet"))
    ]
    assert all(table.schema.equals(EPISODES) for table in tables)
    frames = [pl.DataFrame(table) for table in tables] or [pl.DataFrame(schema=pl.Schema(EPISODES))]
    return pl.concat(frames).sort("config_hash", "replicate_index")


def results(run):
    return episodes(run).select("config", "replicate_index", "seed", "outcome", "t", "meta").rows()


def story(run):
    """The kinds of a run's events, but for progress and notes, after checking their grammar."""
    events = list(read_events(run.folder))
    assert list(grammar_faults(events)) == []
    return [event.kind for event in events if event.kind not in ("progress", "note")]


def details(run, kind):
    return [event.detail for event in read_events(run.folder) if event.kind == kind]


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def save_artifact(root, *run_ids):
    folder = root / ".poisson/artifacts/comparison/0123456789abcdef"
    folder.mkdir(parents=True)
    (folder / "artifact.json").write_text(json.dumps({"inputs": {"runs": run_ids}}))
