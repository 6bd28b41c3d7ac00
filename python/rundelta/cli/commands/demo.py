import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from rundelta.base.text import printable

_TO_TRY = (
    "flips before after --only task=refund",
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
    from rundelta.api.result import analysis_of
    from rundelta.cli import output
    from rundelta.recording.demo import STORY, write_demo
    from rundelta.report.prose.commands import Commands
    from rundelta.report.terminal import wrapped
    from rundelta.store.buckets import bucket_url

    before, after = write_demo(rd.Store(store).root)
    click.echo(wrapped(STORY, output.width()) + "\n")
    result, where = rd.Store(store).compare(before, after), bucket_url(store) or str(store)
    analysis_of(result).commands = Commands(("before", "after", "--store", where))
    output.show(result)
    with TemporaryDirectory() as scratch:
        whole, early = (run.count_episodes() for run in write_demo(Path(scratch), until_settled=True))
        verdict = rd.Store(scratch).check().verdict
    stopped = f"With sweep --until-settled, the check {verdict} after {early:,} of the {whole:,} episodes."
    click.echo("\n" + wrapped(stopped, output.width()))
    click.echo("\nThe runs are yours to explore:\n")
    for arguments in _TO_TRY:
        click.echo(f"  rundelta {arguments} --store {printable(shlex.quote(where))}")
