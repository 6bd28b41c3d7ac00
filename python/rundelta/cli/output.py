"""Printing: colour and wrapping on a terminal, plain text in a pipe."""

from __future__ import annotations

import json
import shutil
import sys
from typing import TYPE_CHECKING

import click

from rundelta.base.text import printable

if TYPE_CHECKING:
    import polars as pl
    from rich.text import Text

    from rundelta.api.result import Result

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
    from rundelta.api.result import content_of
    from rundelta.report.text import report

    echo(report(content_of(result), width()))


def show_frame(frame: pl.DataFrame, *, as_csv: bool = False, as_json: bool = False) -> None:
    from rundelta.base.table_files import csv
    from rundelta.report.terminal import table

    # Data goes as bytes, since Click strips whatever looks like a colour from text that is piped.
    if as_json:
        text = frame.write_json()
        click.echo(printable(text, json.dumps) if sys.stdout.isatty() else text.encode())
    elif as_csv and sys.stdout.isatty():
        click.echo(csv(frame, spell=printable), nl=False)
    elif as_csv:
        click.echo(csv(frame).encode(), nl=False)
    elif frame.width:
        echo(table(frame))
