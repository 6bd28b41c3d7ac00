"""What the commands that compare two runs share."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rundelta as rd
from rundelta.base.errors import InputError, StoreError
from rundelta.cli.column_options import column_options
from rundelta.cli.options import given, setting_options, store_option, together

if TYPE_CHECKING:
    from rundelta.api import Comparison

two_runs = together(
    click.argument("before", required=False),
    click.argument("after", required=False),
    store_option,
    column_options,
    setting_options,
)

output_options = together(
    click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON."),
    click.option("--markdown", is_flag=True, help="Print Markdown, for a pull-request comment."),
    click.option("--save", is_flag=True, help="Save the result in the store."),
)


def present(
    result: Comparison, show: Callable[[Comparison], None], as_json: bool, markdown: bool, save: bool
) -> None:
    if as_json or markdown:
        click.echo(result.to_json() if as_json else result.to_markdown(), nl=False)
    else:
        show(result)


def compare(before: str | None, after: str | None, store: Path | None, **options: Any) -> Comparison:
    """Two files, or two runs of the store; a check when there is a `fail_on`. One run is set against the latest."""
    options, verb = given(options), "check" if options.get("fail_on") else "compare"
    runs, sides = rd.Store(store), (before or "previous", after or "latest")
    if _are_files(sides, runs):
        return getattr(rd, verb)(*sides, **options)
    _refuse_column_options(options)
    return getattr(runs, verb)(*sides, **options)


def _are_files(sides: tuple[str, str], store: rd.Store) -> bool:
    """A stored run wins over a folder of the same name."""
    from rundelta.store.catalog import Catalog

    on_disk = [side for side in sides if os.path.lexists(side)]
    if not on_disk and not any(Path(side).suffix[1:].isalpha() for side in sides):
        return False
    try:
        catalog = Catalog.read(store.root)
    except StoreError:
        return True
    stored = [side for side in sides if not Path(side).is_file() and catalog.knows(side)]
    if len(stored) == 1 and on_disk and on_disk != stored:
        raise InputError(
            f"{stored[0]!r} is a stored run and the other is a file: import the file first, or give two files"
        )
    return len(stored) < 2 and (bool(on_disk) or not stored)


def _refuse_column_options(options: dict[str, Any]) -> None:
    from rundelta.comparison.settings import Settings

    for parameter in click.get_current_context().command.params:
        if parameter.name in options and parameter.name not in Settings.__dataclass_fields__:
            raise InputError(
                f"{parameter.opts[0]} describes a file, and these are stored runs: give it to import instead"
            )
