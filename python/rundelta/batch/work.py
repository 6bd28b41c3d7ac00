"""One job, wherever it runs. The artifact goes straight into the store, and only its id comes back."""

from collections.abc import Collection
from typing import NamedTuple, Self

from rundelta.artifacts.reading import Saved, compare
from rundelta.artifacts.saving import save
from rundelta.base.errors import RundeltaError
from rundelta.batch.jobs import Job
from rundelta.store.engine import cursor
from rundelta.summaries.summary import Summary

COMPUTED, UP_TO_DATE, REFUSED, FAILED = "computed", "up to date", "refused", "failed"


class Ending(NamedTuple):
    status: str
    artifact_id: str | None = None
    verdict: str | None = None
    sentence: str | None = None
    problem: str | None = None

    @classmethod
    def of(cls, status: str, saved: Saved) -> Self:
        return cls(status, saved.id, saved.verdict, saved.sentence)


def work(job: Job, reused: Collection[str], threads: int | None) -> Ending:
    """Safe to repeat, even while an earlier try is still going: both write the same artifact."""
    root = job.runs[0].root
    if not job.runs[0].folder.is_dir():
        return Ending(
            FAILED, problem=f"a worker cannot see {root}: mount the store at that path on every one"
        )
    try:
        if threads:
            with cursor() as connection:
                connection.execute(f"SET threads = {threads}")
        for run in job.runs:
            if run.id in reused:
                Summary(run).store()
        saved = save(compare(job.sides, job.names, job.settings), root, full=job.full, details=False)
    except (RundeltaError, OSError) as error:
        return Ending(REFUSED, problem=str(error))
    return Ending.of(COMPUTED, saved)
