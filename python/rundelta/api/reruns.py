"""A check whose leads were rerun."""

import orjson
import polars as pl

from rundelta.decide.gate import EXIT_CODES, PASSED
from rundelta.decide.reruns import Settling
from rundelta.report.prose import reruns as prose


class Settled:
    """The verdict of a check and its reruns together. `leads` says which were confirmed or cleared."""

    def __init__(self, settling: Settling) -> None:
        self.verdict: str = settling.verdict
        self.leads: pl.DataFrame = settling.leads
        self.exit_code, self.passed = EXIT_CODES[self.verdict], self.verdict == PASSED
        self.sentence, self.details = prose.sentence(settling), prose.details(settling)

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> str:
        document = {
            "schema": "rundelta.settled/1",
            "verdict": self.verdict,
            "sentence": self.sentence,
            "leads": self.leads.to_dicts(),
        }
        return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()

    def to_markdown(self) -> str:
        from rundelta.report.plan import plan_markdown

        return plan_markdown(f"{self.verdict}: {self.sentence}", self.details)

    _repr_markdown_ = to_markdown

    def __repr__(self) -> str:
        from rundelta.report.plan import plan_text

        return plan_text(self.sentence, self.details, word=self.verdict).plain
