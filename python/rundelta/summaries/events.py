"""Which outcomes are compared, and whether more of each is good or bad."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from rundelta.base.column_names import name_key
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings
from rundelta.store.manifest import Declared, Manifest

Kind = Literal["failure", "success"]
MOST_INFERRED, MOST_EVENTS = 6, 64
PARTIAL = ("partial", "flaky")  # what the readers of harness logs call partial credit, and a pass on a rerun
_YES, _NO = ("true", "1"), ("false", "0")


@dataclass(frozen=True)
class Event:
    """One thing that is compared: how often episodes end some way, or a number that they have."""

    name: str
    kind: Kind | None = None  # a number that should be low is a failure
    unit: str = "rate"  # a key of `measures.units.UNITS`
    labels: tuple[str, ...] = field(default=(), compare=False)  # the outcomes that make it, if any do
    column: str | None = field(default=None, compare=False)  # named where the label says nothing alone

    @classmethod
    def of(cls, label: str, kind: Kind | None = None) -> Self:
        return cls(label, kind, labels=(label,))

    @property
    def title(self) -> str:
        """What people read: `correct`, where the label is only `true`."""
        if self.column is None:
            return self.name
        return self.column if self.name in _YES else f"not {self.column}"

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
    union: Event | None = None  # of several outcomes, tested beside the events

    @property
    def all_events(self) -> tuple[Event, ...]:
        return (*self.events, *filter(None, [self.union]))

    @property
    def labels(self) -> tuple[str, ...]:
        """The outcomes that must be counted."""
        return tuple(dict.fromkeys(label for event in self.all_events for label in event.labels))


_WAYS_TO_FAIL = {
    "Inspect": {"incorrect", "partial", "no_answer"},
    "SWE-bench": {"unresolved", "empty_patch"},
    "Terminal-Bench": {"unresolved", "agent_timeout"},
    "JUnit": {"fail", "error", "flaky"},
    "EvalPlus": {"fail", "fail_plus", "timeout"},
    "LeRobot": {"failure"},
    **{harness: {"incorrect"} for harness in ("lm-eval", "HELM", "BFCL")},
    **{harness: {"fail"} for harness in ("promptfoo", "DeepEval", "tau-bench", "tau2-bench")},
}


def ways_to_fail(*harnesses: str | None) -> set[str]:
    """The labels that these harnesses' logs can have, so naming one is no slip on a day when none occurs."""
    return {label for harness in filter(None, harnesses) for label in _WAYS_TO_FAIL.get(harness, ())}


def _harness(manifest: Manifest) -> str | None:
    return manifest.backend.removeprefix("import:") if is_log(manifest) else None


def is_log(manifest: Manifest) -> bool:
    return manifest.backend.startswith("import:")


def choose(settings: Settings, manifests: Sequence[Manifest], outcomes: Callable[[], Counter[str]]) -> Choice:
    """The events named, else those declared, else every outcome but the censored or the most frequent."""
    declared = [_users_own(manifest) for manifest in manifests]
    censored = {label for manifest in manifests if (label := manifest.own.censored)}
    named = [_parse(text) for text in settings.events]
    asked = _with_kinds(settings.failures, settings.success)
    recorded = [event for run in declared for event in _with_kinds(run.failures, run.successes)]
    kinds = _kinds([*recorded, *asked, *named])
    known = {event.name for event in recorded}.union(*(run.outcomes for run in declared))
    known |= ways_to_fail(*map(_harness, manifests))
    must_occur = tuple(event.name for event in [*named, *asked] if event.name not in known)
    names = list(dict.fromkeys(event.name for event in named or [*recorded, *asked]))
    if len(names) > MOST_EVENTS:
        raise InputError(
            f"{len(names)} events are more than the limit of {MOST_EVENTS}: name fewer with --event"
        )
    for label in censored.intersection(names):
        raise InputError(f"{label!r} marks censored episodes, so it cannot be an event: name another outcome")
    events = [Event.of(name, kinds.get(name)) for name in names]
    if not all(manifest.own.has_outcomes for manifest in manifests):
        if named or asked:
            raise InputError(
                f"these runs have only measures, so no outcome is {names[0]!r}: name the column with --outcome"
            )
        choice = Choice((Event.of("done", "success"),), inferred=True)
    elif named:
        choice = Choice(tuple(events), False, None, must_occur)
    elif events:
        credit = [
            label for label in PARTIAL if any(is_log(run) and label in run.own.labels for run in manifests)
        ]
        choice = Choice(_one_success(events), True, None, must_occur, _union(events, credit))
    else:
        choice = _infer(outcomes(), censored)
    return choice._replace(events=tuple(_with_column(event, manifests) for event in choice.events))


def _users_own(manifest: Manifest) -> Declared:
    """Version 0.1 declared the ways to fail that it told apart in a log, as if the user had."""
    declared = manifest.declared or Declared()
    assigned = ways_to_fail(_harness(manifest)).difference(declared.successes)
    version = str((manifest.producer or {}).get("version"))
    if assigned and assigned == set(declared.failures) and version.startswith("0.1."):
        return declared.model_copy(update={"failures": []})
    return declared


def _one_success(events: Sequence[Event]) -> tuple[Event, ...]:
    """Moving from one good outcome to another is no loss."""
    good = tuple(event.name for event in events if event.kind == "success")
    if len(good) < 2:
        return tuple(events)
    return (
        *(event for event in events if event.name not in good),
        Event(" or ".join(good), "success", labels=good),
    )


def _union(events: Sequence[Event], credit: Sequence[str]) -> Event | None:
    labels = tuple(event.name for event in events)
    if good := tuple(event.name for event in events if event.kind == "success"):
        more = [label for label in credit if label not in labels]
        return Event("credit", "success", labels=(*good, *more)) if more else None
    return Event("any failure", "failure", labels=labels) if len(labels) > 1 else None


def _with_column(event: Event, manifests: Sequence[Manifest]) -> Event:
    columns = {name_key(name): name for name in (one.own.outcome or "outcome" for one in manifests)}
    if event.name in (*_YES, *_NO) and "outcome" not in columns:
        labels = {label for manifest in manifests for label in manifest.own.labels}
        return replace(event, column=" → ".join(columns.values())) if labels <= {*_YES, *_NO} else event
    return event


def _parse(text: str) -> Event:
    name, _, kind = text.rpartition(":")
    return Event.of(name, kind) if name and (kind == "failure" or kind == "success") else Event.of(text)


def _with_kinds(failures: Iterable[str], successes: Iterable[str]) -> list[Event]:
    return [Event.of(name, "failure") for name in failures] + [
        Event.of(name, "success") for name in successes
    ]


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
    for yes, no in zip(_YES, _NO, strict=True):
        if outcomes.keys() <= {yes, no}:
            return Choice((Event.of(yes),), inferred=True)
    first, *rest = sorted(outcomes, key=lambda name: (-outcomes[name], name))
    if censored and len(outcomes) <= MOST_INFERRED:  # the censored episodes are those where nothing happened
        return Choice(tuple(map(Event.of, (first, *rest))), inferred=True)
    if not rest:
        cause = f"every episode ended in {first!r}"
    elif outcomes[rest[0]] == outcomes[first]:
        cause = f"{first!r} and {rest[0]!r} are equally frequent"
    elif censored or len(rest) > MOST_INFERRED:
        cause = f"there are {len(outcomes):,} outcomes ({listing([first, *rest])})"
    else:
        return Choice(tuple(map(Event.of, rest)), inferred=True, non_event=first)
    raise InputError(
        f"cannot tell which outcomes to compare, as {cause}: name one with --success, --failure or --event"
    )
