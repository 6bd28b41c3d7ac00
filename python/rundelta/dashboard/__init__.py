"""A store's static dashboard. Importing this loads no engine, so every writer can afford to refresh."""

import logging
from pathlib import Path

from rundelta.base.errors import first_line
from rundelta.dashboard.location import has_dashboard

__all__ = ["build", "refresh"]


def build(root: Path) -> Path:
    """Make the store's dashboard, or bring it up to date, and return its first page."""
    from rundelta.dashboard.building import build_in_store

    return build_in_store(root) / "index.html"


def refresh(root: Path) -> None:
    """Bring the store's dashboard up to date, if it has one. A failure is logged and never raised."""
    try:
        if has_dashboard(root):
            build(root)
    except Exception as error:  # the write that came before has succeeded, and must be seen to
        logging.getLogger(__name__).warning("note: the dashboard was not refreshed: %s", first_line(error))
