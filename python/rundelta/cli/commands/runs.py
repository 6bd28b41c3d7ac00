from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

import rundelta as rd
from rundelta.base.text import printable
from rundelta.cli import output
from rundelta.cli.options import store_option

if TYPE_CHECKING:
    from rundelta.store.run import Run

NEWEST = 30


@click.command("runs")
@store_option
@click.option("--all", "everything", is_flag=True, help=f"List every run, not only the newest {NEWEST}.")
@click.option("--json", "as_json", is_flag=True, help="Print the `runs` view as JSON.")
def command(store: Path | None, everything: bool, as_json: bool) -> None:
    """List the store's runs, oldest first.

    \b
    rundelta runs --store nightly
    """
    import polars as pl

    from rundelta.store.catalog import Catalog

    if as_json:
        output.show_frame(rd.Store(store).runs(), as_json=True)
        return
    catalog, problems = Catalog.read(rd.Store(store).root), []
    shown = list(enumerate(catalog.runs, 1))[0 if everything else -NEWEST :]
    rows: list[tuple[object, ...]] = [
        (
            f"#{place}",
            run.name,
            run.manifest.status,
            _episodes(run, problems),
            list(run.manifest.axis_types),
            run.id,
        )
        for place, run in shown
    ]
    rows += [("", run_id, "damaged", None, None, run_id) for run_id in catalog.damaged]
    if len(shown) < len(catalog.runs):
        click.echo(f"{len(catalog.runs) - len(shown):,} older runs: list them with --all")
    columns = ["#", "name", "status", "episodes", "axes", "id"]
    output.show_frame(pl.DataFrame(rows, columns, orient="row", infer_schema_length=None))
    for problem in [*problems, *catalog.damaged.values()]:
        click.echo(f"warning: {printable(problem)}", err=True)


def _episodes(run: Run, problems: list[str]) -> int | None:
    try:
        return run.count_episodes()
    except rd.RundeltaError as error:
        problems.append(str(error))
        return None
