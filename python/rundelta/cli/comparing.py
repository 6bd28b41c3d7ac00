"""What the commands that compare two runs share."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rundelta as rd
from rundelta.base.errors import InputError, StoreError
from rundelta.base.text import printable
from rundelta.cli import output
from rundelta.cli.column_options import column_options
from rundelta.cli.options import (
    budget_option,
    episode_options,
    given,
    setting_options,
    store_option,
    together,
)

if TYPE_CHECKING:
    from rundelta.api.result import Result

two_runs = together(
    click.argument("before", required=False),
    click.argument("after", required=False),
    store_option,
    column_options,
    episode_options,
    setting_options,
    budget_option,
)

output_options = together(
    click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON."),
    click.option("--markdown", is_flag=True, help="Print Markdown, for a pull-request comment."),
    click.option("--save", "saving", is_flag=True, help="Save the result in the store."),
)


def answer(
    show: Callable[[Result], None], as_json: bool, markdown: bool, saving: bool, **options: Any
) -> Any:
    """Compare, print the result, and save it if asked. Only the document goes to stdout beside JSON or Markdown."""
    if as_json and markdown:
        raise click.UsageError("give at most one of --json and --markdown")
    from rundelta.api.result import analysis_of

    analysis = analysis_of(result := compare(paths_shown=not markdown, **options))
    if saving:
        from rundelta.artifacts.saving import stored_runs

        stored_runs(analysis)  # refuse before anything is printed
    if as_json:
        from rundelta.artifacts.document import json_pieces

        saved = save(result, err=True) if saving else None
        where = {"saved": None if saved is None else "/".join(saved.folder.parts[-4:])} if saving else {}
        for piece in json_pieces(analysis, True, **where):
            click.echo(piece, nl=False)
        return result
    if markdown:
        click.echo(result.to_markdown(), nl=False)
    else:
        show(result)
        _show_changes(result)
    if saving:
        save(result, err=markdown)
    return result


def save(result: Result, *, err: bool = False) -> Result | None:
    """Save a result and say so, on stderr with `err`. A store that cannot be written to gets a note instead."""
    from rundelta.artifacts.saving import NotSavedError

    try:
        saved = result.save()
    except NotSavedError as error:
        click.echo(f"note: {printable(error)}", err=True)
        return None
    click.echo(f"saved {saved.kind} {saved.folder.name[:12]}", err=err)
    return saved


def _show_changes(result: Result) -> None:
    """What else differs between two stored runs, when either has evidence."""
    from rundelta.api.evidence import what_else_changed
    from rundelta.api.result import content_of

    if result.kind == "check" or not (lines := what_else_changed(content_of(result).stored_runs)):
        return
    from rich.text import Text

    from rundelta.report.terminal import labelled

    title = Text("\nwhat else changed (a difference is not a cause)", "bold")
    output.echo(Text("\n").join([title, *labelled(lines, output.width())]))


def compare(
    before: str | None, after: str | None, store: Path | None, paths_shown: bool = True, **options: Any
) -> Result:
    """Two files, or two runs of the store; a check when there is a `fail_on`. One run is set against the latest.

    Without `paths_shown`, the commands that it suggests do not tell where the files are.
    """
    from rundelta.api.result import analysis_of
    from rundelta.base.settings import as_words
    from rundelta.readers.columns import names_two_sides
    from rundelta.report.prose.commands import Commands
    from rundelta.store.buckets import bucket_url
    from rundelta.store.catalog import Catalog

    options, verb = given(options), "check" if options.get("fail_on") else "compare"
    runs, sides = rd.Store(store), (before or "previous", after or "latest")
    if (before and not after and names_two_sides(options)) or are_files(sides, runs):
        if sides == ("-", "-"):
            raise InputError("standard input can be read only once: give the other side as a file")
        result, named = getattr(rd, verb)(sides[0], after, **options), [sides[0], *filter(None, [after])]
        named = (
            named
            if paths_shown
            else [Path(side).name if Path(side).is_absolute() else side for side in named]
        )
    else:
        refuse_column_options(options)
        result = getattr(runs, verb)(*sides, **options)
        named = [
            *result.names,
            *(["--store", bucket_url(store) or str(store)] if store and paths_shown else []),
        ]
        if sides[1] == "latest" and (skipped := Catalog.read(runs.root).passed_over("latest")):
            click.echo(f"note: {printable(skipped)}", err=True)
    analysis_of(result).commands = Commands((*named, *as_words(options)))
    return result


def are_files(sides: tuple[str, str], store: rd.Store) -> bool:
    """A stored run wins over a folder of the same name."""
    from rundelta.store.buckets import bucket_url
    from rundelta.store.catalog import Catalog
    from rundelta.store.choosing import is_group

    files = [side for side in sides if Path(side).is_file() or ("://" in side and bucket_url(side))]
    if len(files) == 2:
        return True
    on_disk = [side for side in sides if side in ("-", *files) or os.path.lexists(side) or glob.glob(side)]  # noqa: PTH207
    if not on_disk and not any(Path(side).suffix[1:].isalpha() for side in sides):
        return False
    try:
        catalog = Catalog.read(store.root)
    except StoreError:
        return True
    stored = [
        side for side in sides if side not in files and (catalog.knows(side) or is_group(catalog, side))
    ]
    if len(stored) == 1 and on_disk and on_disk != stored:
        raise InputError(
            f"{stored[0]!r} is a stored run and the other is a file: import the file first, or give two files"
        )
    return len(stored) < 2 and (bool(on_disk) or not stored)


def refuse_column_options(options: dict[str, Any]) -> None:
    from rundelta.base.settings import Settings

    for parameter in click.get_current_context().command.params:
        if parameter.name in options and parameter.name not in Settings.__dataclass_fields__:
            raise InputError(
                f"{parameter.opts[0]} describes a file, and these are stored runs: give it to import instead"
            )
