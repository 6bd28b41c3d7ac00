"""Recording a run from the user's own loop."""

import os
from collections.abc import Generator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rundelta.base.errors import require_known
from rundelta.evidence import Capture
from rundelta.evidence.watched import Files
from rundelta.readers import pairing
from rundelta.readers.columns import Labels, Names, options_of
from rundelta.recording.recorder import Recorder
from rundelta.recording.setup import Declarations, Reference, own_notes, require_same, run_to_resume
from rundelta.recording.sweeping.pool import leave_if_starting_worker
from rundelta.store.appender import resuming, starting
from rundelta.store.manifest import Manifest

_TARGET = "recorded"


@contextmanager
def record(
    root: str | os.PathLike[str],
    name: str | None = None,
    *,
    axes: Names = None,
    outcome: str | None = None,
    success: Labels = None,
    failures: Labels = None,
    pair_by: str | None = None,
    time: str | None = None,
    horizon: float | None = None,
    time_unit: str | None = None,
    censored: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    inputs: Files = (),
    resume: bool | Reference = False,
    **unknown: Any,
) -> Generator[Recorder]:
    """Write a run while it happens. It is complete when the block ends, and resumable if anything stops it.

    Args:
        root: The store's folder.
        name: What to call the run.
        axes: The keys that make up a condition.
        outcome: The key that holds the outcome; "outcome" by default.
        success: The outcomes that are good.
        failures: The outcomes that are bad.
        pair_by: The key, such as a seed, that pairs an episode with its twin in another run.
        time: The key that holds when the episode ended.
        horizon: The time that an episode is allowed.
        time_unit: The unit of time; by default the name of its key.
        censored: The outcome that means "still going when we stopped looking".
        parameters: Settings to keep as evidence. Never pass a secret.
        inputs: Files to fingerprint as evidence.
        resume: A run to go on with; or True, for the run called `name` if there is one.
    """
    leave_if_starting_worker()
    require_known(unknown, options_of(record))
    root = Path(root).absolute()
    earlier = run_to_resume(root, resume, name, _TARGET, "record")
    columns = {"axes": axes, "outcome": outcome, "success": success, "failures": failures, "pair_by": pair_by}
    times = {"time": time, "horizon": horizon, "time_unit": time_unit, "censored": censored}
    declarations = Declarations.of(root, columns | times, earlier)
    if earlier:
        require_same(earlier, own_notes(earlier)["declarations"], declarations.kept)
        if earlier.manifest.status == "complete":
            yield Recorder(earlier, declarations, None)
            return
    capture = Capture.of_caller(kind="record", parameters=parameters, inputs=inputs)
    if earlier:
        writing = resuming(earlier, earlier.manifest.model_copy(deep=True), capture)
    else:
        writing = starting(root, _manifest(name, declarations), capture)
    with writing as segment, closing(Recorder(segment.run, declarations, segment)) as recorder:
        yield recorder


def _manifest(name: str | None, declarations: Declarations) -> Manifest:
    pair_by = declarations.columns.pair_by
    salt = {"run_salt": pairing.salt(pair_by)} if pair_by else {}
    axis_types = dict.fromkeys(declarations.axes, "continuous")  # until an episode shows otherwise
    return declarations.manifest(
        name, {"written_by": "record"}, target_id=_TARGET, axis_types=axis_types, **salt
    )
