"""A table or harness log as stored runs."""

import glob
import re
import shutil
import tempfile
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rundelta.base.durable import locked, make_folders
from rundelta.base.errors import InputError, StoreError
from rundelta.base.text import printable
from rundelta.readers.columns import Columns, is_finite
from rundelta.readers.files.table import BATCH_ROWS
from rundelta.readers.labels import Labels, require_seen
from rundelta.readers.tables import provenance
from rundelta.readers.tables.episodes import Episodes, RunBuilder, Vocabulary
from rundelta.readers.tables.inputs import open_inputs
from rundelta.readers.tables.parts import write_part
from rundelta.readers.tables.runs import read_runs
from rundelta.store.catalog import Catalog
from rundelta.store.engine import connect, query, read_parts, refusals
from rundelta.store.manifest import Manifest
from rundelta.store.run import Run
from rundelta.store.writer import new_run, part_name

if TYPE_CHECKING:
    from rundelta.evidence import Capture

_WRITERS = 2

Progress = Callable[[int], object]


@dataclass(frozen=True)
class Imported(Run):
    """A run that was just stored, and what was read into it."""

    conditions: int
    outcomes: dict[str, int]
    errors: int
    notes: list[str]

    @property
    def episodes(self) -> int:
        return sum(self.outcomes.values()) + self.errors


class _Scratch:
    """Where parts wait, outside the store. They are written beside the reading, a few at a time."""

    def __init__(
        self, folder: Path, pool: ThreadPoolExecutor, taken: set[str], progress: Progress | None
    ) -> None:
        self.folder, self.pool, self.taken, self.progress = folder, pool, taken, progress
        self.waiting, self.episodes = deque[Future[None]](), 0

    def new_id(self, run: RunBuilder) -> str:
        while (run_id := run.manifest().run_id) in self.taken:  # ids within a second have only 16 random bits
            pass
        self.taken.add(run_id)
        return run_id

    def write(self, path: Path, episodes: Episodes, *details: Any) -> None:
        self.waiting.append(self.pool.submit(write_part, path, episodes, *details))
        self.wait(left=_WRITERS)
        self.episodes += len(episodes.condition)
        if self.progress:
            self.progress(self.episodes)

    def wait(self, left: int = 0) -> None:
        while len(self.waiting) > left:
            self.waiting.popleft().result()


class _Draft:
    """A run whose parts stay in scratch until every row of the source has been accepted."""

    def __init__(self, run: RunBuilder, scratch: _Scratch) -> None:
        self.run, self.scratch, self.id, self.parts = run, scratch, scratch.new_id(run), list[Path]()

    def take(self, episodes: Episodes) -> None:
        run = self.run
        self.parts.append(self.scratch.folder / f"{self.id}.{len(self.parts)}")
        labels = list(run.outcomes.counts)
        self.scratch.write(self.parts[-1], episodes, self.id, run.conditions.table, labels, run.columns)

    def require_unique_keys(self) -> None:
        if not self.run.replicates.may_repeat:
            return
        parts = read_parts([glob.escape(str(part)) for part in self.parts])
        with connect() as connection, refusals():
            connection.execute("SET memory_limit = '400MB'")
            repeats = connection.sql(query("readers/repeated_key", episodes=parts)).fetchall()
        for config_hash, key in repeats:
            self.run.refuse_repeat(
                self.run.conditions.table.filter(config_hash=config_hash)["config"][0], key
            )

    def manifest(self, threshold: float | None) -> Manifest:
        return self.run.manifest(threshold).model_copy(update={"run_id": self.id})

    def imported(self, stored: Run) -> Imported:
        outcomes = self.run.outcomes
        read = len(self.run.conditions), dict(outcomes.counts.most_common()), outcomes.errors, self.run.notes
        return Imported(stored.root, stored.id, stored.name, stored.manifest, *read)


