"""How to do what a line asks for: as a command, or in Python for a result that was made there."""

import shlex
from typing import NamedTuple, Self

from rundelta.base.settings import as_words
from rundelta.decide.analysis import Analysis


class Commands(NamedTuple):
    words: tuple[str, ...] = ()  # the two sides and their options; none in Python

    @classmethod
    def in_store(cls, analysis: Analysis) -> Self:
        """The same wherever the store is and however the result was asked for, as what is saved must be."""
        return cls((*analysis.names, *as_words(analysis.settings.asked())) if analysis.stored_runs else ())

    def episodes(self, where: str | None, *, flipped: bool) -> str:
        if self.words:
            return self._run("flips", *["--all"] * (not flipped), *(["--only", where] if where else []))
        return "result.flips" if flipped and not where else f"result.episodes({repr(where) if where else ''})"

    def plan(self, change: float | None) -> str:
        if self.words:
            return self._run("plan", *(["--change", f"{change:g}"] if change else []))
        return f"rd.plan(result{f', change={change:g}' if change else ''})"

    def reruns(self, budget: int) -> str:
        return self._run("plan", "--rerun", str(budget)) if self.words else f"result.reruns({budget})"

    def _run(self, command: str, *more: str) -> str:
        return " ".join(map(quoted, ["rundelta", command, *self.words, *more]))


def quoted(word: str) -> str:
    """Double quotes read better around SQL, where the shell would find nothing to expand."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)
