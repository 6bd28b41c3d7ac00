"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

store_option = click.option(
    "--store",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="The store.  [default: $RUNDELTA_STORE, $POISSON_PROVE_STORE, ./prove-runs or ./rundelta-runs]",
)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _margins(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, float] | None:
    parts = (margin.rpartition("=") for margin in given)
    try:
        return {event or "*": float(number) for event, _, number in parts} or None
    except ValueError:
        raise click.BadParameter("write 5 points as 0.05, or as EVENT=0.05") from None


setting_options = together(
    click.option(
        "--event", "events", multiple=True, metavar="NAME[:KIND]", help="An outcome to compare; repeats."
    ),
    click.option("--method", type=click.Choice(["fisher_bh", "mcnemar_bh", "logrank_bh"]), help="The test."),
    click.option("--q", type=float, help="The rate of false alarms.  [default: 0.05]"),
    click.option("--power", type=float, help="The power that limits are stated at.  [default: 0.8]"),
    click.option("--horizon", type=float, metavar="TIME", help="Read both runs up to this time."),
    click.option(
        "--threshold", type=float, help="The change that one condition should tell.  [default: 0.2]"
    ),
    click.option(
        "--margin",
        multiple=True,
        metavar="[EVENT=]CHANGE",
        callback=_margins,
        help="The overall loss to rule out; repeats.  [default: 0.1]",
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
