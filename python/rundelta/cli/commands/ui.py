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
    from rundelta.store.buckets import is_mirrored

    if is_mirrored(root := rd.Store(store).root):
        raise rd.InputError(f"pages are not kept in a bucket: use rundelta serve --store {root}")
    page = dashboard.build(root)
    click.echo(printable(page))
    if launch:
        click.launch(page.resolve().as_uri())
