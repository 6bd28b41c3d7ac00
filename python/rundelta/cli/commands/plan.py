from pathlib import Path
from typing import Any

import click

import rundelta as rd
from rundelta.cli import comparing, output
from rundelta.cli.column_options import column_options
from rundelta.cli.helping import Sectioned
from rundelta.cli.options import episode_options, given, parse_sizes, setting_options, store_option

_OWN = "change", "replicates", "runs", "rate", "conditions", "event_count", "slices", "paired", "discordance"


@click.command("plan", cls=Sectioned)
@click.argument("before", required=False)
@click.argument("after", required=False)
@click.option(
    "--change",
    multiple=True,
    metavar="[EVENT=]SIZE",
    callback=parse_sizes,
    help="The change to catch, as 0.05 for 5 points or cost=10%; repeats.",
)
@click.option("--replicates", type=int, help="The episodes a condition that you can run.")
@click.option("--budget", type=int, metavar="EPISODES", help="The same, as a total for each run.")
@click.option("--runs", type=int, help="With a group of runs: how many a side you can make.")
@click.option(
    "--rerun",
    type=int,
    metavar="EPISODES",
    help="Print the leads worth this many more of each system, as CSV.",
)
@click.option("--rate", type=float, help="The base rate, in place of a run.")
@click.option("--conditions", type=int, help="With --rate: how many conditions.  [default: 1]")
@click.option("--events", "event_count", type=int, help="With --rate: how many events.  [default: 1]")
@click.option("--slices", is_flag=True, default=None, help="With --rate: the grid has several axes.")
@click.option(
    "--paired", is_flag=True, default=None, help="The runs will share seeds.  [default: as the runs]"
)
@click.option("--discordance", type=float, help="The share of pairs that disagree when nothing changed.")
@store_option
@column_options
@episode_options
@setting_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    before: str | None,
    after: str | None,
    store: Path | None,
    rerun: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the episodes that catch a change, or the change that a budget catches.

    State the base rate, or give a run, a group or a file to take the values from. Two are a pilot, which also
    shows what pairing gains, and with --rerun which conditions are worth running again.

    \b
    rundelta plan --rate 0.58 --change 0.05 --conditions 24
    rundelta plan baseline.csv --axis task --success pass --budget 2000
    rundelta plan previous latest --measure cost_usd:lower --change cost_usd=10%
    rundelta plan previous latest --rerun 300 > leads.csv
    """
    from rundelta.report.plan import plan_text

    own = given({name: options.pop(name) for name in _OWN})
    if rerun is not None:
        if own:
            raise click.UsageError(
                "--rerun takes two runs and the options of diff: leave out those of a plan"
            )
        return _show_reruns(comparing.compare(before, after, store, **options), rerun, as_json)
    options, runs = given(options), rd.Store(store)
    if before and not comparing.are_files((before, after or before), runs):
        comparing.refuse_column_options(options)
        options["store"] = runs
    if "event_count" in own:
        own["events"] = own.pop("event_count")
    plan = rd.plan(before, after, **options | own)
    if as_json:
        return click.echo(plan.to_json(), nl=False)
    return output.echo(plan_text(plan.sentence, plan.details, output.width()))


def _show_reruns(result: Any, budget: int, as_json: bool) -> None:
    grid = result.reruns(budget)
    output.show_frame(grid, as_csv=not as_json, as_json=as_json)
    step = "run both systems on these with new seeds, then repeat the check with --reruns BEFORE AFTER"
    click.echo("no condition is a lead" if grid.is_empty() else step, err=True)
