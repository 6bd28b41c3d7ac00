from pathlib import Path
from typing import Any

import click

import rundelta as rd
from rundelta.base.text import printable
from rundelta.cli import REFUSED, output
from rundelta.cli.options import given, store_option, together

_common = together(
    click.option("--run", "runs", multiple=True, metavar="RUN", help="Send this run; repeats."),
    click.option("--artifact", "artifacts", multiple=True, metavar="ID", help="Send this result; repeats."),
    store_option,
    click.option(
        "--most-rows",
        type=click.IntRange(min=0),
        help="A longer table goes only as a file.  [default: 100000]",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print what was sent as JSON."),
)


@click.group("export")
def command() -> None:
    """Send runs and saved results to a tracker.

    Everything goes unless some are named. Exporting again sends only what is new.

    \b
    rundelta export mlflow --uri sqlite:///mlflow.db
    rundelta export wandb --project evals --offline
    """


@command.command()
@click.option("--uri", metavar="URI", help="The tracking URI.  [default: $MLFLOW_TRACKING_URI, or MLflow's]")
@click.option("--experiment", metavar="NAME", help="Created if need be.  [default: rundelta]")
@click.option("--condition-metrics", is_flag=True, help="Also send each condition's numbers as metrics.")
@_common
def mlflow(**options: Any) -> None:
    """Send to MLflow.

    \b
    rundelta export mlflow --uri sqlite:///mlflow.db --run latest
    """
    _export("mlflow", **options)


@command.command()
@click.option("--project", metavar="NAME", help="[default: rundelta]")
@click.option("--entity", metavar="NAME", help="The team or user.  [default: W&B's]")
@click.option("--offline", is_flag=True, help="Write runs for a later `wandb sync`.")
@click.option("--directory", metavar="FOLDER", help="Where wandb/ is kept.  [default: $WANDB_DIR, or here]")
@_common
def wandb(**options: Any) -> None:
    """Send to Weights & Biases.

    \b
    rundelta export wandb --project evals --offline
    """
    _export("wandb", **options)


def _export(tracker: str, store: Path | None, as_json: bool, **options: Any) -> None:
    sent = rd.Store(store).export(tracker, **given(options))
    if as_json or sent.height:
        output.show_frame(sent if as_json else sent.drop("notes", "problem"), as_json=as_json)
    else:
        click.echo("the store has nothing to export", err=True)
    for column, label in ("notes", "note"), ("problem", "rundelta"):
        for kind, name, text in sent.select("kind", "name", column).drop_nulls().rows():
            click.echo(printable(f"{label}: {kind} {name}: {text}"), err=True)
    if sent["problem"].count():
        raise click.exceptions.Exit(REFUSED)
