from functools import partial
from typing import Any

import click

from rundelta.cli import comparing, output
from rundelta.cli.options import layered_options


@click.command("diff")
@comparing.two_runs
@layered_options
@comparing.output_options
@click.option(
    "--full", is_flag=True, help="Show every condition that moved, fragility and the layered report."
)
def command(as_json: bool, markdown: bool, save: bool, full: bool, **options: Any) -> None:
    """Compare two runs, or two result files.

    A run is an id, a name, latest, previous or #1; the default is previous against latest.

    \b
    rundelta diff before.csv after.csv --axis task --success pass
    rundelta diff baseline latest --json
    """
    result = comparing.compare(**options)
    comparing.present(result, partial(output.show, everything=full), as_json, markdown, save)
