"""The options that say what a table's columns mean, for every command that reads one."""

from typing import Any

import click

from rundelta.cli.options import together


def _one_or_two(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> object:
    """Two values are one for each side, which `Columns` refuses where there is only one."""
    return given if len(given) > 1 else next(iter(given), None)


def _choices(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, object] | None:
    values: dict[str, tuple[str, ...]] = {}
    for key, sign, value in (choice.partition("=") for choice in given):
        if not (key and sign):
            raise click.BadParameter("write it as KEY=VALUE")
        values[key] = (*values.get(key, ()), value)
    return {key: _one_or_two(context, option, own) for key, own in values.items()} or None


def _sided(name: str, metavar: str, help: str) -> Any:
    return click.option(name, multiple=True, callback=_one_or_two, metavar=metavar, help=help)


def _unless(switch: str, value: object, help: str) -> tuple[Any, Any]:
    """A flag that stands for one value of another option, and that option's callback."""

    def remember(context: click.Context, option: click.Parameter, on: bool) -> None:
        context.meta[switch] = on

    def settle(context: click.Context, option: click.Parameter, given: object) -> object:
        if given and context.meta.get(switch):
            raise click.UsageError(f"{option.opts[0]} and {switch} do not go together: leave one out")
        return value if context.meta.get(switch) else given or None

    settings: dict[str, Any] = {"is_flag": True, "is_eager": True, "expose_value": False}
    return click.option(switch, callback=remember, help=help, **settings), settle


_pooled, _axes = _unless("--pooled", [], "Make one condition of all the episodes.")
_unpaired, _key = _unless("--unpaired", False, "Never pair episodes, even by a seed column.")

# The fields of `Columns`, but for `horizon`: None or () where not given.
column_options = together(
    click.option(
        "--axis",
        "axes",
        multiple=True,
        metavar="COLUMN",
        callback=_axes,
        help="A column that makes the conditions; repeats.  [default: inferred]",
    ),
    _pooled,
    _sided(
        "--outcome",
        "COLUMN",
        "The column of outcomes; two are one file's before and after.  [default: outcome]",
    ),
    click.option("--success", multiple=True, metavar="LABEL", help="A good outcome; repeats."),
    click.option("--failure", "failures", multiple=True, metavar="LABEL", help="A bad outcome; repeats."),
    click.option(
        "--measure",
        "measures",
        multiple=True,
        metavar="COLUMN:lower|higher[:p95]",
        help="A column of numbers to compare, and its good direction; repeats.",
    ),
    click.option(
        "--pair-by", metavar="COLUMN", callback=_key, help="Pair episodes that share this column's value."
    ),
    _unpaired,
    click.option(
        "--cluster", metavar="COLUMN", help="Episodes that share this column's value share their luck."
    ),
    click.option("--time", metavar="COLUMN", help="When each episode ended."),
    click.option("--time-unit", metavar="UNIT", help="What the times are counted in."),
    click.option("--censored", metavar="LABEL", help="The outcome of an episode that was still going."),
    click.option(
        "--pass-mark", type=float, metavar="SCORE", help="Outcomes are scores, which pass from this up."
    ),
    click.option(
        "--pass-below", type=float, metavar="SCORE", help="Outcomes are scores, which pass below this."
    ),
    click.option("--count", metavar="COLUMN", help="How many episodes each row stands for."),
    click.option("--passed", metavar="COLUMN", help="How many of --count passed, in place of an outcome."),
    click.option("--pass-rate", metavar="COLUMN", help="The share of --count that passed, from 0 to 1."),
    click.option("--pass-percent", metavar="COLUMN", help="The share of --count that passed, from 0 to 100."),
    click.option("--error", metavar="COLUMN", help="An episode with text here has errored."),
    click.option(
        "--errored", multiple=True, metavar="LABEL", help="An outcome that means an error; repeats."
    ),
    click.option("--run-column", metavar="COLUMN", help="The column that tells a file's runs apart."),
    click.option("--pick", multiple=True, metavar="RUN", help="Which of a file's runs to read; repeats."),
    click.option(
        "--choose",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_choices,
        help="A log's scorer, metric or filter, or a table's rows; repeats.",
    ),
    _sided("--sheet", "NAME", "The worksheet to read; two are one file's before and after."),
    _sided("--encoding", "NAME", "The encoding of a CSV file; once, or for each side.  [default: utf-8]"),
    click.option("--delimiter", metavar="CHARACTER", help="What separates the cells of a CSV file."),
    click.option("--header-row", type=int, metavar="NUMBER", help="The line or row that names the columns."),
    click.option("--comment", metavar="PREFIX", help="Skip the lines or rows that start with this."),
)
