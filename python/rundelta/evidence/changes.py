"""What differs between two sets of evidence. A difference is never offered as a cause."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import eq
from typing import Literal, NamedTuple

from rundelta.base.text import printable
from rundelta.evidence.documents import Document, ExperimentPlan, ExperimentRun, plan_digest
from rundelta.evidence.facts import CONDITIONS, list_facts
from rundelta.evidence.modules import MODULES

Evidence = Document | Iterable[Document]
_Key = tuple[str, str]

_WIDTH = 48
_WITHHELD = re.compile(r'"\(withheld \w+\)"')

# Where neither side records one of these, that is said: silence would read as "unchanged".
_EXPECTED = ("source", "input", "parameter", "package")


class Change(NamedTuple):
    """One fact on both sides. A side is None if it is unknown or was not recorded there.

    `name` is None for a whole kind that neither side records. Where the documents of one side disagree,
    as after a resume, its values are joined by " | ".
    """

    kind: str
    name: str | None
    status: Literal["changed", "unchanged", "unknown"]
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.name is None:
            return f"{self.kind}: not recorded on either side"
        if self.before == self.after:
            detail = brief(self.before)
        elif all(_WITHHELD.fullmatch(side or "") for side in (self.before, self.after)):
            detail = "value withheld"
        else:
            # Start near the first difference, so that two long values are not cut to the same text.
            shared = sum(takewhile(bool, map(eq, self.before or "", self.after or "")))
            start = max(shared - _WIDTH // 2, 0)
            detail = f"{brief(self.before, start)} -> {brief(self.after, start)}"
        return printable(f"{self.kind} {self.name}: {detail}")


def brief(value: str | None, start: int = 0) -> str:
    """A fact's value from `start` on, for one line of text, with digests and long values cut short."""
    if value is None:
        return "unknown"
    value = (
        "..." + value[start:]
        if start
        else re.sub(r"\b([0-9a-f]{12})([0-9a-f]{52}|[0-9a-f]{28})\b", r"\1", value)
    )
    return value if len(value) <= _WIDTH else value[: _WIDTH - 3] + "..."


def list_changes(before: Evidence, after: Evidence, *, kinds: Sequence[str] = CONDITIONS) -> list[Change]:
    """Compare two sides fact by fact; each is a Plan, a Run, or any number of both.

    A fact is changed or unchanged only if both sides know it. Records are never taken as complete, so
    one that a side lacks is unknown, not added or removed. What a Run observed overrides its own Plan.
    """
    old, new = _values(before), _values(after)
    keys, changes = sorted(old.keys() | new.keys()), []
    for kind in kinds:
        found = [_compare(key, old.get(key, {None}), new.get(key, {None})) for key in keys if key[0] == kind]
        changes += found or ([Change(kind, None, "unknown", None, None)] if kind in _EXPECTED else [])
    return changes


def _compare(key: _Key, before: set[str | None], after: set[str | None]) -> Change:
    if None in before or None in after:
        return Change(*key, "unknown", _joined(before), _joined(after))
    return Change(*key, "unchanged" if before == after else "changed", _joined(before), _joined(after))


def _joined(values: set[str | None]) -> str | None:
    return None if None in values else " | ".join(sorted(map(str, values)))


def _values(evidence: Evidence) -> dict[_Key, set[str | None]]:
    """Every value that each fact took over the executions, with None for one that did not record it."""
    documents = [evidence] if isinstance(evidence, Document) else list(evidence)
    plans = {plan_digest(one): _facts(one) for one in documents if isinstance(one, ExperimentPlan)}
    runs = [one for one in documents if isinstance(one, ExperimentRun)]
    executions = [plans.get(run.plan_digest, {}) | _facts(run) for run in runs]
    executions += [plans[unfinished] for unfinished in plans.keys() - {run.plan_digest for run in runs}]
    return {key: {facts.get(key) for facts in executions} for key in set().union(*executions)}


def _facts(document: Document) -> dict[_Key, str | None]:
    # 5 ms is not 5 s, whereas a file that moved has the same content.
    facts = {
        (kind, name): f"{value} {note}" if kind == "metric" and note else value
        for kind, name, value, _, note in list_facts(document)
    }
    # One unchanged file is not the same source, if the modules that it imports were never looked at.
    if isinstance(document, ExperimentPlan) and facts["source", "digest"]:
        controls = [control.name for control in document.execution.controls]
        facts |= {} if MODULES in controls else {("source", MODULES): None}
    return facts
