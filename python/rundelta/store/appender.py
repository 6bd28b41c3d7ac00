"""Writing a run while it happens: one writer at a time, in the event grammar, ready to be killed."""

from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import monotonic

import polars as pl

from rundelta.base.durable import remove_stages, write_file
from rundelta.base.errors import StoreError, first_line
from rundelta.evidence import Capture
from rundelta.store import buckets, evidence
from rundelta.store.catalog import Catalog
from rundelta.store.descriptor import register_writer, timestamp
from rundelta.store.engine import cursor, query
from rundelta.store.events import ENDINGS, append_event, end_torn_line, last_kind, read_events
from rundelta.store.flusher import Flusher
from rundelta.store.inventory import Inventory, Part, take_stock
from rundelta.store.locks import holding, naming
from rundelta.store.manifest import Manifest
from rundelta.store.results import results_of
from rundelta.store.run import Run
from rundelta.store.writer import new_run, with_free_id

_PEEKED = "This run was compared before it was complete, so growing past its plan makes its intervals wider."


def stored_episodes(run: Run) -> pl.DataFrame:
    """For each condition of a run: its `config_hash`, its list of `replicates`, and how many `errored`."""
    with cursor() as connection:
        return connection.sql(query("recording/stored", episodes=run.relation(connection))).pl()


def _save_manifest(run: Run) -> None:
    write_file(run.folder / "manifest.json", run.manifest.to_json())
    buckets.publish(run.folder)


class Segment:
    """One writer's turn at a run, from `started` or `resumed` to `finished` or `interrupted`."""

    def __init__(self, run: Run, stored: pl.DataFrame, total: int | None) -> None:
        self.run, self.stored, self.total = run, stored, total
        self.cautions: list[str] = []
        self.done = int(stored["replicates"].list.len().cast(pl.Int64).sum())
        self.errored = int(stored["errored"].sum())
        self._parts = take_stock(run.folder)
        self._reported, self._amended = monotonic(), False

    def reopen(self) -> None:
        """List the parts that a killed writer left, and admit more."""
        Inventory(parts=self._parts, complete=False).save(self.run.folder)
        self.run.manifest.own.inventory = True

    def amended(self) -> None:
        """Say that the manifest has changed. It is saved ahead of the episodes that it describes."""
        self._amended = True

    def note(self, sentence: str) -> None:
        append_event(self.run.folder, "note", sentence=sentence)

    @contextmanager
    def writing(self, capture: Capture, attempt: int) -> Generator["Segment"]:
        """Take episodes through `flusher`; on the way out, store what is left and say how it ended."""
        self.flusher = Flusher(self.run, self._save_amendments, self._count)
        try:
            try:
                yield self
            finally:
                self.flusher.close()
        except BaseException as error:
            with suppress(OSError):  # on a full disk, the first failure is the one to tell
                self._end(capture, attempt, error)
            raise
        self._end(capture, attempt, None)

    def _save_amendments(self) -> None:
        if self._amended:
            self._amended = False
            try:
                _save_manifest(self.run)
            except OSError:
                self._amended = True
                raise

    def _count(self, part: Part, errored: int) -> None:
        self._parts.append(part)
        self.done, self.errored = self.done + part.rows, self.errored + errored
        if monotonic() - self._reported >= 1:
            self._report()

    def _report(self) -> None:
        counts = {"done": self.done, "kept": self.done - self.errored, "errored": self.errored}
        append_event(self.run.folder, "progress", **counts, total=self.total or self.done)
        self._reported = monotonic()

    def _end(self, capture: Capture, attempt: int, error: BaseException | None) -> None:
        folder, manifest = self.run.folder, self.run.manifest
        complete = error is None and self.total in (None, self.done)
        failed = error is not None and not isinstance(error, KeyboardInterrupt)
        observed = capture.finish(
            "success" if complete else "failed" if failed else "cancelled",
            metrics={"episodes": self.done, "errored": self.errored},
            diagnostics=[] if complete else ["execution_exception" if failed else "execution_cancelled"],
        )
        evidence.write_run(folder, attempt, observed)
        Inventory(parts=self._parts, complete=complete).save(folder)
        manifest.own.inventory = True
        if complete:  # until then, a writer that knows nothing of this key may add columns
            manifest.own.kept = Run(self.run.root, self.run.id, self.run.name, manifest).kept_columns
        self._report()
        manifest.status = "complete" if complete else "partial"
        ending = {"status": manifest.status, "kept": self.done - self.errored}
        cause = {"error": f"{type(error).__name__}: {first_line(error)}"} if error and failed else {}
        append_event(folder, "finished" if complete else "interrupted", **ending, **cause)
        for resume in manifest.environment.resumes[-1:]:
            resume["episodes_after"] = self.done
        # Last, since a complete run takes no more writes.
        _save_manifest(self.run)


