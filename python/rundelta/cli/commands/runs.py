from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

import rundelta as rd
from rundelta.base.text import counted, printable
from rundelta.cli import output
from rundelta.cli.options import store_option

if TYPE_CHECKING:
    from rundelta.store.run import Run

NEWEST = 30


dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would go, and change nothing.")


@click.group("runs", invoke_without_command=True, subcommand_metavar="[COMMAND]")
@store_option
@click.option("--all", "everything", is_flag=True, help=f"List every run, not only the newest {NEWEST}.")
@click.option("--json", "as_json", is_flag=True, help="Print the `runs` view as JSON.")
@click.pass_context
def command(context: click.Context, store: Path | None, everything: bool, as_json: bool) -> None:
    """List the store's runs, oldest first; or rename, tag, remove or merge them.

    \b
    rundelta runs --store nightly
    """
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"store": store}}  # `runs --store X remove ...`
        return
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
    rows += [("", run_id, "damaged", None, None, run_id) for run_id in catalog.unreadable]
    if len(shown) < len(catalog.runs):
        click.echo(f"{len(catalog.runs) - len(shown):,} older runs: list them with --all")
    columns = ["#", "name", "status", "episodes", "axes", "id"]
    frame = pl.DataFrame(rows, columns, orient="row", infer_schema_length=None)
    if any(tags := [_tags(run) for _, run in shown]):
        frame = frame.with_columns(tags=pl.Series(tags).extend_constant(None, len(catalog.unreadable)))
    output.show_frame(frame)
    for problem in [*problems, *catalog.unreadable.values()]:
        click.echo(f"warning: {printable(problem)}", err=True)


def _episodes(run: Run, problems: list[str]) -> int | None:
    try:
        return run.count_episodes()
    except rd.RundeltaError as error:
        problems.append(str(error))
        return None


def _tags(run: Run) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(run.manifest.own.tags.items()))


@command.command("rename")
@click.argument("run")
@click.argument("name")
@store_option
def rename(run: str, name: str, store: Path | None) -> None:
    """Give a run another name.

    \b
    rundelta runs rename latest baseline
    """
    renamed = rd.Store(store).rename(run, name)
    click.echo(printable(f"run {renamed.id} is called {renamed.name}"))


@command.command("tag")
@click.argument("run")
@click.argument("tags", nargs=-1, metavar="KEY[=VALUE]...")
@click.option("--remove", "dropped", multiple=True, metavar="KEY", help="A tag to take off; repeats.")
@store_option
def tag(run: str, tags: tuple[str, ...], dropped: tuple[str, ...], store: Path | None) -> None:
    """Set a run's tags, which are columns of the `runs` view.

    \b
    rundelta runs tag latest branch=main nightly
    """
    if not tags and not dropped:
        raise click.UsageError("give a tag as KEY=VALUE, or --remove KEY")
    given = {key: value if sign else True for key, sign, value in (one.partition("=") for one in tags)}
    tagged = rd.Store(store).tag(run, dict.fromkeys(dropped) | given)
    click.echo(printable(f"{tagged.name}: {_tags(tagged) or 'no tags'}"))


@command.command("remove")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@dry_run_option
@store_option
def remove(runs: tuple[str, ...], dry_run: bool, store: Path | None) -> None:
    """Delete runs for good, and set aside the saved results that read them.

    \b
    rundelta runs remove bad-config --dry-run
    """
    from rundelta.store.housekeeping import SET_ASIDE

    removed = rd.Store(store).remove(*runs, dry_run=dry_run)
    for run_id, name in removed.runs.items():
        click.echo(printable(f"{'would remove' if dry_run else 'removed'} run {name} ({run_id})"))
    for result in removed.results:
        click.echo(printable(f"{'would move' if dry_run else 'moved'} saved result {result} to {SET_ASIDE}"))


@command.command("merge")
@click.argument("shards", nargs=-1, required=True, metavar="RUN_OR_FOLDER...")
@click.option("--name", help="The new run's name.")
@store_option
def merge(shards: tuple[str, ...], name: str | None, store: Path | None) -> None:
    """Put the shards of a sweep together as one run.

    \b
    rundelta runs merge 'night-*' --name night
    rundelta runs merge downloads/*/rundelta-runs/* --name night
    """
    run = rd.Store(store).merge(shards, name)
    size = (
        f"{counted(len(run.manifest.own.merged_from), 'run')} and {counted(run.count_episodes(), 'episode')}"
    )
    click.echo(printable(f"merged {size} into {run.name} ({run.id})"))


@command.command("prune")
@click.option(
    "--any-settings", is_flag=True, help="Keep only the newest for two runs, whatever its settings."
)
@dry_run_option
@store_option
def prune(any_settings: bool, dry_run: bool, store: Path | None) -> None:
    """Delete saved results that a newer one supersedes.

    \b
    rundelta runs prune --dry-run
    """
    pruned = rd.Store(store).prune(any_settings=any_settings, dry_run=dry_run)
    summary = f"{'would remove' if dry_run else 'removed'} {counted(len(pruned), 'superseded result')}"
    click.echo("\n  ".join(map(printable, [summary, *pruned])))
