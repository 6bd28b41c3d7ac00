"""A table or harness log as stored runs."""

import glob
import shutil
import tempfile
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duckdb import DuckDBPyConnection

from rundelta.base.errors import InputError, StoreError
from rundelta.readers.columns import Columns, is_finite
from rundelta.readers.files.table import BATCH_ROWS
from rundelta.readers.labels import Labels, require_seen
from rundelta.readers.tables import provenance
from rundelta.readers.tables.episodes import Episodes, RunBuilder, Vocabulary
from rundelta.readers.tables.inputs import open_inputs
from rundelta.readers.tables.parts import Written, kept_columns, write_part
from rundelta.readers.tables.runs import read_runs
from rundelta.store.catalog import Catalog, require_free
from rundelta.store.engine import cursor, query
from rundelta.store.locks import naming
from rundelta.store.manifest import Kept, Manifest
from rundelta.store.parts import part_name, read_parts
from rundelta.store.run import Run
from rundelta.store.writer import new_run
from rundelta.summaries.events import ways_to_fail
from rundelta.summaries.storing import summarise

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
        self.waiting, self.episodes = deque[Future[Written]](), 0
        # By input and run, the kept columns of one whose batches a first reading typed in different ways.
        self.settled: dict[tuple[int, str], dict[str, Kept]] = {}

    def new_id(self, run: RunBuilder) -> str:
        while (run_id := run.manifest().run_id) in self.taken:  # ids within a second have only 16 random bits
            pass
        self.taken.add(run_id)
        return run_id

    def write(self, path: Path, episodes: Episodes, *details: Any) -> Future[Written]:
        self.waiting.append(written := self.pool.submit(write_part, path, episodes, *details))
        self.wait(left=_WRITERS)
        self.episodes += len(episodes.condition)
        if self.progress:
            self.progress(self.episodes)
        return written

    def wait(self, left: int = 0) -> None:
        while len(self.waiting) > left:
            self.waiting.popleft().result()


class _Draft:
    """A run whose parts stay in scratch until every row of the source has been accepted."""

    def __init__(self, run: RunBuilder, scratch: _Scratch) -> None:
        self.run, self.scratch, self.id, self.parts = run, scratch, scratch.new_id(run), list[Path]()
        self._key, self._written = (id(run.source.tables), run.name), list[Future[Written]]()

    def take(self, episodes: Episodes) -> None:
        run, folder = self.run, self.scratch.folder / self.id
        folder.mkdir(exist_ok=True)
        self.parts.append(folder / part_name(len(self.parts)))
        details = (
            run.conditions.table,
            list(run.outcomes.counts),
            run.columns,
            self.scratch.settled.get(self._key, {}),
        )
        self._written.append(self.scratch.write(self.parts[-1], episodes, self.id, *details))

    @property
    def written(self) -> list[Written]:
        return [one.result() for one in self._written]

    def settle(self) -> bool:
        """Whether every part gives each kept column one type, as it will in another reading if not."""
        self.kept, agreed = kept_columns(self.written)
        self.scratch.settled[self._key] = self.kept
        return agreed

    def is_stored_as(self, run: Run, threshold: float | None) -> bool:
        """Whether a stored run has these very episodes, read in the same way."""
        salt = set() if self.run.columns.key else {"run_salt"}
        aside: Any = dict.fromkeys({"run_id", "created_at", "produced_by", *salt}, True)
        aside["environment"] = {"rundelta": {"inventory", "tags"}}
        if self.manifest(threshold).model_dump(exclude=aside) != run.manifest.model_dump(exclude=aside):
            return False
        with cursor() as connection:
            both = self.relation(connection), run.relation(connection)
            ours, theirs = (connection.sql(query("verify/content", episodes=one)).fetchall() for one in both)
        return ours == theirs

    def relation(self, connection: DuckDBPyConnection) -> str:
        return read_parts([glob.escape(str(part)) for part in self.parts])

    def manifest(self, threshold: float | None) -> Manifest:
        manifest = self.run.manifest(threshold).model_copy(update={"run_id": self.id})
        manifest.own.kept = self.kept
        return manifest

    def imported(self, stored: Run) -> Imported:
        outcomes, notes = self.run.outcomes, self.run.notes
        notes += ["It was stored already, with the same episodes."] if stored.id != self.id else []
        read = len(self.run.conditions), dict(outcomes.counts.most_common()), outcomes.errors, notes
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
        for _ in range(2):
            scratch.episodes = 0
            drafts = read_runs(inputs, vocabulary, lambda run: _Draft(run, scratch), everything=True)
            scratch.wait()
            if all([draft.settle() for draft in drafts]):  # noqa: C419 (every draft must settle)
                break
        seen = {label for draft in drafts for label in draft.run.outcomes.counts}
        known = {*vocabulary.labels.earlier.values(), *ways_to_fail(*(one.harness for one in inputs))}
        require_seen(columns, seen, known, inputs[0].origin, alone=True)
        for draft in drafts:
            draft.run.require_unique_keys(draft.relation)
            if name is not None:
                draft.run.name = name if len(drafts) == 1 else f"{name}/{draft.run.name}"
        runs = _publish(root, drafts, threshold, {paths: done.result() for paths, done in captures.items()})
    for run in runs:
        summarise(run)
    return runs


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
    with naming(root, names), ExitStack() as staged:
        # Several runs enter one by one, so a kill can leave the first few. Then the same import adds the rest.
        earlier = stored_runs(root)
        named = {run.manifest.name: run for run in earlier} if len(drafts) > 1 else {}
        ids = {
            draft: run.id
            for draft in drafts
            if (run := named.get(draft.run.name)) and draft.is_stored_as(run, threshold)
        }
        new = {draft: draft.manifest(threshold) for draft in drafts if draft not in ids}
        require_free([draft.run.name for draft in new if draft.run.name], earlier, root)
        for draft in new:
            if (root / draft.id).exists():  # its parts hold the id, so it cannot draw another
                raise StoreError(f"another writer has just taken the run id {draft.id}: import again")
        for draft, manifest in reversed(new.items()):  # the stack ends them last first
            folder = staged.enter_context(new_run(root, manifest, [one.part for one in draft.written]))
            provenance.write(folder, captures[tuple(draft.run.source.paths)])
            for part in draft.parts:
                shutil.move(part, folder / "episodes" / part.name)
    stored = {run.id: run for run in stored_runs(root)}
    return [draft.imported(stored[ids.get(draft, draft.id)]) for draft in drafts]


def stored_runs(root: Path) -> list[Run]:
    return Catalog.read(root, missing_ok=True).runs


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
