from pathlib import Path
from typing import Any

import click

from rundelta.base.errors import InputError
from rundelta.base.text import printable
from rundelta.cli import comparing
from rundelta.cli.helping import Sectioned
from rundelta.cli.options import layered_options

_MARKDOWN = {".html": False, ".htm": False, ".md": True, ".markdown": True}


@click.command("report", cls=Sectioned)
@comparing.two_runs
@layered_options
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="A .html or .md file, or - to print.  [default: report.html]",
)
@click.option("--markdown", is_flag=True, help="Write Markdown, by default to report.md.")
def command(output: Path | None, markdown: bool, **options: Any) -> None:
    """Write a comparison as one self-contained HTML file, or as Markdown.

    It takes the runs or files that diff takes. A comparison of stored runs is also saved.

    \b
    rundelta report baseline latest --output report.html
    rundelta report before.csv after.csv --axis task --success pass --markdown
    """
    from rundelta.base.durable import write_file

    output = output or Path("report.md" if markdown else "report.html")
    if not (printed := str(output) == "-"):
        markdown = _is_markdown(output, markdown)
    result = comparing.compare(paths_shown=False, **options)
    saved = comparing.save(result, err=printed) if all(result.runs) else None
    text = (
        result.to_markdown()
        if markdown
        else (result if saved is None or saved.tables_only else saved).to_html()
    )
    if printed:
        click.echo(text, nl=False)
    else:
        write_file(output, text)
        click.echo(f"wrote {printable(output)}")


def _is_markdown(output: Path, asked: bool) -> bool:
    markdown = _MARKDOWN.get(output.suffix.lower())
    if markdown is None or (asked and not markdown):
        raise InputError(
            f"cannot write this report to {output}: end the name in {'.md' if asked else '.html or .md'}"
        )
    return markdown
