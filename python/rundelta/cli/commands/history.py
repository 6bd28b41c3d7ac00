from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.base.settings import Settings
from rundelta.base.text import printable
from rundelta.cli import output
from rundelta.cli.helping import Sectioned
from rundelta.cli.options import given, setting_options, store_option

if TYPE_CHECKING:
    import polars as pl

    from rundelta.batch.history import History


def _filters(context: click.Context, option: click.Parameter, tests: tuple[str, ...]) -> tuple[object, ...]:
    """Several values of one column are alternatives."""
    values, others = dict[str, list[str]](), []
    for test in tests:
        if plain := re.fullmatch(r"""([^\s='"<>!()]+)=([^='"<>]*)""", test):
            values.setdefault(plain[1], []).append(plain[2])
        else:
            others.append(test)
    return (*({name: own} for name, own in values.items()), *others)


@click.command("history", cls=Sectioned)
@click.option(
    "--baseline", metavar="RUN", help="Set each run against this one, not those since the last turn."
)
@click.option("--run", "runs", multiple=True, metavar="RUN", help="Only this run, pattern or tag; repeats.")
@click.option(
    "--where", multiple=True, metavar="FILTER", callback=_filters, help="Only these, as task=refund; repeats."
)
@click.option(
    "--measure",
    "measures",
    multiple=True,
    metavar="COLUMN:lower|higher[:p95]",
    help="A column of numbers to follow, and its good direction; repeats.",
)
@click.option("--success", multiple=True, metavar="LABEL", help="A good outcome; repeats.")
@click.option("--failure", "failures", multiple=True, metavar="LABEL", help="A bad outcome; repeats.")
@click.option(
    "--axis", "axes", multiple=True, metavar="COLUMN", help="A column that makes the conditions; repeats."
)
@store_option
@setting_options
@click.option("--chart", type=click.Path(path_type=Path), metavar="FILE", help="Also draw it, as SVG.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    store: Path | None,
    baseline: str | None,
    runs: tuple[str, ...],
    chart: Path | None,
    as_csv: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Follow each rate and measure across runs: which run broke this?

    \b
    rundelta history --measure cost_usd:lower
    rundelta history --where task=refund --chart history.svg
    """
    if as_csv and as_json:
        raise click.UsageError("give at most one of --csv and --json")
    from rundelta.batch.history import History
    from rundelta.store.catalog import Catalog
    from rundelta.store.locks import undisturbed

    with undisturbed(root := rd.Store(store).root):
        found = History(Catalog.read(root), baseline, runs or None, Settings.of(given(options)))
    frame = found.frame
    if not frame["value"].count():
        raise InputError(next(iter(frame["problem"].drop_nulls()), "these runs have nothing to follow"))
    if chart:
        from rundelta.report.charts import history_chart

        history_chart(frame).save(chart)
    output.show_frame(frame if as_csv or as_json else _for_reading(frame), as_csv=as_csv, as_json=as_json)
    for line in [] if as_csv or as_json or baseline else _turns(found, store):
        click.echo(printable(line))
    for line in _remarks(found, bool(baseline)):
        click.echo(printable(line), err=True)


def _turns(found: History, store: Path | None) -> Iterator[str]:
    """The way to each turn's comparison."""
    turns = [turn for series in found.series for turn in series.turns]
    turns.sort(key=lambda turn: turn.after[0].manifest.created_at)
    yield from ["", "To see what changed:" if turns else "No turn was found."]
    options = ["--store", str(store)] if store else []
    yield from dict.fromkeys(f"  at {turn.after[0].name}: {found.command(turn, *options)}" for turn in turns)


def _remarks(found: History, has_baseline: bool) -> Iterator[str]:
    from rundelta.decide.turns import MOST_POOLED

    for name, problem in (
        found.frame.select("run_name", "problem").drop_nulls().unique(maintain_order=True).rows()
    ):
        yield f"warning: {name} was not compared: {problem}"
    for run in (run for series in found.series for run in series.runs if run.manifest.status == "partial"):
        yield f"warning: {run.name} is partial, so its rates and verdicts may yet change"
    yield from (f"note: {note}" for note in found.notes)
    if len(found.series) > 1:
        yield f"note: the runs differ in their conditions, so they are followed as {len(found.series)} series"
    if not has_baseline and any(series.turns and len(series.runs) <= MOST_POOLED for series in found.series):
        yield f"note: up to {MOST_POOLED} runs cannot show the luck between runs, so turns go by the episodes alone"


def _for_reading(frame: pl.DataFrame) -> pl.DataFrame:
    """One series and event after another. The values' intervals give way to a narrow screen."""
    import polars as pl

    from rundelta.base.numbers import decimals, points
    from rundelta.report.prose.events import spoken
    from rundelta.report.terminal import table
    from rundelta.report.words import Row, change, interval, unit

    rates = (frame["value_unit"] == "rate").all()
    several, errored = frame["series"].drop_nulls().n_unique() > 1, frame["errored"].sum() > 0

    def value(row: Row, with_interval: bool) -> str | None:
        if row["value"] is None:
            return None
        if row["rate"] is None:
            own, lo, hi = (unit(row).value(row[key]) for key in ("value", "value_lo", "value_hi"))
            return f"{own:>6}" + f" ({lo} to {hi})" * with_interval
        places = decimals(row["rate_lo"], row["rate_hi"])
        own, lo, hi = (points(row[key], places) for key in ("rate", "rate_lo", "rate_hi"))
        return f"{own:>5}%" + f" ({lo} to {hi})" * with_interval

    def spelled(row: Row, with_interval: bool) -> Row:
        turn = "  <- turned" * row["turned"] + (f" ({row['slice']})" if row["slice"] else "")
        return {
            **({"series": row["series"]} if several else {}),
            "event": row["title"],
            "run": row["run_name"],
            "n": row["n"],
            **({"errored": row["errored"]} if errored else {}),
            "rate" if rates else "value": value(row, with_interval),
            "change, points" if rates else "change": (
                f"{change(row):>5} ({interval(row)})" if interval(row) else None
            ),
            "verdict": spoken(row["verdict"]) + turn,
        }

    parts = frame.sort("series", nulls_last=True, maintain_order=True).partition_by("series", "event")
    rows = pl.concat(parts).to_dicts()
    whole = pl.DataFrame([spelled(row, True) for row in rows], infer_schema_length=None)
    if (width := output.width()) and max(map(len, table(whole).plain.splitlines())) > width:
        return pl.DataFrame([spelled(row, False) for row in rows], infer_schema_length=None)
    return whole
