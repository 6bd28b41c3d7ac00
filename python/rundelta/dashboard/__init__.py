"""A store's static dashboard. Importing this loads no engine, so every writer can afford to refresh."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from rundelta.base.durable import write_file
from rundelta.base.errors import first_line
from rundelta.dashboard.location import folder_in, has_dashboard, latest_note

__all__ = ["build", "refresh"]

# Without the cause, which may hold a path.
STALE = (
    '<section id="stale" class="card verdict doubt" role="alert"><b>This page may be out of date.</b> '
    "The last refresh failed: <code>rundelta ui</code> says why.</section>"
)
_SHOW_STALE = f"""
addEventListener("DOMContentLoaded", () => {{
  if (!document.getElementById("stale")) document.querySelector("main").insertAdjacentHTML("afterbegin", '{STALE}');
}});
"""


def build(root: Path) -> Path:
    """Make the store's dashboard, or bring it up to date, and return its first page."""
    from rundelta.dashboard.building import build_in_store

    return build_in_store(root) / "index.html"


def refresh(root: Path, *, asked: str | None = None) -> None:
    """Bring the store's dashboard up to date, if it has one. A failure is logged and shown, and never raised.

    `asked` is the id of a result that was just saved, or found to be saved already.
    """
    if asked:
        with suppress(OSError):
            write_file(latest_note(root), f"{asked} {datetime.now(UTC).timestamp()}")
    try:
        if has_dashboard(root):
            build(root)
    except Exception as error:  # the write that came before has succeeded, and must be seen to
        note_failure(error)
        with suppress(OSError):  # every page loads this script, and the next build restores it
            script = folder_in(root) / "rundelta.js"
            write_file(script, script.read_text(encoding="utf-8").removesuffix(_SHOW_STALE) + _SHOW_STALE)


def note_failure(error: Exception) -> None:
    logging.getLogger(__name__).warning("note: the dashboard was not refreshed: %s", first_line(error))
