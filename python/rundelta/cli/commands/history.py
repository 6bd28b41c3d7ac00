from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.base.text import printable
from rundelta.cli import output
from rundelta.cli.helping import Sectioned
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


@click.command("history", cls=Sectioned)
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
        from rundelta.report.charts import history_chart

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
    """One event after another, in percent and points. The rates' intervals give way to a narrow screen."""
    import polars as pl

    from rundelta.base.numbers import decimals, points
    from rundelta.report.terminal import table
    from rundelta.report.words import Row, change, interval

    def spelled(row: Row, rate_interval: bool) -> Row:
        rate = None
        if row["rate"] is not None:
            places = decimals(row["rate_lo"], row["rate_hi"])
            value, lo, hi = (points(row[key], places) for key in ("rate", "rate_lo", "rate_hi"))
            rate = f"{value:>5}%" + f" ({lo} to {hi})" * rate_interval
        return {
            "event": row["event"],
            "run": row["run_name"],
            "n": row["n"],
            "rate": rate,
            "change, points": f"{change(row):>5} ({interval(row)})" if interval(row) else None,
            "verdict": row["verdict"] + "  <- turned" * row["turned"],
        }

    rows = pl.concat(frame.partition_by("event", maintain_order=True)).to_dicts()
    whole = pl.DataFrame([spelled(row, True) for row in rows], infer_schema_length=None)
    if (width := output.width()) and max(map(len, table(whole).plain.splitlines())) > width:
        return pl.DataFrame([spelled(row, False) for row in rows], infer_schema_length=None)
    return whole
