"""Saved results, as far as housekeeping must know them: which runs each read, and what it asked."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rundelta.store import buckets
from rundelta.store.descriptor import SHARED


class Result(NamedTuple):
    folder: Path
    tool: str | None
    kind: str | None
    runs: tuple[str, ...]
    before: int  # how many of them are the first side
    asked: str
    age: tuple[str, int]  # `created_at` has whole seconds, so the file's own time settles a tie


def saved_results(root: Path) -> Iterator[Result]:
    """Those of any kind and tool. One that cannot be read is left to `verify`."""
    buckets.refresh(folder := root / SHARED / "artifacts")
    for path in sorted(folder.glob("*/[!.]*/artifact.json")):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            keys = json.loads(path.read_bytes())
            settings = keys.get("settings", {})
            asked = [(keys.get("rundelta") or {}).get("asked", settings), settings.get("tables_only")]
            age = str(keys.get("created_at")), path.stat().st_mtime_ns
            runs = tuple(map(str, keys["inputs"]["runs"]))
            before, asked = int(keys["inputs"].get("before", 1)), json.dumps(asked, sort_keys=True)
            yield Result(path.parent, keys.get("tool"), keys.get("kind"), runs, before, asked, age)


def results_of(root: Path, run_ids: Collection[str]) -> list[Result]:
    return [result for result in saved_results(root) if any(run in run_ids for run in result.runs)]
