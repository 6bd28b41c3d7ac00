"""From a sweep's arguments to the run that it will write: new, resumed, or extending another."""

import inspect
import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rundelta.base.canonical import digest
from rundelta.base.errors import InputError, listing
from rundelta.base.secrets import without_secrets
from rundelta.base.text import printable
from rundelta.evidence.settings import Fingerprint, fingerprint, outline, safe
from rundelta.evidence.subjects import bound_arguments
from rundelta.readers.files.records import plain
from rundelta.recording.declarations import Declarations, named_parameters, positive
from rundelta.recording.resuming import own_notes, require_same
from rundelta.recording.sweeping.design import Condition, Design, Grid, Shard, read_grid
from rundelta.store.appender import stored_episodes
from rundelta.store.descriptor import timestamp
from rundelta.store.manifest import Manifest
from rundelta.store.run import Run

DEFAULT_REPLICATES = 20
MOST_LISTED = 10_000  # every command reads every manifest, so a larger grid is kept only as a digest


@dataclass(frozen=True)
class Related:
    """The stored runs that a sweep builds on."""

    resumed: Run | None
    extended: Run | None
    paired: Run | None

    @property
    def continued(self) -> Run | None:
        """The run whose experiment goes on, and so may not change."""
        return self.resumed or self.extended

    @property
    def model(self) -> Run | None:
        """The run that supplies what is not given."""
        return self.continued or self.paired


@dataclass(frozen=True)
class Plan:
    design: Design
    declarations: Declarations
    parameters: dict[str, Any]
    arguments: dict[str, Fingerprint]  # what the function carries
    manifest: Manifest
    sentences: list[str]  # what the design can detect, and what was inferred


