"""What names an artifact: the records that it read, and the settings that change its result."""

from collections.abc import Mapping, Sequence
from typing import Any

from rundelta.base.canonical import canonical_json, digest
from rundelta.base.version import TOOL, __version__
from rundelta.decide.analysis import Analysis
from rundelta.store.descriptor import minor_version
from rundelta.store.run import Run

LAYERED = ("by", "depth", "permutations", "seed", "max_group_mde")  # the layered report's settings
_DESIGN = ("axes", "pair_by", "cluster", "where", "bins", "slice_by", "budget", "tolerate")
_READ_FROM_MANIFEST = {"run_id", "run_salt", "status", "t_unit", "axis_types", "declared"}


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


def identify(analysis: Analysis, runs: Sequence[Run], *, full: bool) -> dict[str, Any]:
    """The descriptor's `kind`, `id`, `inputs` and `settings`."""
    kind, settings = analysis.settings.kind, _resolved(analysis, full)
    inputs = inputs_of(runs) | {"counts": _counted(analysis)}
    name = artifact_id(kind, TOOL, __version__, inputs, settings)
    return {"kind": kind, "id": name, "inputs": inputs, "settings": settings}


def inputs_of(runs: Sequence[Run]) -> dict[str, Any]:
    return {"runs": [run.id for run in runs], "records": digest("".join(map(_records, runs)))}


def _records(run: Run) -> str:
    """Parts never change and are only ever added, so their sizes tell one state of a run from another."""
    manifest, environment = run.manifest, run.manifest.environment
    facts = {
        **manifest.model_dump(mode="json", include=_READ_FROM_MANIFEST),
        **manifest.own.model_dump(include={"has_times", "has_horizon", "pair_by", "censored"}),
        "threshold": environment.max_mde_accepted,
        "resumes": [bool(resume.get("after_comparison")) for resume in environment.resumes],
        "parts": sorted(stat.st_size for stat in run.part_stats),
        **({"lost_parts": True} if run.lost_parts else {}),
    }
    return digest(canonical_json(facts, escape=True))


def _counted(analysis: Analysis) -> str:
    """What the parts held, in case one was edited all the same."""
    grid = analysis.grid
    counts = [*grid.a, *grid.b, *((grid.pairs.n, grid.pairs.n10, grid.pairs.n01) if grid.pairs else ())]
    return digest(b"".join(column.astype("<i8").tobytes() for column in counts))


def _resolved(analysis: Analysis, full: bool) -> dict[str, Any]:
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
        "margin": analysis.margins,
        "errors": asked.errors,
        **{name: value for name, value in asked.asked().items() if name in _DESIGN},
        **({"measures": list(map(str, analysis.study.measures))} if analysis.study.measures else {}),
        **({} if full else {"tables_only": True}),
    }
