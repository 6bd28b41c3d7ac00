"""The options that say what a table's columns mean, for every command that reads one."""

import click

from rundelta.cli.options import together


def _choices(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str] | None:
    pairs = [choice.partition("=") for choice in given]
    if not all(key and sign for key, sign, _ in pairs):
        raise click.BadParameter("write it as KEY=VALUE")
    return {key: value for key, _, value in pairs} or None


# The fields of `Columns`, but for `horizon`: None or () where not given.
column_options = together(
    click.option(
        "--axis", "axes", multiple=True, metavar="COLUMN", help="A column that makes the conditions; repeats."
    ),
    click.option("--outcome", metavar="COLUMN", help="The column of outcomes.  [default: outcome]"),
    click.option("--success", multiple=True, metavar="LABEL", help="A good outcome; repeats."),
    click.option("--failure", "failures", multiple=True, metavar="LABEL", help="A bad outcome; repeats."),
    click.option("--pair-by", metavar="COLUMN", help="Pair episodes that share this column's value."),
    click.option("--time", metavar="COLUMN", help="When each episode ended."),
    click.option("--time-unit", metavar="UNIT", help="What the times are counted in."),
    click.option("--censored", metavar="LABEL", help="The outcome of an episode that was still going."),
    click.option(
        "--pass-mark", type=float, metavar="SCORE", help="Outcomes are scores, which pass from this up."
    ),
    click.option("--count", metavar="COLUMN", help="How many episodes each row stands for."),
    click.option("--passed", metavar="COLUMN", help="How many of --count passed, in place of an outcome."),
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
    click.option("--sheet", metavar="NAME", help="The worksheet to read."),
    click.option("--encoding", metavar="NAME", help="The encoding of a CSV file.  [default: utf-8]"),
)
