import csv
import sys
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

import rundelta as rd
from rundelta.base.errors import InputError, first_line
from rundelta.base.settings import FAIL_ON
from rundelta.cli.options import given, parse_sizes, store_option

_SIZES: dict[str, Any] = {"multiple": True, "metavar": "[EVENT=]SIZE", "callback": parse_sizes}


@click.command("sweep")
@click.argument("target", metavar="MODULE:FUNCTION")
@store_option
@click.option("--axis", "axes", multiple=True, metavar="NAME=A,B,C", help="An axis and its values; repeats.")
@click.option(
    "--grid",
    metavar="FILE.csv|MODULE:NAME",
    help="The conditions, in place of --axis. A column `replicates` gives each its own count.",
)
@click.option("--name", help="What to call the run.")
@click.option("--replicates", type=int, help="Episodes for each condition.  [default: 20]")
@click.option(
    "--set", "parameters", multiple=True, metavar="NAME=VALUE", help="A keyword for every call; repeats."
)
@click.option(
    "--pair-with", metavar="RUN", help="Use this sweep's seeds and, unless given, its design and parameters."
)
@click.option("--salt", metavar="TEXT", help="Derive the seeds from this; sweeps with one salt pair.")
@click.option(
    "--resume",
    is_flag=False,
    flag_value="",
    metavar="[RUN]",
    help="Go on with this run; alone, with the run called --name if there is one.",
)
@click.option(
    "--extend", metavar="RUN", help="Start from this sweep's episodes and settings, and add what it lacks."
)
@click.option("--retry-errors", is_flag=True, help="With --extend, run the errored episodes again.")
@click.option(
    "--shard", metavar="I/N", help="Run only this share of the episodes, to be merged with the others."
)
@click.option(
    "--until-settled",
    is_flag=True,
    help="End once the check against --pair-with passes or fails, and exit as it does.",
)
@click.option("--margin", **_SIZES, help="For that check, the overall loss to rule out; repeats.")
@click.option("--tolerate", **_SIZES, help="For that check, a loss to accept; repeats.")
@click.option("--q", type=float, help="For that check, the rate of false alarms.")
@click.option("--fail-on", type=click.Choice(FAIL_ON), help="For that check, the changes that fail.")
@click.option("--errors", type=click.Choice(["drop", "fail"]), help="For that check, what errors are.")
@click.option(
    "--event", "events", multiple=True, metavar="NAME[:KIND]", help="For that check, an outcome; repeats."
)
@click.option("--max-rollouts", type=int, help="Stop after this many episodes.")
@click.option("--jobs", type=int, default=1, show_default=True, help="How many processes to use.")
@click.option("--outcome", metavar="KEY", help="The result's key that holds the outcome.  [default: outcome]")
@click.option(
    "--measure",
    "measures",
    multiple=True,
    metavar="KEY:lower|higher[:STAT]",
    help="A number in the result to compare; repeats. The outcome is then optional.",
)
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
      rundelta sweep agent:episode --pair-with before --until-settled --margin 0.05
      rundelta sweep agent:episode --resume after
      rundelta sweep agent:episode --extend after --retry-errors --replicates 40 --name longer
    """
    from rundelta.recording.sweeping.settling import recorded_check

    if axes and grid:
        raise click.UsageError("--axis and --grid both give the grid: use one of them")
    run = (runs := rd.Store(store)).sweep(
        _load(target),
        (_load(grid) if ":" in grid and not Path(grid).exists() else grid)
        if grid
        else read_axes(axes) or None,
        parameters=read_parameters(parameters) or None,
        resume=False if resume is None else resume or True,
        **given(options),
    )
    click.echo(run.id)
    if rule := recorded_check(run):
        result = runs.check(rule["against"], run, **rule["settings"])
        if not options["quiet"]:
            click.echo(str(result), err=True)
        click.get_current_context().exit(result.exit_code)


def _load(target: str) -> Any:
    """The object that `package.module:name` or `folder/file.py:name` means."""
    module, _, name = target.rpartition(":")
    if not (module and name):
        raise InputError(f"{target!r} names nothing to load: write it as module:name or file.py:name")
    folders = [Path.cwd()]
    if module.endswith(".py"):
        if not (path := Path(module).absolute()).is_file():
            raise InputError(f"no file {module}: correct the path")
        folders, module = [path.parent, *folders], path.stem
    # As Python does for a script. Workers inherit the path, and so find the same module.
    sys.path[:0] = map(str, folders)
    try:
        return resolve_name(f"{module}:{name}")
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"cannot load {target} ({cause}): correct the name or the code") from error


def read_axes(options: Iterable[str]) -> dict[str, list[Any]]:
    """`name=a,b,c`, with a value that holds a comma in double quotes."""
    from rundelta.recording.sweeping.design import typed

    lists = {name: next(csv.reader([text], skipinitialspace=True)) for name, text in _named(options).items()}
    return {name: typed(texts) for name, texts in lists.items()}


def read_parameters(options: Iterable[str]) -> dict[str, Any]:
    """`name=value`"""
    from rundelta.recording.sweeping.design import typed

    return {name: typed([text])[0] for name, text in _named(options).items()}


def _named(options: Iterable[str]) -> dict[str, str]:
    named = {}
    for option in options:
        name, _, text = option.partition("=")
        if not (name and text) or "\n" in text or "\r" in text:
            raise InputError(f"cannot read {name[:40]!r}: write it as name=value, on one line")
        if name in named:
            raise InputError(f"{name!r} is given twice: give it once, with commas between an axis's values")
        named[name] = text
    return named
