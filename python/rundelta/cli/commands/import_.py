"""rundelta import"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rundelta.base.text import counted, printable
from rundelta.cli.column_options import column_options
from rundelta.cli.options import number_or_column, store_option

if TYPE_CHECKING:
    from rundelta.readers.tables import Imported

_MOST_LABELS = 8


@click.command("import")
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE_OR_FOLDER..."
)
@click.option(
    "--name", help="The run's name, by default its file's. Several tables under one name are one run."
)
@column_options
@click.option(
    "--horizon",
    callback=number_or_column,
    metavar="TIME|COLUMN",
    help="The time that episodes were allowed.",
)
@click.option(
    "--threshold", type=float, metavar="SHARE", help="The largest change that comparisons may miss."
)
@store_option
def command(
    paths: tuple[Path, ...], name: str | None, threshold: float | None, store: Path | None, **columns: Any
) -> None:
    """Store tables or harness logs as runs.

    Reads CSV, TSV, JSONL, JSON, Parquet and xlsx, and, with no column options, the logs of Inspect,
    lm-evaluation-harness, promptfoo, DeepEval, HELM, EvalPlus, BFCL, tau-bench, SWE-bench, Terminal-Bench,
    Harbor and LeRobot, and JUnit XML.

    \b
    Examples:
      rundelta import before.csv --axis task --pair-by seed --success pass
      rundelta import counts.csv --axis task --count n --passed passed --run-column model
      rundelta import logs/after.eval --name after
    """
    from rich.console import Console

    from rundelta.dashboard import refresh
    from rundelta.readers.tables import Columns, add
    from rundelta.store.catalog import locate

    with Console(stderr=True).status("Reading") as status:
        runs = add(
            locate(store),
            paths,
            Columns(**columns),
            name,
            threshold=threshold,
            apart=name is None,
            progress=lambda done: status.update(f"Read {counted(done, 'episode')}"),
        )
    refresh(runs[0].root)
    for run in runs:
        click.echo("\n  ".join(map(printable, _summary(run))))


def _summary(run: "Imported") -> list[str]:
    manifest, outcomes = run.manifest, [f"{label} {size:,}" for label, size in run.outcomes.items()]
    if len(outcomes) > _MOST_LABELS:
        outcomes[_MOST_LABELS:] = [f"and {len(outcomes) - _MOST_LABELS} more"]
    axes = f" ({', '.join(manifest.axis_types)})" if manifest.axis_types else ""
    paired = f", paired by {manifest.own.pair_by}" if manifest.own.pair_by else ""
    return [
        f"Imported {run.name} into {run.root} as {run.id}",
        f"{counted(run.episodes, 'episode')} in {counted(run.conditions, 'condition')}{axes}{paired}",
        f"outcomes: {', '.join(outcomes if manifest.own.has_outcomes else []) or 'none'}; {run.errors:,} errored",
        *([f"measures: {', '.join(manifest.own.measures)}"] if manifest.own.measures else []),
        *run.notes,
    ]
