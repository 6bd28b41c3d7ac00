import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import rundelta as rd
from rundelta.base.errors import listing
from rundelta.base.text import counted
from rundelta.cli import INTERRUPTED, output
from rundelta.cli.options import store_option

if TYPE_CHECKING:
    import polars as pl

SCREEN_ROWS = 100


@click.command("sql")
@click.argument("query", required=False)
@store_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--output",
    "-o",
    "file",
    type=click.Path(path_type=Path),
    help="Write a .parquet, .csv, .tsv, .json or .jsonl file.",
)
@click.option("--print-views", is_flag=True, help="Print a script that gives plain DuckDB the views.")
def command(
    query: str | None, store: Path | None, as_csv: bool, as_json: bool, file: Path | None, print_views: bool
) -> None:
    """Query the store. A QUERY of - is read from standard input.

    \b
    rundelta sql "select run_name, outcome, count(*) from episodes group by all"
    rundelta sql "show tables"
    """
    if print_views:
        click.echo(rd.Store(store).views_script(), nl=False)
        return
    if query is None or as_csv + as_json + bool(file) > 1:
        raise click.UsageError("give a QUERY, and at most one of --csv, --json and --output")
    try:
        frame = rd.Store(store).sql(sys.stdin.read() if query == "-" else query)
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)  # an orderly exit would wait for a kernel that is still busy with its chunk
    if file:
        from rundelta.base.table_files import write_frame

        write_frame(frame, file)
    elif output.width() and not (as_csv or as_json):
        _show_on_screen(frame)
    else:
        output.show_frame(frame, as_csv=as_csv, as_json=as_json)


def _show_on_screen(frame: "pl.DataFrame") -> None:
    from rundelta.report.terminal import columns_that_fit, wrapped

    top = frame.head(SCREEN_ROWS)
    fitting = columns_that_fit(top, shutil.get_terminal_size().columns)
    output.show_frame(top[:, :fitting])
    notes = [counted(frame.height - top.height, "more row")] * (frame.height > top.height)
    if hidden := frame.columns[fitting:]:
        notes.append(f"{counted(len(hidden), 'more column')} ({listing(hidden)})")
    if notes:
        click.echo(wrapped(f"and {' and '.join(notes)}: pipe the output, or use --output", output.width()))
