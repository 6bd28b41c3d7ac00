"""A progress bar for long work. It draws on a terminal, and never into a pipe."""

import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager

from rundelta.base.text import printable

Update = Callable[..., None]


@contextmanager
def progress(label: str, total: int, *, done: int = 0, show: bool = True) -> Generator[Update]:
    """Yield `update(done, remark="")`, which moves a bar on stderr. The bar goes when the block ends."""
    if not (show and sys.stderr.isatty()):
        yield lambda done, remark="": None
        return

    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.completed:,} of {task.total:,}"),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[remark]}", style="yellow", markup=False),
    )
    # Lines printed meanwhile go above the bar, unless they are meant for a pipe.
    console, on_screen = Console(stderr=True), sys.stdout.isatty()
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=on_screen) as bar:
        task = bar.add_task(printable(label), total=total, completed=done, remark="")
        yield lambda done, remark="": bar.update(task, completed=done, remark=printable(remark))
