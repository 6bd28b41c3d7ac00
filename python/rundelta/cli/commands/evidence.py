"""`rundelta evidence`: inspect source, and show, validate and compare Plans and Runs."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rundelta.base.canonical import canonical_json, digest
from rundelta.base.durable import write_file
from rundelta.base.errors import InputError

if TYPE_CHECKING:
    from rundelta.evidence.documents import Document

FILE = click.Path(dir_okay=False, path_type=Path)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("evidence")
def command() -> None:
    """Inspect a script or notebook; show, validate and compare Plans and Runs.

    \b
    Examples:
      rundelta evidence inspect train.py --plan plan.json
      rundelta evidence validate plan.json run.json
      rundelta evidence diff before.json after.json
    """


@command.command()
@click.argument("source", type=FILE)
@click.option(
    "--root", type=click.Path(exists=True, file_okay=False), default=".", help="The project folder."
)
@click.option("--input", "inputs", multiple=True, metavar="NAME=PATH", help="Another input. May repeat.")
@click.option("--plan", type=FILE, help="Also write a Plan to this file.")
@as_json
def inspect(source: Path, root: str, inputs: tuple[str, ...], plan: Path | None, as_json: bool) -> None:
    """List a source's inputs, seeds, metrics and outputs. It is never run.

    Example: rundelta evidence inspect fit.ipynb --input train=data/train.csv
    """
    from rich.console import Console

    from rundelta import evidence

    declared = [evidence.parse_input_declaration(text) for text in inputs]
    with Console(stderr=True).status("Reading the source and hashing its inputs"):
        found = evidence.inspect_source(source, root=root, inputs=declared)
    if plan:
        _write_plan(plan, found.plan())
    if as_json:
        return _print_json(found.model_dump(mode="json"))
    rows = _fact_rows(found.plan())
    rows += [("metric", one.name, "", "static", _place(one)) for one in found.metrics.signals]
    rows += [("output", one.declaration.name, "", "static", _place(one)) for one in found.outputs.signals]
    _print_rows(rows)
    results = (found.inputs, found.randomness, found.metrics, found.outputs, found.environment)
    if doubts := [(one.code, _place(one)) for result in results for one in result.diagnostics]:
        click.echo("\nNot established:")
        _print_rows(doubts, indent="  ")
    return None


@command.command()
@click.argument("file", type=FILE)
@as_json
def show(file: Path, as_json: bool) -> None:
    """Print a Plan or a Run. --json gives its canonical bytes.

    Example: rundelta evidence show run.json
    """
    document, data = _load(file)
    if as_json:
        click.echo(data, nl=False)
    else:
        click.echo(f"{document.schema_version}  sha256 {digest(data)}\n")
        _print_rows(_fact_rows(document))


@command.command()
@click.argument("files", type=FILE, nargs=-1, required=True)
def validate(files: tuple[Path, ...]) -> None:
    """Check documents. If Plans are given, each Run must be bound to one of them.

    Example: rundelta evidence validate plan.json run.json
    """
    from rundelta import evidence

    loaded = [(file, *_load(file)) for file in files]
    plans = {
        digest(data): (file, one) for file, one, data in loaded if isinstance(one, evidence.ExperimentPlan)
    }
    rows = []
    for file, document, data in loaded:
        if isinstance(document, evidence.ExperimentPlan):
            verdict = "valid Plan"
        elif plans:
            plan_file, plan = plans.get(document.plan_digest) or next(iter(plans.values()))
            with _naming(file):
                evidence.validate_run_binding(document, plan)
            verdict = f"valid Run, bound to {plan_file}"
        else:
            verdict = "valid Run, binding not checked"
        rows.append((str(file), verdict, digest(data)))
    _print_rows(rows)


@command.command()
@click.argument("before", type=FILE)
@click.argument("after", type=FILE)
@click.option("--all", "everything", is_flag=True, help="Also list what is unchanged.")
@as_json
def diff(before: Path, after: Path, everything: bool, as_json: bool) -> None:
    """List what differs between two documents. What they cannot tell is listed as unknown.

    Example: rundelta evidence diff before.json after.json
    """
    from rundelta.evidence import facts, list_changes

    changes = list_changes(_load(before)[0], _load(after)[0], kinds=facts.CONDITIONS + facts.RESULTS)
    if as_json:
        return _print_json([change._asdict() for change in changes])
    for status in ("changed", "unknown", "unchanged"):
        found = [change for change in changes if change.status == status]
        click.echo(f"{status.capitalize()}: {len(found):,}")
        for change in found if everything or status != "unchanged" else ():
            click.echo(f"  {change}")
    if any(change.status == "changed" for change in changes):
        click.echo("These are differences, not causes.")
    return None


@command.command()
@click.argument("kind", type=click.Choice(["plan", "run"]))
def schema(kind: Any) -> None:
    """Print the JSON Schema of a Plan or a Run.

    Example: rundelta evidence schema run
    """
    from rundelta import evidence

    _print_json(evidence.json_schema(kind))


@contextmanager
def _naming(file: Path) -> Generator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _load(file: Path) -> "tuple[Document, bytes]":
    from rundelta import evidence

    with _naming(file):
        document = evidence.load_document(file)
        return document, evidence.document_bytes(document)


def _write_plan(file: Path, plan: "Document") -> None:
    from rundelta import evidence

    try:
        replaceable = not file.exists() or isinstance(evidence.load_document(file), evidence.ExperimentPlan)
    except evidence.EvidenceError:
        replaceable = False
    if not replaceable:
        raise InputError(f"{file} exists and is not a Plan; give --plan another name")
    write_file(file, evidence.document_bytes(plan))


def _fact_rows(document: "Document") -> list[Sequence[str]]:
    from rundelta.evidence import changes, list_facts

    return [
        (kind, name, changes.brief(value), origin, note if note and note != name else "")
        for kind, name, value, origin, note in list_facts(document)
    ]


def _place(finding: object) -> str:
    fields = vars(finding)
    place = ", ".join(f"{key} {fields[key]}" for key in ("cell", "line") if fields.get(key))
    return place or fields.get("name") or ""


def _print_rows(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    from rundelta.report.terminal import aligned

    for line in aligned(rows):
        click.echo(indent + line)


def _print_json(value: Any) -> None:
    click.echo(canonical_json(value, escape=True))
