from pathlib import Path

import click

import rundelta as rd
from rundelta.base.text import printable
from rundelta.cli.options import store_option


@click.command("ui")
@store_option
@click.option("--open", "launch", is_flag=True, help="Open it in the browser.")
def command(store: Path | None, launch: bool) -> None:
    """Build the store's dashboard: static pages that open from a file.

    From then on, every command that writes into the store keeps it up to date.

    \b
    rundelta ui --open
    """
    from rundelta import dashboard

    page = dashboard.build(rd.Store(store).root)
    click.echo(printable(page))
    if launch:
        click.launch(page.resolve().as_uri())
