from typing import Any

import click

from rundelta.cli import comparing, output
from rundelta.cli.helping import Sectioned


@click.command("check", cls=Sectioned)
@comparing.two_runs
@click.option(
    "--fail-on",
    type=click.Choice(["worse", "any", "higher", "lower"]),
    default="worse",
    show_default=True,
    help="The changes that fail.",
)
@comparing.output_options
@click.pass_context
def command(context: click.Context, **options: Any) -> None:
    """Gate a change: exit 0 if it passed, 4 if it failed, 5 if it is inconclusive.

    \b
    rundelta check before.csv after.csv --axis task --success pass --margin 0.05
    rundelta check baseline latest --markdown > comment.md
    """
    context.exit(comparing.answer(output.show, **options).exit_code)
