"""`rundelta bundle`: show, verify, export and migrate result bundles, and list a root's generations."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rundelta.base.errors import InputError, RundeltaError, first_line, listing
from rundelta.base.text import counted, printable

if TYPE_CHECKING:
    from rundelta.bundles import ResultsBundle

LONGEST_LINE = 200
PATH = click.Path(path_type=Path)
bundle_path = click.argument("path", type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
all_generations = click.option("--all", "every", is_flag=True, help="Every generation of a published root.")


@click.group("bundle")
def command() -> None:
    """Show, verify, export and migrate result bundles, and list their generations.

    \b
    Examples:
      rundelta bundle show results
      rundelta bundle verify results --all
      rundelta bundle export results table.parquet
    """


@command.command()
@bundle_path
@as_json
def show(path: Path, as_json: bool) -> None:
    """Describe a bundle, or a root's current generation.

    Example: rundelta bundle show results
    """
    from rundelta.bundles import load_result_bundle

    bundle = load_result_bundle(path)
    summary = _summary(bundle)
    if as_json:
        return click.echo(json.dumps(summary, indent=2))
    meanings = {
        each.name: f" ({each.direction.value}, weight {each.weight:g})" for each in bundle.observables
    }
    lines = {
        "format": "version 1" if bundle.schema_version else "legacy (no directions, provenance or digests)",
        "generation": bundle.generation,
        "rows": f"{summary['rows']:,}",
        "config": ", ".join(summary["config_keys"]),
        "observables": ", ".join(name + meanings.get(name, "") for name in summary["observable_names"]),
        "annotations": ", ".join(summary["annotation_names"]),
        "metadata": ", ".join(summary["metadata_keys"]),
        "runtime": ", ".join(map(" ".join, bundle.provenance.get("runtime", {}).items())),
        "provenance": _caller_text(bundle),
    }
    for label, text in lines.items():
        if text:
            shown = text if len(text) <= LONGEST_LINE else f"{text[:LONGEST_LINE]}… (whole in --json)"
            click.echo(f"{label:<13}{printable(shown)}")
    return None


@command.command()
@bundle_path
@all_generations
def verify(path: Path, every: bool) -> None:
    """Check every digest and rule of the format; exit 1 if one fails.

    Example: rundelta bundle verify results --all
    """
    from rundelta.bundles import list_generations, load_result_bundle
    from rundelta.bundles.reading import load_generation

    if not every:
        return _report_sound(path, load_result_bundle(path))
    generations, failures = list_generations(path), 0
    for generation in generations:
        try:
            _report_sound(generation.path, load_generation(generation.path))
        except RundeltaError as error:
            failures += 1
            click.echo(f"bad  {printable(error)}")
    if failures:
        raise InputError(f"{failures} of {counted(len(generations), 'generation')} failed, as listed")
    return None


@command.command()
@bundle_path
@click.argument("output", type=PATH)
@all_generations
@click.option("--legacy", is_flag=True, help="Write OUTPUT as a folder in the legacy format.")
def export(path: Path, output: Path, every: bool, legacy: bool) -> None:
    """Write the table to a .parquet or .csv file.

    Example: rundelta bundle export results history.parquet --all
    """
    from rundelta.base.table_files import write_frame
    from rundelta.bundles import load_frame, load_results, save_results

    if legacy and every:
        raise click.UsageError("a legacy export holds one generation; drop --all or --legacy")
    if legacy:
        save_results(load_results(path), output)
    else:
        write_frame(load_frame(path, all_generations=every), output)
    click.echo(f"wrote {printable(output)}")


@command.command()
@bundle_path
@click.argument("destination", type=PATH, required=False)
@click.option("--minimize", multiple=True, metavar="NAME", help="A score that is better low. May repeat.")
@click.option("--maximize", multiple=True, metavar="NAME", help="A score that is better high. May repeat.")
@click.option("--weight", "weights", type=(str, float), multiple=True, metavar="NAME W", help="Default: 1.")
@click.option("--provenance", default="{}", metavar="JSON", help="Where the results came from, as an object.")
def migrate(
    path: Path,
    destination: Path | None,
    minimize: tuple[str, ...],
    maximize: tuple[str, ...],
    weights: tuple[tuple[str, float], ...],
    provenance: str,
) -> None:
    """Make a version-1 bundle of a legacy one, given each score's direction.

    Without DESTINATION it is published as a generation beside the legacy files, which are kept.

    Example: rundelta bundle migrate old new --minimize error --maximize coverage
    """
    from rundelta import bundles

    old = bundles.load_result_bundle(path)
    if old.schema_version:
        raise InputError(f"{path} is already version {old.schema_version}; there is nothing to migrate")
    names, weight = old.results.observable_names, dict(weights)
    if sorted(minimize + maximize) != sorted(names) or not weight.keys() <= set(names):
        raise InputError(
            f"name each score once with --minimize or --maximize; the scores are {listing(names)}"
        )
    observables = [
        bundles.Observable(
            name, bundles.Direction("minimize" if name in minimize else "maximize"), weight.get(name, 1)
        )
        for name in names
    ]
    write = bundles.save_result_bundle if destination else bundles.publish_result_bundle
    generation = write(
        old.results, destination or path, observables=observables, provenance=_parse(provenance)
    )
    click.echo(f"wrote {printable(destination or generation)}")


@command.command()
@bundle_path
@as_json
def generations(path: Path, as_json: bool) -> None:
    """List a root's generations, oldest first.

    Example: rundelta bundle generations results
    """
    from rundelta.bundles import list_generations

    found = list_generations(path)
    if as_json:
        rows = [
            each._asdict() | {"path": str(each.path), "published": each.published.isoformat()}
            for each in found
        ]
        return click.echo(json.dumps(rows, indent=2))
    for number, each in enumerate(found, 1):
        mark = "  current" if each.current else ""
        click.echo(f"{number:>3}  {each.id}  {each.published:%Y-%m-%d %H:%M:%S} UTC{mark}")
    return None


def _summary(bundle: "ResultsBundle") -> dict[str, Any]:
    table = bundle.results
    return {
        "schema_version": bundle.schema_version,
        "generation": bundle.generation,
        "rows": len(table.configs),
        "config_keys": list({key: None for row in table.configs for key in row}),
        "observable_names": table.observable_names,
        "annotation_names": table.annotation_names,
        "metadata_keys": list({key: None for row in table.metadata for key in row}),
        "observables": [vars(each) | {"direction": each.direction.value} for each in bundle.observables],
        "provenance": bundle.provenance,
    }


def _caller_text(bundle: "ResultsBundle") -> str:
    from rundelta.bundles.rules import LAYOUT_KEY

    caller = {key: value for key, value in bundle.provenance.get("caller", {}).items() if key != LAYOUT_KEY}
    return json.dumps(caller, ensure_ascii=False) if caller else ""


def _report_sound(path: Path, bundle: "ResultsBundle") -> None:
    caveat = "" if bundle.schema_version else " (legacy: consistent, but it has no digests to check)"
    click.echo(f"ok   {printable(path)}: {counted(len(bundle.results.configs), 'row')}{caveat}")


def _parse(provenance: str) -> Any:
    try:
        return json.loads(provenance)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--provenance must be a JSON object ({first_line(error)})") from None
