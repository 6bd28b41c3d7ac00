from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import rundelta as rd
from rundelta.base.text import printable
from rundelta.cli import comparing
from rundelta.cli.helping import Sectioned
from rundelta.cli.options import given, setting_options, store_option


@click.command("serve", cls=Sectioned)
@click.argument("before", required=False)
@click.argument("after", required=False)
@store_option
@setting_options
@click.option("--port", type=click.IntRange(0, 65535), default=8350, show_default=True, help="0 for any.")
@click.option("--open", "launch", is_flag=True, help="Open it in the browser.")
def command(store: Path | None, port: int, launch: bool, **options: Any) -> None:
    """Serve the dashboard on 127.0.0.1, starting at a comparison of two runs.

    The comparison is saved; the default is previous against latest. Reload a page to see new runs.
    The address holds a random token, and only those who have it can read the pages.

    \b
    rundelta serve --open
    rundelta serve baseline latest --port 0
    """
    from rundelta.dashboard.server import serving

    runs = rd.Store(store)
    with serving(runs.root, port) as server:
        url = server.url + _first_page(runs, given(options))
        click.echo(f"serving {url} (Ctrl-C stops it)")
        if launch:
            click.launch(url)
        server.serve_forever()


def _first_page(runs: rd.Store, options: dict[str, Any]) -> str:
    """Where nothing was asked for, a store with nothing to compare is served all the same."""
    from rundelta.dashboard.building import result_address

    asked = bool(options)
    try:
        result = runs.compare(options.pop("before", "previous"), options.pop("after", "latest"), **options)
        saved = comparing.save(result)
    except rd.RundeltaError as error:
        if asked:
            raise
        click.echo(f"note: no comparison to start at: {printable(error)}", err=True)
        return ""
    return "" if saved is None else result_address(saved.folder)
