from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.base.text import printable
from rundelta.cli import output
from rundelta.cli.column_options import column_options
from rundelta.cli.comparing import are_files, refuse_column_options
from rundelta.cli.helping import Sectioned
from rundelta.cli.options import episode_options, given, setting_options, store_option, together

if TYPE_CHECKING:
    from rundelta.api.rank import Ranking

_RANKING = ("where", "bins", "events", "q", "horizon", "errors")


def _ranking_options(command: click.Command) -> click.Command:
    """Those of a comparison's options that bear on a ranking."""
    offered = together(episode_options, setting_options)(click.Command(None)).params
    command.params += [option for option in offered if option.name in _RANKING]
    return command


@_ranking_options
@click.command("rank", cls=Sectioned)
@click.argument("runs", nargs=-1)
@store_option
@column_options
@click.option("--pairs", is_flag=True, help="Also list every pair of runs.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole ranking as JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option(
    "--output",
    "-o",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write a report (.html, .md), a chart (.svg) or the data (.json).",
)
def command(
    runs: tuple[str, ...],
    store: Path | None,
    pairs: bool,
    as_json: bool,
    markdown: bool,
    file: Path | None,
    **options: Any,
) -> None:
    """Rank runs, groups of runs, result files, or the runs of one table.

    The default is every complete run of the store. Among several names, a quoted pattern is a group.

    \b
    rundelta rank results/*.csv --success pass --measure cost:lower
    rundelta rank all.csv --run-column model --success pass -o ranking.html
    rundelta rank 'ppo-*' 'sac-*' 'td3-*'
    """
    from rundelta.api.rank import ranks_of
    from rundelta.base.durable import write_file
    from rundelta.report.ranks import text

    if as_json and markdown:
        raise click.UsageError("give at most one of --json and --markdown")
    forms = {
        ".html": lambda: ranking.to_html(),
        ".md": lambda: ranking.to_markdown(pairs=pairs),
        ".svg": lambda: ranking.chart().svg,
        ".json": lambda: ranking.to_json(),
    }
    if file and file.suffix.lower() not in forms:
        raise InputError(f"cannot write a ranking to {file}: end the name in .html, .md, .svg or .json")
    ranking = _rank(runs, rd.Store(store), given(options))
    if as_json or markdown:
        click.echo(forms[".json" if as_json else ".md"](), nl=False)
    else:
        output.echo(text(ranks_of(ranking), output.width(), pairs=pairs))
    if file:
        write_file(file, forms[file.suffix.lower()]())
        click.echo(f"wrote {printable(file)}", err=as_json or markdown)


def _rank(runs: tuple[str, ...], store: rd.Store, options: dict[str, Any]) -> Ranking:
    from rundelta.api.rank import rank, rank_stored

    named = runs[0] if len(runs) == 1 else list(runs) or None
    if runs.count("-") > 1:
        raise InputError("standard input can be read only once: give the other runs as files")
    if runs and any(are_files((runs[0], other), store) for other in runs[1:] or runs):
        return rank(named, **options)
    refuse_column_options(options)
    return rank_stored(store.root, named, options)
