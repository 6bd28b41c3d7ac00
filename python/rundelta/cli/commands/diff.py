from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from rundelta.cli import comparing, output
from rundelta.cli.helping import Sectioned
from rundelta.cli.options import layered_options

if TYPE_CHECKING:
    from rundelta.api.result import Result


@click.command("diff", cls=Sectioned)
@comparing.two_runs
@layered_options
@comparing.output_options
@click.option(
    "--full", is_flag=True, help="Show every condition that moved, fragility and the layered report."
)
@click.option("--methods", type=click.Choice(["all"]), help="Show the three tests side by side.")
def command(as_json: bool, markdown: bool, full: bool, methods: str | None, **options: Any) -> None:
    """Compare two runs, or two result files.

    A run is an id, a name, latest, previous or #1; the default is previous against latest.

    \b
    rundelta diff before.csv after.csv --axis task --success pass
    rundelta diff baseline latest --json
    rundelta diff --full --by task
    """
    if methods and (as_json or markdown):
        raise click.UsageError("--methods prints text: for JSON or Markdown, name one test with --method")
    if full and markdown:
        raise click.UsageError("--full prints text: leave out --markdown, or use --json")
    comparing.answer(partial(_show, full=full, methods=bool(methods)), as_json, markdown, **options)


def _show(result: Result, *, full: bool, methods: bool) -> None:
    from rundelta.api.result import analysis_of

    if full:
        from rundelta.artifacts.full_text import full_report

        output.echo(full_report(analysis_of(result), output.width()))
    else:
        output.show(result)
    if methods:
        from rundelta.artifacts.full_text import methods_report

        click.echo()
        output.echo(methods_report(analysis_of(result), output.width()))
