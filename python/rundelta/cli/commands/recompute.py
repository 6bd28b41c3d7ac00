from collections import Counter
from pathlib import Path
from typing import Any

import click

import rundelta as rd
from rundelta.base.settings import Settings
from rundelta.base.text import counted, printable
from rundelta.cli import REFUSED, output
from rundelta.cli.column_options import column_options
from rundelta.cli.helping import Sectioned
from rundelta.cli.options import (
    budget_option,
    episode_options,
    given,
    layered_options,
    setting_options,
    store_option,
)


def _design_options(command: Any) -> Any:
    """Those of a file's options that a comparison of stored runs takes too, with their switches."""
    options = column_options(click.Command(None)).params
    command.__click_params__ += [
        option
        for option in reversed(options)
        if option.name in Settings.__dataclass_fields__ or not option.expose_value
    ]
    return command


@click.command("recompute", cls=Sectioned)
@click.option("--baseline", metavar="RUN", help="Compare every run with this one.")
@click.option("--consecutive", is_flag=True, help="Compare each run with the one before.")
@click.option("--pair", "pairs", nargs=2, multiple=True, metavar="BEFORE AFTER", help="Two runs; repeats.")
@click.option("--saved", is_flag=True, help="Redo every saved result, with the settings given here.")
@click.option("--artifact", "artifacts", multiple=True, metavar="ID", help="Redo this saved result; repeats.")
@click.option("--run", "runs", multiple=True, metavar="RUN", help="Take only these runs; repeats.")
@store_option
@_design_options
@episode_options
@setting_options
@budget_option
@layered_options
@click.option("--tables-only", is_flag=True, help="Save only the tables, as for a large result.")
@click.option("--workers", type=click.IntRange(min=1), help="Local processes.  [default: one per core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must see the store.")
@click.option(
    "--publish", type=click.Path(path_type=Path), metavar="FOLDER", help="Publish the table as a bundle."
)
@click.option("--json", "as_json", is_flag=True, help="Print a row per job as JSON.")
def command(store: Path | None, saved: bool, as_json: bool, **options: Any) -> None:
    """Compare many runs, and save the results.

    What is up to date is skipped, so running it again resumes it. The exit code is 1 if any job was not done.

    \b
    rundelta recompute --baseline v1 --tables-only
    rundelta recompute --saved --measure cost_usd:lower
    """
    ways = options["baseline"], options["consecutive"], options["pairs"], saved, options["artifacts"]
    if sum(map(bool, ways)) != 1:
        raise click.UsageError("give one of --baseline, --consecutive, --pair, --saved and --artifact")
    jobs = rd.Store(store).recompute(**given(options) | ({"artifacts": True} if saved else {}))
    if as_json:
        output.show_frame(jobs, as_json=True)
    elif jobs.height:
        columns = {"before": "before_name", "after": "after_name", "status": "status", "verdict": "verdict"}
        output.show_frame(jobs.select(**columns, artifact="artifact_id"))
    for job in jobs.drop_nulls("problem").iter_rows(named=True):
        subject = job["redoes"] or " to ".join(filter(None, (job["before_name"], job["after_name"])))
        click.echo(printable(f"rundelta: {subject}: {job['problem']}"), err=True)
    tallies = [f"{count:,} {status}" for status, count in Counter(jobs["status"]).items()]
    click.echo(f"{counted(jobs.height, 'job')}: {', '.join(tallies) or 'nothing to compare'}", err=True)
    if jobs["problem"].count():
        raise click.exceptions.Exit(REFUSED)
