from pathlib import Path
from typing import Any

import click

import rundelta as rd
from rundelta.cli.options import given, store_option


@click.command("sweep")
@click.argument("target", metavar="MODULE:FUNCTION")
@store_option
@click.option("--axis", "axes", multiple=True, metavar="NAME=A,B,C", help="An axis and its values; repeats.")
@click.option("--grid", metavar="MODULE:NAME", help="A grid defined in Python, in place of --axis.")
@click.option("--name", help="What to call the run.")
@click.option("--replicates", type=int, help="Episodes for each condition.  [default: 20]")
@click.option(
    "--set", "parameters", multiple=True, metavar="NAME=VALUE", help="A keyword for every call; repeats."
)
@click.option("--pair-with", metavar="RUN", help="Use this sweep's seeds and, unless given, its design.")
@click.option("--salt", metavar="TEXT", help="Derive the seeds from this; sweeps with one salt pair.")
@click.option(
    "--resume",
    is_flag=False,
    flag_value="",
    metavar="[RUN]",
    help="Go on with this run; alone, with the run called --name if there is one.",
)
@click.option("--max-rollouts", type=int, help="Stop after this many episodes.")
@click.option("--jobs", type=int, default=1, show_default=True, help="How many processes to use.")
@click.option("--outcome", metavar="KEY", help="The result's key that holds the outcome.  [default: outcome]")
@click.option("--success", multiple=True, metavar="LABEL", help="A good outcome; repeats.")
@click.option("--failure", "failures", multiple=True, metavar="LABEL", help="A bad outcome; repeats.")
@click.option("--time", metavar="KEY", help="The result's key that holds when the episode ended.")
@click.option("--time-unit", metavar="UNIT", help="What the times are counted in.")
@click.option("--horizon", type=float, help="The time that an episode is allowed.")
@click.option("--censored", metavar="LABEL", help="The outcome of an episode that was still going.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="A file to fingerprint; repeats.",
)
@click.option("--quiet", is_flag=True, help="Print only the run's id.")
def command(
    target: str,
    store: Path | None,
    axes: tuple[str, ...],
    grid: str | None,
    parameters: tuple[str, ...],
    resume: str | None,
    **options: Any,
) -> None:
    """Run a function over a grid of conditions, into a run, and print the run's id.

    The function gets each axis as a keyword, and `seed` if it takes one. It returns an outcome, or a dict
    that holds one. Ctrl-C keeps what has finished.

    \b
    Examples:
      rundelta sweep agent:episode --axis task=search,refund --success pass --name before
      rundelta sweep agent:episode --pair-with before --set retries=2 --name after --jobs 4
      rundelta sweep agent:episode --resume after
    """
    from rundelta.recording.sweeping.text import load, read_axes, read_parameters

    if axes and grid:
        raise click.UsageError("--axis and --grid both give the grid: use one of them")
    run = rd.Store(store).sweep(
        load(target),
        load(grid) if grid else read_axes(axes) or None,
        parameters=read_parameters(parameters) or None,
        resume=False if resume is None else resume or True,
        **given(options),
    )
    click.echo(run.id)
