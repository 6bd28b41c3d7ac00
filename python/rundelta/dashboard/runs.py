"""What the dashboard says of a run: counts and labels, and never the run's free text."""

import os
import re
import shlex
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from rundelta.base.canonical import digest
from rundelta.base.errors import StoreError
from rundelta.base.text import counted
from rundelta.store import events
from rundelta.store.engine import literal
from rundelta.store.run import Run
from rundelta.summaries.profiles import Profiles

MOST_OUTCOMES, MOST_EVENTS = 12, 200
_PLAIN_ID = re.compile(r"[0-9]{8}T[0-9]{6}Z-[0-9a-f]{1,32}")
_COUNTS = {  # the whole numbers of each kind of event that may be shown
    "planned": {"rollouts": "episodes"},
    "started": {},
    "resumed": {"already_stored": "already stored", "rollouts": "episodes"},
    "progress": {"done": "done", "errored": "errored", "total": "in all"},
    "note": {},
    "finished": {"kept": "kept"},
    "interrupted": {"kept": "kept"},
}


def address(run_id: str) -> str:
    name = run_id if _PLAIN_ID.fullmatch(run_id) else digest(os.fsencode(run_id))[:16]
    return f"runs/{name}.html"


def stamp(run: Run) -> list[Any]:
    """Changes whenever the run does, and costs no read. A new part changes its folder's time."""
    marks: list[Any] = [run.name]
    with suppress(OSError):
        marks.append(len(run.parts))
    for name in "manifest.json", events.NAME, "episodes":
        with suppress(OSError):
            status = os.stat(f"{run.root}/{run.id}/{name}")  # noqa: PTH116 (thousands of runs)
            marks += status.st_mtime_ns, status.st_size
    return marks


def summaries(runs: Sequence[Run], profiles: Profiles) -> Iterator[dict[str, Any]]:
    """As plain JSON."""
    ended, counts = profiles.table.filter(pl.col("measure").is_null()), defaultdict(dict)
    conditions = dict(ended.group_by("run").agg(pl.n_unique("config")).rows())
    for run_id, outcome, count in ended.group_by("run", "outcome").agg(pl.sum("n")).iter_rows():
        counts[run_id][outcome] = count
    for run in runs:
        known: dict[str, Any] = {
            "id": run.id,
            "name": run.name,
            "address": address(run.id),
            "created_at": run.manifest.created_at.isoformat(),
            "axes": list(run.manifest.axis_types),
            **{"status": "damaged", "episodes": 0, "conditions": 0, "errored": 0, "outcomes": [], "total": 0},
        }
        with suppress(StoreError, OSError):
            if run.id not in profiles.problems:
                known |= _counts(run, counts[run.id]) | _log(run) | _commands(run)
                known |= {"status": run.manifest.status, "conditions": conditions.get(run.id, 0)}
        yield known


def _counts(run: Run, outcomes: dict[str | None, int]) -> dict[str, Any]:
    """Shares are of the episodes that have an outcome, as in comparisons and history."""
    episodes, errored = sum(outcomes.values()), outcomes.get(None, 0)
    counts = sorted(
        ((name, count) for name, count in outcomes.items() if name is not None),
        key=lambda item: (-item[1], item[0]),
    )
    declared = run.manifest.declared
    tones = dict.fromkeys(declared.successes, "safer") if declared else {}
    tones |= dict.fromkeys(declared.failures, "worse") if declared else {}
    parts = [(name, count, tones.get(name, "plain")) for name, count in counts[:MOST_OUTCOMES]]
    parts.sort(key=lambda part: ("safer", "plain", "worse").index(part[2]))
    if rest := counts[MOST_OUTCOMES:]:
        parts.append((counted(len(rest), "other outcome"), sum(count for _, count in rest), "plain"))
    shown = _shaded(parts) if run.manifest.own.has_outcomes else []
    # The list of runs leads with a declared outcome or a yes, as history does.
    first = min(
        shown,
        key=lambda part: (("safer", "worse", "plain").index(part["tone"]), part["name"] not in ("true", "1")),
        default=None,
    )
    return {"episodes": episodes, "errored": errored, "outcomes": shown, "first": first}


def _commands(run: Run) -> dict[str, str | None]:
    """That list its errors, and that go on with it."""
    errors = f"SELECT error, count(*) FROM episodes WHERE run_id = {literal(run.id)} AND outcome IS NULL GROUP BY ALL"
    quoted = f'"{errors}"' if _PLAIN_ID.fullmatch(run.id) else shlex.quote(errors)
    writer, resume = run.manifest.own.written_by, None
    if writer == "record":
        resume = f"store.record({run.name!r}, ..., resume=True)"
    elif writer == "sweep":
        resume = f"rundelta sweep MODULE:FUNCTION --resume {shlex.quote(run.name)}"
    return {"errors": f"rundelta sql {quoted}", "resume": resume}


def _shaded(parts: list[tuple[str, int, str]]) -> list[dict[str, Any]]:
    """Outcomes of one tone get paler in turn."""
    seen, shaded = Counter(), []
    for name, count, tone in parts:
        shaded.append({"name": name, "count": count, "tone": tone, "shade": max(0.75 ** seen[tone], 0.3)})
        seen[tone] += 1
    return shaded


def _log(run: Run) -> dict[str, Any]:
    """A note's sentence and an error can hold paths and content, so they stay in the log."""
    lines, planned, total, kind = deque[list[str]](maxlen=MOST_EVENTS), None, 0, None
    for event in events.read_events(run.folder):
        if event.kind not in _COUNTS:
            continue
        counts = {key: n for key, n in event.detail.items() if type(n) is int and 0 <= n < 2**53}
        planned = counts.get("rollouts", planned)
        if not planned:
            counts.pop("rollouts", None)
        if event.kind == "progress":
            if planned == 0:  # a writer that knows no size gives what it has done
                counts.pop("total", None)
            total = counts.get("total", 0)
            if kind == "progress":
                lines.pop()
        kind, at = event.kind, re.match(r"[\d-]{10}T[\d:]{8}", event.at)
        text = ", ".join(f"{counts[key]:,} {noun}" for key, noun in _COUNTS[kind].items() if key in counts)
        if kind == "note" or event.detail.get("error"):
            text = "; ".join(
                filter(None, [text, f"its {'text' if kind == 'note' else 'error'} is in {events.NAME}"])
            )
        lines.append([at[0].replace("T", " ") if at else "", kind, text])
    size = (run.manifest.own.budget or total or planned or 0) * (run.manifest.status == "partial")
    return {"stopped": kind == "interrupted", "total": size, "log": [*lines]}
