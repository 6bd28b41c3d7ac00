"""The demo's experiment: a simulated support agent, before and after it is allowed to retry a failed tool."""

import random
from pathlib import Path
from typing import Any

from rundelta.base.errors import StoreError
from rundelta.readers.tables.importing import stored_runs
from rundelta.recording.sweeping.plan import target_id
from rundelta.recording.sweeping.sweep import sweep
from rundelta.store.housekeeping import rename
from rundelta.store.run import Run

STORY = "A simulated support agent, before and after it may retry a tool call that failed."

_CALLS = {"search": 3, "booking": 5, "exchange": 4, "refund": 3}  # tool calls that each task needs
_GRID = {"task": list(_CALLS), "tool_failure_rate": [0.0, 0.1, 0.3]}
_HORIZON, _REPLICATES = 60.0, 200
_AGENT_OF_0_1 = "rundelta.ingest.demo:agent"
_SALT = "demo"  # so that the result is the same everywhere


def agent(task: str, tool_failure_rate: float, seed: int, retries: int = 0) -> dict[str, Any]:
    """One episode, which is paid for by the second. A person must finish what it gives up."""
    episode = _attempt(task, tool_failure_rate, seed, retries)
    cost = 0.01 * episode["seconds"] + (0.6 if episode["outcome"] == "gave_up" else 0.05)
    return episode | {"cost_usd": round(cost, 3)}


def _attempt(task: str, tool_failure_rate: float, seed: int, retries: int) -> dict[str, Any]:
    """Retrying rescues most tasks, but a payment that seemed to fail may have gone through."""
    luck, seconds = random.Random(seed), 0.0
    if luck.random() < 0.08:
        return {"outcome": "wrong_answer", "seconds": round(luck.uniform(2, 20), 1)}
    for call in range(_CALLS[task]):
        for attempt in range(retries + 1):
            seconds += luck.lognormvariate(1.2, 0.5)
            if seconds >= _HORIZON:
                return {"outcome": "gave_up", "seconds": _HORIZON}
            if attempt and task == "refund" and call and luck.random() < 0.6:
                return {"outcome": "paid_twice", "seconds": round(seconds, 1)}
            if luck.random() >= tool_failure_rate:
                break
        else:
            if luck.random() < 0.5:  # otherwise it finds another way
                return {"outcome": "gave_up", "seconds": round(seconds, 1)}
    return {"outcome": "solved", "seconds": round(seconds, 1)}


def write_demo(root: Path, until_settled: bool = False) -> tuple[Run, Run]:
    """The runs `before` and `after`. Those of an earlier demo are used again, and finished if need be."""
    for run in stored_runs(root):
        if run.name not in ("before", "after"):
            continue
        if run.manifest.target_id == _AGENT_OF_0_1:  # another experiment, which saved results may rest on
            rename(root, run, f"{run.name}-0.1")
        elif run.manifest.target_id != target_id(agent):
            raise StoreError(
                f"{root} has a run {run.name!r} of its own: give the demo another folder with --store"
            )
    before = sweep(
        root,
        agent,
        _GRID,
        name="before",
        replicates=_REPLICATES,
        parameters={"retries": 0},
        salt=_SALT,
        failures=["gave_up", "paid_twice", "wrong_answer"],
        measures="cost_usd:lower",
        time="seconds",
        horizon=_HORIZON,
        resume=True,
        quiet=True,
    )
    options: dict[str, Any] = {"resume": True, "quiet": True, "until_settled": until_settled}
    return before, sweep(root, agent, name="after", parameters={"retries": 2}, pair_with=before, **options)
