"""What a stored run must satisfy. Each check yields a line per fault."""

import glob
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from rundelta.base.errors import RundeltaError, listing
from rundelta.base.text import counted
from rundelta.store import events
from rundelta.store.catalog import Catalog
from rundelta.store.engine import cursor, literal, query
from rundelta.store.evidence import read_attempts
from rundelta.store.inventory import part_faults
from rundelta.store.locks import undisturbed
from rundelta.store.parts import part_name, read_parts
from rundelta.store.run import Run, fetch


def unreadable(catalog: Catalog) -> dict[str, str]:
    """The runs whose manifest is damaged or lost, by id."""
    return catalog.unreadable


def _manifest(run: Run) -> Iterator[str]:
    path, declared = run.folder / "manifest.json", run.manifest.declared
    if run.manifest.run_id != run.id:
        yield f"{path} names the run {run.manifest.run_id!r}: give the folder that name again"
    if declared is None:
        return
    if both := sorted({*declared.failures} & {*declared.successes}):
        yield f"{path} declares {listing(both)} as both a failure and a success: give each one kind"
    if declared.outcomes and (
        odd := sorted({*declared.failures, *declared.successes} - {*declared.outcomes})
    ):
        yield f"{path} gives a kind to {listing(odd)} without declaring it among the outcomes: add it there"


def _parts(run: Run) -> list[str]:
    fetch([run])
    with undisturbed(run.root):
        if run.manifest.own.inventory and (faults := part_faults(run.folder, every_byte=True)):
            return faults
        return list(_episodes(run))


def _episodes(run: Run) -> Iterator[str]:
    if run.lost_parts:
        paths = (run.folder / "episodes" / part_name(number) for number in count())
        yield f"{next(path for path in paths if not path.exists())} is missing, and later parts exist: restore it"
    try:
        episodes, faults = _scan(run, run.parts)
    except RundeltaError as error:
        yield from [fault for part in run.parts for fault in _unreadable_part(run, part)] or [str(error)]
        return
    yield from faults
    if episodes < (logged := _logged_episodes(run.folder)):
        yield f"{run.folder} holds {counted(episodes, 'episode')} and logged {logged:,}: restore the lost parts"


def _scan(run: Run, parts: list[str]) -> tuple[int, list[str]]:
    """How many episodes these parts hold, and the rules that they break."""
    source, folder = read_parts([glob.escape(part) for part in parts]), run.folder / "episodes"
    with cursor() as connection:
        rows = connection.sql(
            query("verify/episodes", episodes=source, run_id=literal(run.manifest.run_id))
        ).fetchall()
        conditions = connection.sql(query("verify/conditions", episodes=source)).fetchall()
    faults = [
        f"{rule} in {counted(n, 'episode')}, first in {folder / part}" for rule, n, part, _ in rows if rule
    ]
    faults += [
        f"{rule} in {counted(n, 'condition')} of {folder}, first in {config}"
        for rule, n, config in conditions
    ]
    return sum(row[1] for row in rows), [f"{fault}: restore the run" for fault in faults]


def _unreadable_part(run: Run, part: str) -> Iterator[str]:
    try:
        _scan(run, [part])
    except RundeltaError as error:
        cause = str(error.__cause__).partition("\n")[0]
        yield f"{part} cannot be read ({cause}): restore it"


def _logged_episodes(folder: Path) -> int:
    """How many episodes were stored at least, by what the log says where a segment ends or starts."""
    keys = {"finished": "kept", "interrupted": "kept", "resumed": "already_stored"}
    try:
        counts = [
            event.detail.get(keys[event.kind]) for event in events.read_events(folder) if event.kind in keys
        ]
    except RundeltaError:  # the check of the log reports it
        return 0
    return max((n for n in counts if isinstance(n, int)), default=0)


def _events(run: Run) -> Iterator[str]:
    for fault in events.grammar_faults(events.read_events(run.folder)):
        yield f"{run.folder / events.NAME} {fault}"


def _evidence(run: Run) -> list[str]:
    read_attempts(run.folder)  # refuses a document that is invalid, or not bound to its Plan by digest
    return []


CHECKS = {"manifest": _manifest, "parts": _parts, "events": _events, "evidence": _evidence}
