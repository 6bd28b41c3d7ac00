"""Turning a stream of episodes into Parquet parts, so that none waits a second for the disk."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic

import polars as pl
import pyarrow.parquet as pq

from rundelta.base.durable import staged_file
from rundelta.base.errors import StoreError, first_line
from rundelta.store import buckets
from rundelta.store.inventory import Part
from rundelta.store.parts import next_number, part_name
from rundelta.store.run import Run
from rundelta.store.schema import EPISODES

Row = tuple[str | int | float | None, ...]

ROW = pl.Schema(
    {
        "config_hash": pl.String,
        "config": pl.String,
        "seed": pl.Int64,
        "replicate_index": pl.Int64,
        "backend_meta": pl.String,
        "outcome": pl.String,
        "t": pl.Float64,
        "horizon": pl.Float64,
        "meta": pl.String,
        "error": pl.String,
        "case_id": pl.String,
        "wall_time": pl.Float64,
    }
)
_WIDTH = len(ROW)
_PART_CELLS = 100_000 * _WIDTH
_REPEATED = ["run_id", "config_hash", "config", "outcome", "t", "horizon", "meta", "error"]

# A busy caller asks for each part and waits for it, which bounds memory. The thread acts alone, a little
# later, for a caller that has gone quiet.
_BUSY_SECONDS, _QUIET_SECONDS = 0.4, 0.5


class Flusher:
    """Writes parts on a thread of its own, where Ctrl-C cannot cut a write in two.

    `before` is called ahead of each part; `after` is given it, and how many of its rows errored.
    """

    def __init__(self, run: Run, before: Callable[[], None], after: Callable[[Part, int], None]) -> None:
        self._run, self._before, self._after = run, before, after
        self._number = next_number(run.parts)
        self._cells: list[object] = []  # row after row: a column is then a slice, and no tuple stays alive
        self._due = monotonic() + _BUSY_SECONDS
        self._failure: Exception | None = None
        self._requests: SimpleQueue[threading.Event] = SimpleQueue()
        self._stopped = threading.Event()
        threading.Thread(target=self._serve, name="rundelta-flusher", daemon=True).start()

    def add(self, cells: Row | list[object]) -> None:
        """Take one or more rows, end to end, with the values of `ROW` in its order."""
        self._cells += cells
        if monotonic() > self._due or len(self._cells) >= _PART_CELLS:
            self.flush()

    def flush(self) -> None:
        """Return when every row so far is on the disk."""
        self._requests.put(written := threading.Event())
        written.wait()
        self._raise_failure()

    def close(self) -> None:
        self._requests.put(self._stopped)
        while not self._stopped.is_set():
            with suppress(KeyboardInterrupt):  # a second Ctrl-C must not cost finished work
                self._stopped.wait()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure:
            raise StoreError(
                f"cannot write to {self._run.folder} ({first_line(self._failure)}): mend that, then resume"
            ) from self._failure

    def _serve(self) -> None:
        while not self._stopped.is_set():
            request = threading.Event()
            with suppress(Empty):
                request = self._requests.get(timeout=_QUIET_SECONDS)
            try:
                self._write_part()
                self._failure = None
            except Exception as error:  # the rows stay for the next try, and the caller hears of it
                self._failure = error
            request.set()

    def _write_part(self) -> None:
        if not (end := len(self._cells)):
            return
        self._before()
        given = {name: self._cells[place:end:_WIDTH] for place, name in enumerate(ROW)}
        frame = pl.DataFrame(given, schema=ROW).with_columns(run_id=pl.lit(self._run.id))
        columns = [name if name in frame else pl.lit(None).alias(name) for name in EPISODES.names]
        name = part_name(self._number)
        with staged_file(path := self._run.folder / "episodes" / name) as stage:
            pq.write_table(frame.select(columns).to_arrow().cast(EPISODES), stage, use_dictionary=_REPEATED)
            part = Part.of(stage, name, len(frame))
        buckets.publish(path)
        del self._cells[:end]
        self._number, self._due = self._number + 1, monotonic() + _BUSY_SECONDS
        self._after(part, frame["error"].count())
