"""The evidence of an import: the files that it was given, and nothing of the work behind them."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rundelta.evidence import Capture

MOST_FILES = 200  # past this a Plan has no room, and names none rather than some


def capture(paths: list[Path]) -> "Capture":
    """Names go by position, so that two imports' files can be compared whatever they are called."""
    from rundelta.evidence import Capture

    found = (
        file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()
    )
    files = sorted(file.resolve() for file in islice(found, MOST_FILES + 1))
    names = ["table"] if len(files) == 1 else [f"table-{number}" for number in range(1, len(files) + 1)]
    return Capture.of_files(dict(zip(names, files, strict=True)) if len(files) <= MOST_FILES else {})


def write(run_folder: Path, captured: "Capture") -> None:
    from rundelta.store.evidence import write_plan, write_run

    write_run(run_folder, write_plan(run_folder, captured.plan), captured.finish())
