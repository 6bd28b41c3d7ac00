from typing import Any

import click

from rundelta.cli import comparing, output
from rundelta.cli.helping import Sectioned


@click.command("flips", cls=Sectioned)
@comparing.two_runs
@click.option(
    "--only", multiple=True, metavar="FILTER", help="Show only these, as \"task = 'refund'\"; repeats."
)
@click.option(
    "--all", "everything", is_flag=True, help="Show every episode, whether or not its case flipped."
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(only: tuple[str, ...], everything: bool, as_csv: bool, as_json: bool, **options: Any) -> None:
    """List the cases that broke or were fixed, with both runs' episodes side by side.

    It takes the runs or files that diff takes. Columns that end in _a are from before, and _b from after.

    \b
    rundelta flips before.csv after.csv --success pass
    rundelta flips baseline latest --all --only "task = 'refund'" --csv
    """
    from rundelta.api.result import analysis_of
    from rundelta.decide.flips import episodes, flips

    if as_csv and as_json:
        raise click.UsageError("give at most one of --csv and --json")
    table = (episodes if everything else flips)(analysis_of(comparing.compare(**options)), only)
    output.show_frame(table, as_csv=as_csv, as_json=as_json)
    if table.is_empty():
        click.echo(
            f"no {'episode' if everything else 'case that flipped'}{' passes the filter' * bool(only)}",
            err=True,
        )
