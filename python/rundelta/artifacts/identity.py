"""What names an artifact: its kind, the records that it read, and the settings that change its result."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rundelta.artifacts.descriptor import OWN
from rundelta.base.canonical import canonical_json, digest
from rundelta.base.errors import InputError
from rundelta.base.version import TOOL, __version__
from rundelta.report.content import Fresh
from rundelta.store.descriptor import minor_version
from rundelta.store.inventory import Inventory
from rundelta.store.run import Run

MOST_CELLS = 2_000  # past which only the tables are saved
LAYERED = ("by", "depth", "permutations", "seed", "max_group_mde")  # the layered report's settings
DESIGN = ("axes", "pair_by", "cluster", "where", "bins", "slice_by", "budget", "tolerate")
_READ_FROM_MANIFEST = {"run_id", "run_salt", "status", "t_unit", "axis_types", "declared"}

Sides = Sequence[Sequence[Run]]  # the runs before, and the runs after


def artifact_id(
    kind: str, tool: str, version: str, inputs: Mapping[str, Any], settings: Mapping[str, Any]
) -> str:
    """The format's id, for any tool's artifact."""
    named = {
        "kind": kind,
        "tool": tool,
        "tool_version": minor_version(version),
        "inputs": inputs,
        "settings": {name: value for name, value in settings.items() if name != "method_chosen"},
    }
    return digest(canonical_json(named))[:16]


def identify(analysis: Fresh, *, full: bool = True) -> dict[str, Any]:
    """The descriptor's `kind`, `id`, `inputs` and `settings`."""
    cells = len(analysis.events) * analysis.counts.conditions.height
    full = full and cells <= MOST_CELLS
    kind = analysis.kind if full and _fits_the_format(analysis, cells) else OWN + analysis.kind
    inputs, settings = (
        inputs_of(sides_of(analysis)) | {"counts": _counted(analysis)},
        _resolved(analysis, full),
    )
    name = artifact_id(kind, TOOL, __version__, inputs, settings)
    return {"kind": kind, "id": name, "inputs": inputs, "settings": settings}


def _fits_the_format(analysis: Fresh, cells: int) -> bool:
    """Prove opens `charts/<config_hash>/incidence-<event>.svg` for every cell, and those episodes of both runs."""
    from rundelta.report.charts.choosing import MOST_CURVES
    from rundelta.report.charts.subject import Subject

    study = analysis.study
    return (
        cells <= MOST_CURVES
        and study.has_outcomes
        and study.has_times
        and not (analysis.clusters or analysis.looks)
        and all(isinstance(run, Run) and not run.manifest.own.untimed for run in study.runs)
        and all(re.fullmatch("[0-9a-f]{16}", key) for key in analysis.counts.conditions["config_hash"])
        and all(event.labels == (Subject(analysis, event).file_name,) for event in analysis.outcomes.events)
    )


def sides_of(analysis: Fresh) -> Sides:
    if not (runs := analysis.stored_runs):
        raise InputError(
            "only a result of stored runs can be saved: add both with rundelta import or Store.add, and compare those"
        )
    before = len(analysis.study.members(0))
    return runs[:before], runs[before:]


def inputs_of(sides: Sides) -> dict[str, Any]:
    runs = [run for side in sides for run in side]
    group = {"before": len(sides[0])} if len(runs) > 2 else {}
    return {"runs": [run.id for run in runs], **group, "records": digest("".join(map(records_of, runs)))}


def records_of(run: Run) -> str:
    """Parts never change and are only ever added, so their sizes tell one state of a run from another."""
    manifest, environment = run.manifest, run.manifest.environment
    facts = {
        **manifest.model_dump(mode="json", include=_READ_FROM_MANIFEST),
        **manifest.own.model_dump(include={"has_times", "has_horizon", "pair_by", "censored"}),
        "threshold": environment.max_mde_accepted,
        "resumes": [bool(resume.get("after_comparison")) for resume in environment.resumes],
        "parts": sorted(size for size, _ in written_parts(run)),
        **({"lost_parts": True} if run.lost_parts else {}),
    }
    return digest(canonical_json(facts, escape=True))


def written_parts(run: Run) -> list[tuple[int, str | int]]:
    """The size of each part, and its digest or else its time, as it was written: `compact` changes neither."""
    inventory = Inventory.read(run.folder)
    if inventory and (inventory.merged or (inventory.complete and run.manifest.own.inventory)):
        parts = inventory.parts[: run.first_parts if run.is_merged else len(run.parts)]
        return [(part.bytes, part.sha256) for part in parts]
    return [(stat.st_size, stat.st_mtime_ns) for stat in run.part_stats]


def _counted(analysis: Fresh) -> str:
    """What the parts held, in case one was edited all the same. Sums differ in their last bits, so few are used."""
    grid = analysis.grid
    counts = [*grid.a, *grid.b, *((grid.pairs.n, grid.pairs.n10, grid.pairs.n01) if grid.pairs else ())]
    columns = [column.astype("<i8") for column in counts]
    if analysis.study.measures:
        columns += [np.nan_to_num(side).astype("<f4") for one in analysis.measures for side in one.values]
    return digest(b"".join(column.tobytes() for column in columns))


def _resolved(analysis: Fresh, full: bool) -> dict[str, Any]:
    """The settings as resolved, so that two ways of asking for one result give one artifact."""
    asked, events = analysis.settings, sorted(analysis.events, key=lambda event: event.name)
    return {
        "method": analysis.outcomes.method,
        "method_chosen": "named" if asked.method else "default",
        "events": [{"name": event.name, "kind": event.kind} for event in events],
        "q": asked.q,
        "power": asked.power,
        "horizon": analysis.study.horizon,
        **{name: getattr(asked, name) for name in (["fail_on"] if asked.fail_on else LAYERED)},
        "threshold": analysis.threshold,
        "scope": asked.scope,
        "margin": {name: float(f"{size:.9g}") for name, size in analysis.margins.items()},
        "errors": asked.errors,
        **{name: value for name, value in asked.asked().items() if name in DESIGN},
        **({"measures": list(map(str, analysis.study.measures))} if analysis.study.measures else {}),
        **({} if full else {"tables_only": True}),
    }
