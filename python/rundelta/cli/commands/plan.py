from pathlib import Path
from typing import Any

import click

import rundelta as rd
from rundelta.cli import comparing, output
from rundelta.cli.column_options import column_options
from rundelta.cli.helping import Sectioned
from rundelta.cli.options import given, store_option

_OWN = "change", "replicates", "budget", "rate", "conditions", "slices", "paired", "discordance", "q", "power"


@click.command("plan", cls=Sectioned)
@click.argument("before", required=False)
@click.argument("after", required=False)
@click.option("--change", type=float, help="The change to catch: 5 points is 0.05.")
@click.option("--replicates", type=int, help="The episodes a condition that you can run.")
@click.option("--budget", type=int, metavar="EPISODES", help="The same, as a total for each run.")
@click.option("--rate", type=float, help="The base rate, in place of a run.")
@click.option("--conditions", type=int, help="With --rate: how many conditions.  [default: 1]")
@click.option("--events", "event_count", type=int, help="With --rate: how many events.  [default: 1]")
@click.option("--slices", is_flag=True, help="With --rate: the grid has several axes.")
@click.option(
    "--paired/--unpaired", default=None, help="Whether the runs share seeds.  [default: as the runs]"
)
@click.option("--discordance", type=float, help="The share of pairs that disagree when nothing changed.")
@click.option("--q", type=float, help="The rate of false alarms.  [default: 0.05]")
@click.option("--power", type=float, help="The chance of catching the change.  [default: 0.8]")
@store_option
@column_options
@click.option(
    "--event", "events", multiple=True, metavar="NAME[:KIND]", help="An outcome of the run; repeats."
)
@click.option("--method", type=click.Choice(["fisher_bh", "mcnemar_bh"]), help="The pilot's test.")
@click.option("--horizon", type=float, metavar="TIME", help="Read the runs up to this time.")
@click.option(
    "--errors", type=click.Choice(["drop", "fail"]), help="What errored episodes are.  [default: drop]"
)
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON.")
def command(
    before: str | None,
    after: str | None,
    store: Path | None,
    event_count: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the episodes that catch a change, or the change that a budget catches.

    State the base rate, or give a run or a file to take the rates from. Two are a pilot, which also shows
    what pairing gains.

    \b
    rundelta plan --rate 0.58 --change 0.05 --conditions 24
    rundelta plan baseline.csv --axis task --success pass --budget 2000
    rundelta plan previous latest --change 0.03
    """
    from rundelta.report.plan import plan_text

    options = given(options | ({} if event_count is None else {"events": event_count}))
    runs = rd.Store(store)
    if before and not comparing.are_files((before, after or before), runs):
        comparing.refuse_column_options({name: options[name] for name in options.keys() - _OWN})
        options["store"] = runs
    plan = rd.plan(before, after, **options)
    if as_json:
        click.echo(plan.to_json(), nl=False)
    else:
        output.echo(plan_text(plan.sentence, plan.details, output.width()))
