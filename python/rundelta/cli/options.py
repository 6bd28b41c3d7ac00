"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

store_option = click.option(
    "--store",
    type=click.Path(path_type=Path),
    metavar="FOLDER|URL",
    help="The store.  [default: $RUNDELTA_STORE, $POISSON_PROVE_STORE, ./prove-runs or ./rundelta-runs]",
)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def parse_sizes(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, float | str] | None:
    sizes: dict[str, float | str] = {}
    for event, _, size in (text.rpartition("=") for text in given):
        if (event := event or "*") in sizes:
            raise click.BadParameter("give each event one size, as EVENT=0.05, and at most one for the rest")
        try:
            sizes[event] = size if size.endswith("%") else float(size)
        except ValueError:
            raise click.BadParameter("write 5 points as 0.05, or as EVENT=0.05 or EVENT=20%") from None
    return sizes or None


def number_or_column(
    context: click.Context, option: click.Parameter, given: str | None
) -> float | str | None:
    try:
        return None if given is None else float(given)
    except ValueError:
        return given


def _bins(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, int | None] | None:
    parts = (text.rpartition("=") for text in given)
    pairs = [
        (name, int(count)) if sign and count.isdecimal() else (name + sign + count, None)
        for name, sign, count in parts
    ]
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("name each column once")
    return dict(pairs) or None


episode_options = together(
    click.option(
        "--where", multiple=True, metavar="FILTER", help='Compare only these, as "friction < 0.4"; repeats.'
    ),
    click.option(
        "--bin",
        "bins",
        multiple=True,
        metavar="COLUMN[=N]",
        callback=_bins,
        help="Cut a column of numbers into ranges, as an axis; repeats.",
    ),
    click.option(
        "--slice-by",
        multiple=True,
        metavar="COLUMN",
        help="Also test each value or tag of this column; repeats.",
    ),
)

budget_option = click.option(
    "--budget", type=int, metavar="EPISODES", help="The most that a run will get. Every look is then valid."
)

setting_options = together(
    click.option(
        "--event", "events", multiple=True, metavar="NAME[:KIND]", help="An outcome to compare; repeats."
    ),
    click.option("--method", type=click.Choice(["fisher_bh", "mcnemar_bh", "logrank_bh"]), help="The test."),
    click.option("--q", type=float, help="The rate of false alarms.  [default: 0.05]"),
    click.option("--power", type=float, help="The power that limits are stated at.  [default: 0.8]"),
    click.option(
        "--horizon",
        callback=number_or_column,
        metavar="TIME|COLUMN",
        help="Read both runs up to this time; or a file's column of time limits.",
    ),
    click.option(
        "--threshold", type=float, help="The change that one condition should tell.  [default: 0.2]"
    ),
    click.option(
        "--margin",
        multiple=True,
        metavar="[EVENT=]SIZE",
        callback=parse_sizes,
        help="The overall loss to rule out; repeats.  [default: 0.1, or 10% of a measure]",
    ),
    click.option(
        "--tolerate",
        multiple=True,
        metavar="[EVENT=]SIZE",
        callback=parse_sizes,
        help="A loss that a check accepts, as 0.05 or cost=20%; repeats.",
    ),
    click.option(
        "--scope", type=click.Choice(["all", "conditions"]), help="The levels that count.  [default: all]"
    ),
    click.option(
        "--errors", type=click.Choice(["drop", "fail"]), help="What errored episodes are.  [default: drop]"
    ),
)

layered_options = together(
    click.option("--by", metavar="AXIS", help="Group the layered report by this axis."),
    click.option("--depth", type=int, help="The layered report's levels, 2 or 3.  [default: 3]"),
    click.option("--permutations", type=int, help="The layered report's draws.  [default: 4000]"),
    click.option("--seed", type=int, help="The seed of those draws.  [default: 0]"),
    click.option("--max-group-mde", type=float, help="The change that a group must resolve.  [default: 0.2]"),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were on the command line."""
    return {name: value for name, value in options.items() if value is not None and value != ()}
