"""Running one episode of a sweep. Worker processes import this, so it loads no engine."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from rundelta.base.errors import InputError, listing
from rundelta.recording.rows import Ending, Endings, errored

Task = tuple[int, dict[str, Any], int]  # position in the plan, condition, seed
Finished = tuple[Task, Ending]

SEED = "seed"


@dataclass(frozen=True)
class Player:
    """The user's function, with all that is needed to call it and to read what it returns."""

    function: Callable[..., Any]
    parameters: dict[str, Any]
    takes_seed: bool
    endings: Endings

    def play(self, task: Task) -> Ending:
        _, condition, seed = task
        start = perf_counter()
        try:
            if self.takes_seed:
                result = self.function(**condition, **self.parameters, seed=seed)
            else:
                result = self.function(**condition, **self.parameters)
        except (Exception, SystemExit) as error:
            theirs = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, theirs))
            return errored(text.rstrip(), wall_time=perf_counter() - start)
        wall_time = perf_counter() - start
        try:
            bare = type(result) is str or not isinstance(result, Mapping)
            return self.endings.read({self.endings.outcome: result} if bare else dict(result), wall_time)
        except InputError as error:
            return errored(f"the function's result cannot be stored: {error}", wall_time=wall_time)

    def play_until(self, tasks: list[Task], seconds: float) -> Iterator[Ending]:
        """Play at least one task, and stop early if they prove slow, so that others can share the rest."""
        deadline = perf_counter() + seconds
        for task in tasks:
            yield self.play(task)
            if perf_counter() > deadline:
                return


def takes_seed(function: Callable[..., Any], axes: list[str], parameters: Mapping[str, Any]) -> bool:
    """Whether the function wants a seed. One that could not be called is refused here."""
    if not callable(function):
        raise InputError(f"{function!r} is not a function: pass one that runs an episode")
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise InputError("the function must return its outcome: wrap it in a plain one, as with asyncio.run")
    names = [*axes, *parameters]
    if twice := [name for name in names if name == SEED or names.count(name) > 1]:
        raise InputError(f"{twice[0]!r} would be passed to the function twice: rename that axis or parameter")
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled code may not say
        return True
    seeded = any(one.name == SEED or one.kind is one.VAR_KEYWORD for one in signature.parameters.values())
    keywords = [*names, SEED] if seeded else names
    try:
        signature.bind(**dict.fromkeys(keywords))
    except TypeError as error:
        raise InputError(
            f"the function cannot take the keywords {listing(keywords)} ({error}): match it to the grid"
        ) from None
    return seeded
