from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.base.text import printable
from rundelta.cli import output
from rundelta.cli.options import given, setting_options, store_option

if TYPE_CHECKING:
    import polars as pl


def _slice(context: click.Context, option: click.Parameter, tests: tuple[str, ...]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for axis, sign, value in (test.partition("=") for test in tests):
        if not sign:
            raise click.BadParameter("write it as AXIS=VALUE")
        where.setdefault(axis, []).append(value)
    return where


@click.command("history")
@click.option("--baseline", metavar="RUN", help="The run to compare with.  [default: the oldest]")
@click.option("--run", "runs", multiple=True, metavar="RUN", help="Take only these runs; repeats.")
@click.option("--where", multiple=True, metavar="AXIS=VALUE", callback=_slice, help="A slice; repeats.")
@store_option
@setting_options
@click.option("--chart", type=click.Path(path_type=Path), metavar="FILE", help="Also draw it, as SVG.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(store: Path | None, chart: Path | None, as_csv: bool, as_json: bool, **options: Any) -> None:
    """Follow each event's rate across runs: which run broke this?

    \b
    rundelta history --where task=refund --chart history.svg
    """
    if as_csv and as_json:
        raise click.UsageError("give at most one of --csv and --json")
    runs = rd.Store(store)
    frame = runs.history(**given(options))
    if not frame["rate"].count():
        raise InputError(frame["problem"].drop_nulls()[0])
    if chart:
        from rundelta.render.charts import history_chart

        history_chart(frame).save(chart)
    output.show_frame(frame if as_csv or as_json else _for_reading(frame), as_csv=as_csv, as_json=as_json)
    for name, problem in frame.select("run_name", "problem").drop_nulls().unique(maintain_order=True).rows():
        click.echo(printable(f"warning: {name} was not compared: {problem}"), err=True)
    shown, listed = frame.drop_nulls("rate")["run_id"].to_list(), runs.runs()
    for name in listed.filter(listed["run_id"].is_in(shown), status="partial")["name"]:
        click.echo(
            printable(f"warning: {name} is partial, so its rates and verdicts may yet change"), err=True
        )


def _for_reading(frame: pl.DataFrame) -> pl.DataFrame:
    """One event after another, with rates in percent and changes in points."""
    import polars as pl

    from rundelta.comparison.prose.numbers import decimals, points, signed, span

    def rate(rate: float, lo: float, hi: float) -> str:
        places = decimals(lo, hi)
        return f"{points(rate, places):>5}% ({points(lo, places)} to {points(hi, places)})"

    def change(delta: float, lo: float, hi: float) -> str:
        return f"{signed(delta, decimals(lo, hi)):>5} ({span(lo, hi)})"

    def cell(write: Callable[..., str], *numbers: float | None) -> str | None:
        return None if None in numbers else write(*numbers)

    rows = [
        {
            "event": row["event"],
            "run": row["run_name"],
            "n": row["n"],
            "rate": cell(rate, row["rate"], row["rate_lo"], row["rate_hi"]),
            "change, points": cell(change, row["delta"], row["ci_lo"], row["ci_hi"]),
            "verdict": row["verdict"] + ("  <- turned" if row["turned"] else ""),
        }
        for event in frame.partition_by("event", maintain_order=True)
        for row in event.iter_rows(named=True)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)
