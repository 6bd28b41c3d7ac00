"""Entries as W&B runs. A run's id follows from its entry, so a second sending resumes the first."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rundelta.base.canonical import canonical_json, digest
from rundelta.base.durable import make_folders, write_file
from rundelta.base.errors import first_line
from rundelta.trackers.entries import Entry
from rundelta.trackers.tracker import Held, TrackerError, keyed_metrics, library, on_disk, safe_key

TABLE_ROWS = 10_000  # a run's copy of a longer table is cut
# Left to itself, W&B records the machine, the script, its repository, its packages and what it prints.
_PRIVATE = {
    **dict.fromkeys(("x_disable_meta", "x_disable_stats", "x_disable_machine_info"), True),
    **dict.fromkeys(("disable_git", "disable_code", "disable_job_creation"), True),
    **dict.fromkeys(("save_code", "x_save_requirements"), False),
    **dict.fromkeys(("host", "program", "program_relpath", "program_abspath"), "rundelta"),
    "console": "off",
}


class WandB:
    def __init__(
        self,
        *,
        project: str = "rundelta",
        entity: str | None = None,
        offline: bool = False,
        directory: str | os.PathLike[str] | None = None,
    ) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self.wandb = library("wandb")
        self.directory = Path(directory or os.environ.get("WANDB_DIR") or ".").absolute()
        with _refusals():
            usual = self.wandb.setup().settings
        mode = "offline" if offline else usual.mode
        if mode == "disabled":
            raise TrackerError("W&B is disabled, and would keep nothing: unset WANDB_MODE, or export offline")
        self.place = {"project": project, "entity": entity or usual.entity, "mode": mode}
        # Offline there is no server to ask what has been sent, so a file per run says.
        destination = digest(canonical_json([usual.base_url, self.place], escape=True))[:16]
        self.sent = self.directory / "wandb" / "rundelta-exported" / destination

    def held(self, kind: str, id: str) -> Held | None:
        path = self.sent / _run_id(kind, id)
        return Held(path.name, path.read_text(encoding="ascii")) if path.exists() else None

    def send(self, entry: Entry, state: str, notes: list[str]) -> str:
        run_id = _run_id(entry.kind, entry.id)
        make_folders(self.sent)
        with _refusals(), on_disk(entry) as folder, self._start(entry, run_id) as run:
            run.config.update(entry.params, allow_val_change=True)
            artifact = self.wandb.Artifact(f"{entry.kind}-{run_id}", f"poisson-{entry.kind}")
            for path in entry.files:
                artifact.add_file(str(folder / path), path)
            run.log_artifact(artifact)
            if media := dict(self._media(entry, notes)):
                run.log(media)
            metrics = keyed_metrics(entry, notes)
            run.summary.update(entry.facts | metrics | {"notes": "; ".join(notes)})
        write_file(self.sent / run_id, state)
        return run_id

    def _start(self, entry: Entry, run_id: str) -> Any:
        return self.wandb.init(
            **self.place,
            id=run_id,
            name=entry.name,
            job_type=entry.kind,
            dir=self.directory,
            resume=None if self.place["mode"] == "offline" else "allow",
            reinit="create_new",  # the caller's own run goes on undisturbed
            settings=self.wandb.Settings(**_PRIVATE, silent=True),
        )

    def _media(self, entry: Entry, notes: list[str]) -> Iterator[tuple[str, Any]]:
        pages = [] if entry.table is None else list(entry.table.iter_slices(TABLE_ROWS))
        for number, page in enumerate(pages, 1):
            table = self.wandb.Table(page.columns, list(map(list, page.iter_rows())))
            yield "conditions" if number == 1 else f"conditions_{number}", table
        if len(pages) > 1:
            notes.append(f"the long table is split into {len(pages)} tables of up to {TABLE_ROWS:,} rows")
        for path, data in entry.files.items():
            if path.endswith(".svg"):
                key = "/".join(map(safe_key, path.removesuffix(".svg").split("/")))
                yield key, self.wandb.Html(data.decode(), inject=False, data_is_not_path=True)


def _run_id(kind: str, id: str) -> str:
    return digest(canonical_json([kind, id], escape=True))[:16]


@contextmanager
def _refusals() -> Generator[None]:
    from wandb.errors import Error

    try:
        yield
    except Error as error:
        raise TrackerError(f"W&B refused ({first_line(error)}): put that right and export again") from error
