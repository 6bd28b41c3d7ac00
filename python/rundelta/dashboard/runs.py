"""What the dashboard says of a run: counts and labels, and never the run's free text."""

import os
import re
from collections import Counter, deque
from contextlib import suppress
from typing import Any

from rundelta.base.canonical import digest
from rundelta.base.errors import StoreError
from rundelta.base.text import counted
from rundelta.store import events
from rundelta.store.engine import cursor, query
from rundelta.store.run import Run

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


def summary(run: Run) -> dict[str, Any]:
    """As plain JSON."""
    known = {
        "id": run.id,
        "name": run.name,
        "address": address(run.id),
        "created_at": run.manifest.created_at.isoformat(),
        "axes": list(run.manifest.axis_types),
    }
    try:
        return known | _counts(run) | _log(run)
    except (StoreError, OSError):
        return known | {"status": "damaged", "episodes": 0, "conditions": 0, "outcomes": [], "total": 0}


def _counts(run: Run) -> dict[str, Any]:
    with cursor() as connection:
        found = connection.sql(query("dashboard/outcomes", episodes=run.relation(connection)))
        conditions, errored, outcomes = found.fetchall()[0]
    counts = sorted((outcomes or {}).items(), key=lambda item: (-item[1], item[0]))
    declared = run.manifest.declared
    tones = dict.fromkeys(declared.successes, "safer") if declared else {}
    tones |= dict.fromkeys(declared.failures, "worse") if declared else {}
    parts = [(name, count, tones.get(name, "plain")) for name, count in counts[:MOST_OUTCOMES]]
    parts.sort(key=lambda part: ("safer", "plain", "worse").index(part[2]))
    if rest := counts[MOST_OUTCOMES:]:
        parts.append((counted(len(rest), "other outcome"), sum(count for _, count in rest), "plain"))
    parts += [("errored", errored, "doubt")] * bool(errored)
    episodes = sum(count for _, count, _ in parts)
    return {"episodes": episodes, "conditions": conditions, "errored": errored, "outcomes": _shaded(parts)}


def _shaded(parts: list[tuple[str, int, str]]) -> list[dict[str, Any]]:
    """Outcomes of one tone get paler in turn."""
    seen, shaded = Counter(), []
    for name, count, tone in parts:
        shaded.append({"name": name, "count": count, "tone": tone, "shade": max(0.75 ** seen[tone], 0.3)})
        seen[tone] += 1
    return shaded


def _log(run: Run) -> dict[str, Any]:
    """A note's sentence and an error can hold paths and content, so they stay in the log."""
    lines, done, total, kind = deque[list[str]](maxlen=MOST_EVENTS), 0, 0, None
    for event in events.read_events(run.folder):
        if event.kind not in _COUNTS:
            continue
        counts = {key: n for key, n in event.detail.items() if type(n) is int and 0 <= n < 2**53}
        if event.kind == "progress":
            total = counts.get("total", 0)
            done = min(counts.get("done", 0), total)
            if kind == "progress":
                lines.pop()
        kind, at = event.kind, re.match(r"[\d-]{10}T[\d:]{8}", event.at)
        text = ", ".join(f"{counts[key]:,} {noun}" for key, noun in _COUNTS[kind].items() if key in counts)
        if kind == "note" or event.detail.get("error"):
            text = "; ".join(
                filter(None, [text, f"its {'text' if kind == 'note' else 'error'} is in {events.NAME}"])
            )
        lines.append([at[0].replace("T", " ") if at else "", kind, text])
    stopped = run.manifest.status == "partial" and kind == "interrupted"
    return {"status": kind if stopped else run.manifest.status, "done": done, "total": total, "log": [*lines]}
