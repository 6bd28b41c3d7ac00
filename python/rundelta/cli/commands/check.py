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
@click.option(
    "--reruns",
    nargs=2,
    metavar="BEFORE AFTER",
    help="Fresh runs of what plan --rerun chose, to confirm or clear those leads.",
)
@comparing.output_options
@click.pass_context
def command(context: click.Context, reruns: tuple[str, str] | None, **options: Any) -> None:
    """Gate a change: exit 0 if it passed, 4 if it failed, 5 if it is inconclusive.

    \b
    rundelta check before.csv after.csv --axis task --success pass --margin 0.05
    rundelta check baseline latest --markdown > comment.md
    """
    result = _settled(reruns, **options) if reruns else comparing.answer(output.show, **options)
    context.exit(result.exit_code)


def _settled(reruns: tuple[str, str], as_json: bool, markdown: bool, saving: bool, **options: Any) -> Any:
    from rundelta.api.result import analysis_of
    from rundelta.report.plan import plan_text

    if saving or (as_json and markdown):
        raise click.UsageError("--reruns prints text, --json or --markdown, and does not save: leave one out")
    first = comparing.compare(**options)
    # A few conditions show less of the design than all did, and have a size of their own.
    own: dict[str, Any] = {"axes": list(analysis_of(first).axes), "slice_by": None, "budget": None}
    own["before"], own["after"] = reruns
    settled = first.settle(comparing.compare(**options | own))
    if as_json or markdown:
        click.echo(settled.to_json() if as_json else settled.to_markdown(), nl=False)
    else:
        output.echo(plan_text(settled.sentence, settled.details, output.width(), settled.verdict))
    return settled