@contextmanager
def starting(
    root: Path, manifest: Manifest, capture: Capture, total: int | None = None
) -> Generator[Segment]:
    """Begin a new run. It is complete if the block ends normally, with `total` episodes if that is given."""
    nothing = pl.DataFrame(schema={"config_hash": str, "replicates": list[int], "errored": int})
    with ExitStack() as held:
        with naming(root, [manifest.name]), ExitStack() as staged:
            held.enter_context(buckets.writing(root / with_free_id(root, manifest).run_id))
            folder = staged.enter_context(new_run(root, manifest))
            run = Run(root, manifest.run_id, manifest.name or manifest.run_id, manifest)
            if manifest.name and any(other.manifest.name == run.name for other in Catalog.read(root).runs):
                raise StoreError(f"another writer has just started a run {run.name!r}: give another name")
            held.enter_context(holding(folder))  # the lock moves with the folder, so the run is never free
            attempt = evidence.write_plan(folder, capture.plan)
            plan = {"rollouts": total or 0, "backend": manifest.backend, "cost": "$0 (local)"}
            append_event(folder, "planned", run_id=run.id, **plan)
            append_event(folder, "started", run_id=run.id)
        with Segment(run, nothing, total).writing(capture, attempt) as segment:
            yield segment


@contextmanager
def resuming(
    seen: Run, manifest: Manifest, capture: Capture, total: int | None = None, **resume: int
) -> Generator[Segment]:
    """Go on with a partial run, under `manifest`; `resume` adds keys to its entry in `resumes`."""
    with holding(seen.folder):
        if seen.afresh().manifest != seen.manifest:
            raise StoreError(f"run {seen.id} was written to just now: resume it again")
        run = Run(seen.root, seen.id, seen.name, manifest)
        segment = Segment(run, stored_episodes(run), total)
        compared = bool(results_of(run.root, [run.id]))  # episodes added after a look bend the error rates
        segment.cautions = [_PEEKED] if compared else []
        register_writer(run.root)
        _clear_up(segment)
        segment.reopen()
        entry = {"at": timestamp(), "episodes_before": segment.done, "episodes_after": total or segment.done}
        manifest.environment.resumes.append(entry | resume | {"after_comparison": compared})
        _save_manifest(run)
        attempt = evidence.write_plan(run.folder, capture.plan)
        append_event(run.folder, "resumed", run_id=run.id, already_stored=segment.done, rollouts=total or 0)
        for sentence in segment.cautions:
            segment.note(sentence)
        buckets.publish(run.folder)
        with segment.writing(capture, attempt):
            yield segment


def _clear_up(segment: Segment) -> None:
    """Do for a killed writer what it could not: remove its half-written files and end its segment."""
    folder = segment.run.folder
    end_torn_line(folder)
    if last_kind(read_events(folder)) not in (None, *ENDINGS):
        kept = segment.done - segment.errored
        append_event(folder, "interrupted", status="partial", kept=kept, error="the writer was killed")
    remove_stages(folder.rglob(".*.tmp"), maybe_live=False)