def add(
    root: Path,
    source: Any,
    columns: Columns,
    name: str | None = None,
    *,
    threshold: float | None = None,
    apart: bool = False,
    progress: Progress | None = None,
) -> list[Imported]:
    """Store the runs of a frame, a file, a folder or a list of files. A refusal changes nothing.

    A run is called `name`, or else after its file; of several, each is `name/` and its own name.
    Several files are one run unless kept `apart`. `progress` is told how many episodes have been read.
    """
    if threshold is not None and not (is_finite(threshold) and 0 < threshold <= 1):
        raise InputError(f"the threshold is {threshold!r}: give a share above 0 and at most 1, such as 0.1")
    earlier = stored_runs(root)
    if name is not None:
        require_free([name], earlier, root)
    inputs = open_inputs(source, columns, "the table", BATCH_ROWS, apart=apart)
    vocabulary = stored_vocabulary(earlier)
    with tempfile.TemporaryDirectory(prefix="rundelta-") as folder, ThreadPoolExecutor(_WRITERS + 1) as pool:
        scratch = _Scratch(Path(folder), pool, {run.id for run in earlier}, progress)
        given = {tuple(one.paths) for one in inputs}
        captures = {paths: pool.submit(provenance.capture, list(paths)) for paths in given}
        drafts = read_runs(inputs, vocabulary, lambda run: _Draft(run, scratch), everything=True)
        scratch.wait()
        seen = {label for draft in drafts for label in draft.run.outcomes.counts}
        require_seen(columns, seen, vocabulary.labels.earlier.values(), inputs[0].origin, alone=True)
        for draft in drafts:
            draft.require_unique_keys()
            if name is not None:
                draft.run.name = name if len(drafts) == 1 else f"{name}/{draft.run.name}"
        return _publish(root, drafts, threshold, {paths: done.result() for paths, done in captures.items()})


def _publish(
    root: Path, drafts: list[_Draft], threshold: float | None, captures: "dict[tuple[Path, ...], Capture]"
) -> list[Imported]:
    names = [draft.run.name for draft in drafts if draft.run.name]
    for name, uses in Counter(names).items():
        if uses > 1:
            raise InputError(
                f"{uses} runs would be called {name!r}: import each file with a --name of its own"
            )
    require_free(names, [], root)
    make_folders(root)
    with locked(root), ExitStack() as staged:
        require_free(names, stored_runs(root), root)
        for draft in drafts:
            if (root / draft.id).exists():  # its parts hold the id, so it cannot draw another
                raise StoreError(f"another writer has just taken the run id {draft.id}: import again")
        for draft in drafts:
            folder = staged.enter_context(new_run(root, draft.manifest(threshold)))
            provenance.write(folder, captures[tuple(draft.run.source.paths)])
            for number, part in enumerate(draft.parts):
                shutil.move(part, folder / "episodes" / part_name(number))
    stored = {run.id: run for run in stored_runs(root)}
    return [draft.imported(stored[draft.id]) for draft in drafts]


def stored_runs(root: Path) -> list[Run]:
    return Catalog.read(root).runs if root.exists() else []


def require_free(names: list[str], runs: list[Run], root: Path) -> None:
    taken = {name for run in runs for name in (run.id, run.name, run.manifest.name)}
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"{name!r:.80} cannot name a run: give text")
        if name in taken:
            raise InputError(f"{root} already has a run {name!r}: give another --name")
        if re.fullmatch(r"latest|previous|#\d+|\s*", name) or printable(name) != name:
            raise InputError(
                f"{name!r} cannot name a run, as it is blank, unprintable or a position: give another --name"
            )


def stored_vocabulary(runs: list[Run]) -> Vocabulary:
    """The spellings of a store's runs, which a new run follows."""
    labels, ids = [], {}
    for manifest in (run.manifest for run in runs):
        own, declared = manifest.own, manifest.declared
        labels += [*declared.outcomes, *declared.failures, *declared.successes] if declared else []
        labels += own.labels
        for axis, spellings in own.ids.items():
            ids.setdefault(axis, set()).update(spellings)
    return Vocabulary(Labels.after(labels), ids)
