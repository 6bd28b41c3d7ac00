"""From a sweep's arguments to the run that it will write, new or resumed."""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rundelta.base.canonical import digest
from rundelta.base.errors import InputError
from rundelta.base.text import printable
from rundelta.readers.files.records import plain
from rundelta.recording.setup import Declarations, own_notes, require_same
from rundelta.recording.sweeping.design import Design, Grid
from rundelta.store.manifest import Manifest
from rundelta.store.run import Run

DEFAULT_REPLICATES = 20
MOST_LISTED = 10_000  # every command reads every manifest, so a larger grid is kept only as a digest


@dataclass(frozen=True)
class Plan:
    design: Design
    declarations: Declarations
    parameters: dict[str, Any]
    manifest: Manifest
    sentence: str  # what the design can detect


def target_id(function: Any) -> str:
    """`module:name`"""
    while isinstance(function, partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def swept(run: Run | None) -> dict[str, Any]:
    """The format's record of a sweep as it was planned, whichever tool ran it."""
    extra = run.manifest.environment.model_extra if run else None
    return (extra or {}).get("sweep") or {}


def make_plan(
    root: Path,
    function: Callable[..., Any],
    grid: Grid | None,
    replicates: int | None,
    parameters: Mapping[str, Any] | None,
    columns: Mapping[str, Any],
    *,
    name: str | None,
    salt: str | None,
    earlier: Run | None,
    twin: Run | None,
) -> Plan:
    """What is not given comes from the run to resume (`earlier`), or else the one to pair with (`twin`)."""
    like = earlier or twin
    paired, salt = bool(twin or salt), _salt(salt, twin, earlier)
    if grid is None and (grid := _inherited(like, "grid", swept(like).get("configs"))) is None:
        raise InputError("the sweep has no grid: give one, with --axis task=search,refund or {'task': [...]}")
    if parameters is None:
        parameters = _inherited(earlier, "parameters", own_notes(earlier).get("parameters", {}))
    if not isinstance(parameters, Mapping):
        raise InputError(f"the parameters are {parameters!r:.80}: give a dict, such as {{'retries': 2}}")
    if replicates is None:
        replicates = swept(like).get("replicates", DEFAULT_REPLICATES)
    design, parameters = Design.of(grid, replicates), dict(parameters)
    declarations = Declarations.of(root, {**columns, "axes": design.axes}, like)
    limits = design.limits(max(1, len(declarations.kept["success"] + declarations.kept["failures"])), paired)
    notes = {
        "written_by": "sweep",
        "grid": design.fingerprint,
        "parameters": _as_json(parameters),
        "bound_arguments": _bound_arguments(function, salt),
        "not_kept": _not_kept(design, parameters),
    }
    target = {"target_id": target_id(function), "axis_types": design.axis_types}
    environment = {"sweep": target | _as_planned(design, declarations)}
    manifest = declarations.manifest(name, notes, run_salt=salt, environment=environment, **target)
    if earlier:
        _require_resumable(earlier, manifest, design)
        manifest = earlier.manifest.model_copy(deep=True)
        manifest.environment = manifest.environment.model_copy(update=environment)
    return Plan(design, declarations, parameters, manifest, design.describe(limits))


def _salt(given: str | None, twin: Run | None, earlier: Run | None) -> str:
    if twin and (twin.manifest.backend.startswith("import") or own_notes(twin).get("written_by") == "record"):
        raise InputError(f"run {twin.name!r} did not get its seeds from a sweep: leave out pair_with")
    if twin and given is not None:
        raise InputError("salt and pair_with both choose the seeds: give one of them")
    if given is not None:
        return printable(given)
    return run.manifest.run_salt if (run := twin or earlier) else secrets.token_hex(8)


def _not_kept(design: Design, parameters: dict[str, Any]) -> list[str]:
    """What the manifest cannot give back as the function had it: JSON turns a tuple into a list."""
    grid = len(design.values) <= MOST_LISTED and repr(_as_json(design.values)) == repr(design.values)
    kept = {"grid": grid, "parameters": repr(_as_json(parameters)) == repr(parameters)}
    return [setting for setting, is_kept in kept.items() if not is_kept]


def _inherited(run: Run | None, setting: str, value: Any) -> Any:
    if run and setting in own_notes(run).get("not_kept", ()):
        raise InputError(f"run {run.name!r} could keep only an outline of its {setting}: give that again")
    return value


def _as_planned(design: Design, declarations: Declarations) -> dict[str, Any]:
    return {
        "configs": _as_json(design.values) if len(design.values) <= MOST_LISTED else None,
        "replicates": design.replicates,
        "t_unit": declarations.kept["time_unit"] or "episode",
        "retain_traces_for": None,
        "duplicates_dropped": design.duplicates,
    }


def _as_json(value: Any) -> Any:
    def strictly(item: Any) -> Any:
        if (simple := plain(item)) is item:
            raise TypeError(f"a {type(item).__name__} is not JSON")
        return simple

    try:
        return json.loads(json.dumps(value, default=strictly, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"a parameter or axis value cannot be stored ({error}): bind it with functools.partial instead"
        ) from None


def _bound_arguments(function: Any, salt: str) -> str | None:
    """A short digest of what `functools.partial` fixed, which may be secret. An object counts as its type."""
    if not isinstance(function, partial):
        return None
    bound = [function.args, sorted(function.keywords.items())]
    return digest(salt + json.dumps(bound, default=lambda item: type(item).__name__, skipkeys=True))[:8]


def _identity(manifest: Manifest) -> dict[str, Any]:
    notes = manifest.own.model_extra or {}
    fixed = {key: notes.get(key) for key in ("grid", "parameters", "bound_arguments")}
    return (
        {"the function": manifest.target_id, "the seeds of salt": manifest.run_salt}
        | fixed
        | notes["declarations"]
    )


def _require_resumable(earlier: Run, wanted: Manifest, design: Design) -> None:
    require_same(earlier, _identity(earlier.manifest), _identity(wanted))
    before = swept(earlier)["replicates"]
    if design.replicates < before:
        raise InputError(f"run {earlier.name!r} began with {before:,} replicates: ask for at least as many")
    if design.replicates > before and earlier.manifest.status == "complete":
        raise InputError(f"run {earlier.name!r} is complete and takes no more replicates: start a new run")
