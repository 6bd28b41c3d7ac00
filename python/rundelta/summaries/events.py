"""Which outcomes are compared, and whether more of each is good or bad."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings
from rundelta.store.manifest import Declared

Kind = Literal["failure", "success"]
MOST_INFERRED, MOST_EVENTS = 6, 64


@dataclass(frozen=True)
class Event:
    """One thing that is compared: how often episodes end some way, or a number that they have."""

    name: str
    kind: Kind | None = None  # a number that should be low is a failure
    unit: str = "rate"  # a key of `measures.units.UNITS`

    @property
    def harm(self) -> int:
        """The sign of a change for the worse, or 0 when that is not known."""
        return {"failure": 1, "success": -1, None: 0}[self.kind]

    @property
    def spelled(self) -> str:
        """As the setting `events` takes it."""
        return f"{self.name}:{self.kind}" if self.kind else self.name

    def word(self, sign: float) -> str:
        """What a change of this sign is called."""
        if self.kind is None:
            return direction(sign)
        return "worse" if sign * self.harm > 0 else "safer" if sign else "unchanged"


ERRORED = Event("errored", "failure")


def direction(sign: float) -> str:
    return "higher" if sign > 0 else "lower" if sign < 0 else "unchanged"


class Choice(NamedTuple):
    events: tuple[Event, ...]
    inferred: bool = False  # not named by the caller
    non_event: str | None = None  # the most frequent outcome, where the others were taken
    must_occur: tuple[str, ...] = ()  # labels that only the caller vouches for


def choose(
    settings: Settings,
    declared: Sequence[Declared],
    outcomes: Callable[[], Counter[str]],
    censored: Collection[str] = (),
) -> Choice:
    """The events named, else those declared, else every outcome but the censored or the most frequent."""
    named = [_parse(text) for text in settings.events]
    asked = _with_kinds(settings.failures, settings.success)
    recorded = [event for run in declared for event in _with_kinds(run.failures, run.successes)]
    kinds = _kinds([*recorded, *asked, *named])
    known = {event.name for event in recorded}.union(*(run.outcomes for run in declared))
    must_occur = tuple(event.name for event in [*named, *asked] if event.name not in known)
    names = list(dict.fromkeys(event.name for event in named or [*recorded, *asked]))
    if len(names) > MOST_EVENTS:
        raise InputError(
            f"{len(names)} events are more than the limit of {MOST_EVENTS}: name fewer with --event"
        )
    if not names:
        return _infer(outcomes(), censored)
    return Choice(tuple(Event(name, kinds.get(name)) for name in names), not named, None, must_occur)


def _parse(text: str) -> Event:
    name, _, kind = text.rpartition(":")
    return Event(name, kind) if name and (kind == "failure" or kind == "success") else Event(text)


def _with_kinds(failures: Iterable[str], successes: Iterable[str]) -> list[Event]:
    return [Event(name, "failure") for name in failures] + [Event(name, "success") for name in successes]


def _kinds(events: Iterable[Event]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for name, kind in ((event.name, event.kind) for event in events):
        if kind and kinds.setdefault(name, kind) != kind:
            raise InputError(f"{name!r} is declared as both a failure and a success: give it one kind")
    return kinds


def _infer(endings: Counter[str], censored: Collection[str]) -> Choice:
    outcomes = {label: count for label, count in endings.items() if label not in censored}
    if not outcomes:
        raise InputError("neither run has an episode with an outcome: there is nothing to compare yet")
    for yes, no in ("true", "false"), ("1", "0"):
        if outcomes.keys() <= {yes, no}:
            return Choice((Event(yes),), inferred=True)
    first, *rest = sorted(outcomes, key=lambda name: (-outcomes[name], name))
    if censored and len(outcomes) <= MOST_INFERRED:  # the censored episodes are those where nothing happened
        return Choice(tuple(map(Event, (first, *rest))), inferred=True)
    if not rest:
        cause = f"every episode ended in {first!r}"
    elif outcomes[rest[0]] == outcomes[first]:
        cause = f"{first!r} and {rest[0]!r} are equally frequent"
    elif censored or len(rest) > MOST_INFERRED:
        cause = f"there are {len(outcomes):,} outcomes ({listing([first, *rest])})"
    else:
        return Choice(tuple(map(Event, rest)), inferred=True, non_event=first)
    raise InputError(
        f"cannot tell which outcomes to compare, as {cause}: name one with --success, --failure or --event"
    )