def target_id(function: Any) -> str:
    """`module:name`"""
    while isinstance(function, partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def fingerprinted_arguments(function: Any) -> dict[str, Fingerprint]:
    return {name: fingerprint(value) for name, value in bound_arguments(function).items()}


def make_plan(
    root: Path,
    function: Callable[..., Any],
    related: Related,
    columns: Mapping[str, Any],
    *,
    grid: Grid | None,
    replicates: int | None,
    parameters: Mapping[str, Any] | None,
    name: str | None,
    salt: str | None,
    shard: Shard | None,
    retry_errors: bool,
) -> Plan:
    if not shard and (stored := own_notes(related.continued).get("shard")):
        shard = Shard(*stored)
    design = _design(grid, replicates, shard, related.model)
    parameters, inherited = _parameters(function, parameters, design.axes, related)
    declarations = Declarations.of(root, {**columns, "axes": design.axes}, related.model)
    arguments = fingerprinted_arguments(function)
    target = {"target_id": target_id(function), "axis_types": design.axis_types}
    planned = {"sweep": target | _as_planned(design, declarations)}
    notes = _notes(design, parameters, arguments)
    seeds = _salt(salt, related, f"{target['target_id']} {design.fingerprint}" if shard else None)
    manifest = declarations.manifest(name, notes, run_salt=seeds, environment=planned, **target)
    if run := related.continued:
        declarations.require_as_in(run)
        _require_same_experiment(run, manifest, function, same_grid=bool(related.resumed or shard))
    if related.resumed:
        _require_resumable(related.resumed, design)
        manifest = related.resumed.manifest.model_copy(deep=True)
        manifest.environment = manifest.environment.model_copy(update=planned)
        add_notes(manifest, budget=design.total)
    elif related.extended:
        _extend(manifest, related.extended, design, retry_errors)
    sentences = [_described(design, declarations, paired=bool(related.paired or salt)), *inherited]
    if shard:
        sentences.append(
            f"Shard {shard.number}/{shard.total} runs {design.share:,} of them, with salt {seeds}."
        )
    return Plan(design, declarations, parameters, arguments, manifest, sentences)


def add_notes(manifest: Manifest, **notes: Any) -> None:
    for key, value in notes.items():
        setattr(manifest.own, key, value)


def _design(grid: Grid | None, replicates: int | None, shard: Shard | None, model: Run | None) -> Design:
    notes, planned = own_notes(model), model.manifest.sweep if model else {}
    if grid is not None:
        points, counts = read_grid(grid)
        if replicates is not None and None not in counts:
            raise InputError("the grid gives every condition its replicates: leave out `replicates`")
    elif model and "grid" in notes.get("not_kept", ()):
        raise InputError(f"run {model.name!r} could keep only an outline of its grid: give that again")
    elif points := planned.get("configs"):
        counts = [None] * len(points)
    else:
        raise InputError("the sweep has no grid: give one, with --axis task=search,refund or {'task': [...]}")
    usual = planned.get("replicates", DEFAULT_REPLICATES) if replicates is None else replicates
    if replicates is None and (own := notes.get("replicates")):  # the model's conditions had their own counts
        pairs, usual = zip(points, counts, strict=True), DEFAULT_REPLICATES
        counts = [own.get(Condition.of(point).hash) if one is None else one for point, one in pairs]
    return Design.of(points, [positive("replicates", usual if one is None else one) for one in counts], shard)


def _parameters(
    function: Callable[..., Any], given: Mapping[str, Any] | None, axes: list[str], related: Related
) -> tuple[dict[str, Any], list[str]]:
    """Those given, over those of the model run; and sentences on what a paired run supplied."""
    given, run = named_parameters({} if given is None else given), related.model
    if not run:
        return given, []
    notes = own_notes(run)
    others = {name: value for name, value in notes.get("parameters", {}).items() if name not in given}
    unused = (
        [] if related.continued else [name for name in others if name in axes or not _takes(function, name)]
    )
    taken = {name: value for name, value in others.items() if name not in unused}
    if lost := [
        name for name in taken if {"parameters", f"parameter {name}"} & set(notes.get("not_kept", ()))
    ]:
        raise InputError(
            f"run {run.name!r} could keep only an outline of its parameters: give {listing(lost)} again"
        )
    sentences = []
    if taken and not related.continued:
        shown = ", ".join(f"{name}={safe(name, value)!r:.60}" for name, value in taken.items())
        sentences.append(f"Parameters as in {run.name!r}: {shown}.")
    if unused:
        sentences.append(f"Not passed, as this sweep has no free keyword for them: {listing(unused)}.")
    return taken | given, sentences


def _takes(function: Callable[..., Any], name: str) -> bool:
    """Whether a keyword is accepted, and would not override what `functools.partial` fixed."""
    with suppress(ValueError):  # compiled code may not say
        try:
            inspect.signature(function).bind_partial(**{name: None})
        except TypeError:
            return False
    return name not in bound_arguments(function)


def _salt(given: str | None, related: Related, common: str | None) -> str:
    """`common` is what the shards of one sweep can each work out alone."""
    if twin := related.paired:
        if twin.manifest.backend.startswith("import") or twin.manifest.own.written_by == "record":
            raise InputError(f"run {twin.name!r} did not get its seeds from a sweep: leave out pair_with")
        if given is not None:
            raise InputError("salt and pair_with both choose the seeds: give one of them")
    if given is not None:
        return printable(given)
    if run := twin or related.continued:
        return run.manifest.run_salt
    return digest(printable(common))[:16] if common else secrets.token_hex(8)


def _described(design: Design, declarations: Declarations, *, paired: bool) -> str:
    if not declarations.columns.needs_outcome:  # what a measure can show depends on its spread
        return design.size
    events = len(declarations.kept["success"] + declarations.kept["failures"] + declarations.kept["measures"])
    return design.describe(design.limits(max(1, events), paired))


def _notes(design: Design, parameters: dict[str, Any], arguments: dict[str, Fingerprint]) -> dict[str, Any]:
    """For `environment.rundelta`. `not_kept` names what cannot be given back as the function had it."""
    is_listed = len(design.values) <= MOST_LISTED
    whole = {name for name, value in parameters.items() if _is_json(value) and safe(name, value) == value}
    not_kept = [f"parameter {name}" for name in parameters if name not in whole]
    if not (is_listed and _is_json(design.values) and without_secrets(design.values) == design.values):
        not_kept.append("grid")
    notes: dict[str, Any] = {
        "written_by": "sweep",
        "grid": design.fingerprint,
        "budget": design.total,
        "parameters": {
            name: one if name in whole else outline(name, one) for name, one in parameters.items()
        },
        "arguments": {name: one.text for name, one in arguments.items()},
        "not_kept": not_kept,
    }
    if is_listed and not design.is_even:
        notes["replicates"] = dict(zip((one.hash for one in design.conditions), design.counts, strict=True))
    if design.shard:
        notes |= {"shard": list(design.shard), "shard_episodes": design.share}
    return notes


def _as_planned(design: Design, declarations: Declarations) -> dict[str, Any]:
    is_listed = len(design.values) <= MOST_LISTED
    return {
        "configs": json.loads(json.dumps(without_secrets(design.values), default=plain))
        if is_listed
        else None,
        "replicates": design.replicates,
        "t_unit": declarations.kept["time_unit"] or "episode",
        "retain_traces_for": None,
        "duplicates_dropped": design.duplicates,
    }


def _is_json(value: Any) -> bool:
    """Whether JSON gives it back as it is, unlike a tuple or an enum."""
    try:
        return repr(json.loads(json.dumps(value, allow_nan=False))) == repr(value)
    except (TypeError, ValueError, RecursionError):
        return False


def _require_same_experiment(run: Run, wanted: Manifest, function: Any, *, same_grid: bool) -> None:
    def identity(manifest: Manifest) -> dict[str, Any]:
        own = {key: getattr(manifest.own, key, None) for key in ["shard", *["grid"] * same_grid]}
        return {"the function": manifest.target_id, "the seeds of salt": manifest.run_salt} | own

    before, now = own_notes(run), wanted.own.model_dump()
    require_same(run, identity(run.manifest), identity(wanted))
    require_same(run, before["parameters"], now["parameters"], "parameter")
    if "arguments" not in before:
        old = _arguments_digest(function, run.manifest.run_salt)
        require_same(run, {"bound arguments": before.get("bound_arguments")}, {"bound arguments": old})
    elif now["arguments"] != before.get("arguments_left"):  # an object may change as it runs episodes
        require_same(run, before["arguments"], now["arguments"], "the argument")


def _arguments_digest(function: Any, salt: str) -> str | None:
    """All that a run of release 0.1 knows of what `functools.partial` fixed."""
    if not isinstance(function, partial):
        return None
    bound = [function.args, sorted(function.keywords.items())]
    return digest(salt + json.dumps(bound, default=lambda item: type(item).__name__, skipkeys=True))[:8]


def _require_resumable(run: Run, design: Design) -> None:
    before = run.manifest.sweep["replicates"]
    if design.replicates < before:
        raise InputError(f"run {run.name!r} began with {before:,} replicates: ask for at least as many")
    if design.replicates > before and run.manifest.own.stopping:
        raise InputError(f"run {run.name!r} has a budget of {before:,} replicates: keep it, or start again")
    if design.replicates > before and run.manifest.status == "complete":
        raise InputError(
            f"run {run.name!r} is complete and takes no more replicates: start from it with --extend"
        )


def _extend(manifest: Manifest, source: Run, design: Design, retry_errors: bool) -> None:
    stored = stored_episodes(source)
    if not design.holds(stored):
        raise InputError(
            f"run {source.name!r} has episodes outside this design: keep all its conditions and replicates"
        )
    own = source.manifest.own
    add_notes(manifest, extends=source.id, retry_errors=retry_errors)
    add_notes(manifest, labels=list(own.labels), has_outcomes=own.has_outcomes)
    manifest.environment.resumes = [dict(entry) for entry in source.manifest.environment.resumes]
    episodes = int(stored["replicates"].list.len().sum())
    if design.total > own_notes(source).get("budget", episodes):
        # Whoever asks for more than was planned has had the result to look at, which bends error rates.
        sizes = {"episodes_before": episodes, "episodes_after": design.total}
        sizes |= {
            "replicates_before": source.manifest.sweep["replicates"],
            "replicates_after": design.replicates,
        }
        marks = {"after_comparison": True, "extended": True}
        manifest.environment.resumes.append({"at": timestamp(), **sizes, **marks})
    elif own.stopping:  # going on from a stop is no second chance
        add_notes(manifest, stopping=own.stopping)
