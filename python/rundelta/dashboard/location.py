"""Where in a store the dashboard goes."""

from contextlib import suppress
from pathlib import Path

STATE = ".rundelta.json"  # marks a folder as ours, and says what its pages were made from
_GENERATOR = b'<meta name="generator" content="rundelta '


def shared_folder(root: Path) -> Path:
    return root / ".poisson" / "ui"


def folder_in(root: Path) -> Path:
    """`.poisson/ui`, or `rundelta` inside it once another tool has pages there."""
    ui = shared_folder(root)
    return ui / "rundelta" if (ui / "rundelta" / STATE).exists() or _is_taken(ui) else ui


def latest_note(root: Path) -> Path:
    """Holds the id of the result that was asked for last, and when: it may have been saved long before."""
    return root / ".poisson" / "rundelta-latest"


def has_dashboard(root: Path) -> bool:
    ui = shared_folder(root)
    return (ui / STATE).exists() or (ui / "rundelta" / STATE).exists()


def _is_taken(ui: Path) -> bool:
    with suppress(FileNotFoundError), (ui / "index.html").open("rb") as page:
        if start := page.read(512):
            return _GENERATOR not in start
    return not (ui / STATE).exists() and any(ui.glob("[!.]*"))
