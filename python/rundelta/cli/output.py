"""Printing: colour and wrapping on a terminal, plain text in a pipe."""

from __future__ import annotations

import shutil
import sys
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import polars as pl
    from rich.text import Text

    from rundelta.comparison.result import Result

WIDEST = 120


def width() -> int | None:
    return min(shutil.get_terminal_size().columns, WIDEST) if sys.stdout.isatty() else None


def echo(text: Text) -> None:
    if not sys.stdout.isatty():
        click.echo(text.plain)
        return
    from rich.console import Console

    Console(highlight=False).print(text, soft_wrap=True)


def show(result: Result) -> None:
    from rundelta.report.text import report

    echo(report(result, width()))


def show_frame(frame: pl.DataFrame, *, as_csv: bool = False, as_json: bool = False) -> None:
    from rundelta.base.table_files import csv
    from rundelta.report.terminal import table

    if as_json:
        click.echo(frame.write_json())
    elif as_csv:
        click.echo(csv(frame), nl=False)
    elif frame.width:
        echo(table(frame))
