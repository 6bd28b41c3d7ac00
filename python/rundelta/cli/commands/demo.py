import shlex
from pathlib import Path

import click

from rundelta.base.text import printable

_TO_TRY = (
    "runs",
    "diff before after --event paid_twice",
    "check before after --save",
    "ui",
    'sql "select outcome, count(*) from episodes group by 1"',
)


@click.command("demo")
@click.option(
    "--store",
    type=click.Path(file_okay=False, path_type=Path),
    default="rundelta-demo",
    show_default=True,
    help="The folder for the demo's runs.",
)
def command(store: Path) -> None:
    """Run a small simulated experiment, and compare its two runs.

    \b
    Example:
      rundelta demo
    """
    import rundelta as rd
    from rundelta.cli import output
    from rundelta.recording.demo import STORY, write_demo
    from rundelta.report.terminal import wrapped
    from rundelta.store.buckets import bucket_url

    before, after = write_demo(rd.Store(store).root)
    click.echo(wrapped(STORY, output.width()) + "\n")
    output.show(rd.Store(store).compare(before, after))
    click.echo("\nThe runs are yours to explore:\n")
    for arguments in _TO_TRY:
        click.echo(
            f"  rundelta {arguments} --store {printable(shlex.quote(bucket_url(store) or str(store)))}"
        )
