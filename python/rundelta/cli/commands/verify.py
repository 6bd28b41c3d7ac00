from pathlib import Path

import click

import rundelta as rd
from rundelta.base.errors import StoreError
from rundelta.base.text import counted, printable
from rundelta.cli import output
from rundelta.cli.options import store_option


@click.command("verify")
@store_option
@click.option("--recompute", is_flag=True, help="Also check that saved numbers follow from the records.")
@click.option("--json", "as_json", is_flag=True, help="Print the problems as JSON.")
def command(store: Path | None, recompute: bool, as_json: bool) -> None:
    """Check a store's runs, evidence and saved results; exit 1 if anything is wrong.

    \b
    rundelta verify
    rundelta verify --recompute --json
    """
    from rundelta.artifacts.reading import artifact_folders

    runs = rd.Store(store)
    problems = runs.verify(recompute=recompute)
    if as_json:
        output.show_frame(problems, as_json=True)
    else:
        for problem in problems["problem"]:
            click.echo(printable(problem))
    if problems.height:
        raise StoreError(f"found {counted(problems.height, 'problem')} in {runs.root}")
    if not as_json:
        artifacts = counted(len(artifact_folders(runs.root)), "saved result")
        click.echo(f"no problems in {counted(runs.runs().height, 'run')} and {artifacts}")
