from pathlib import Path

import click

import rundelta as rd
from rundelta.base.errors import StoreError
from rundelta.base.text import counted, printable
from rundelta.cli.options import store_option


@click.command("compact")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@store_option
def command(runs: tuple[str, ...], store: Path | None) -> None:
    """Make runs quicker to read, all of them by default. No episode changes.

    \b
    rundelta compact
    """
    done = rd.Store(store).compact(*runs)
    for _, name, before, after, problem in done.iter_rows():
        if problem:
            click.echo(printable(problem), err=True)
        elif after < before:
            click.echo(f"{printable(name)}: merged {counted(before, 'part')} into {after:,}")
    if problems := done["problem"].count():
        raise StoreError(f"could not compact {counted(problems, 'run')} of {done.height:,}")
    click.echo(f"compacted {counted(done.height, 'run')}")
