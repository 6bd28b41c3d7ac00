"""A ranking in words: for a terminal, as Markdown and as a page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import numpy as np
import polars as pl
from rich.text import Text

from rundelta.base.column_names import SOURCE_FILE
from rundelta.base.numbers import joined, p_value
from rundelta.base.text import counted
from rundelta.decide.ranks import Ranks
from rundelta.measures.units import UNITS
from rundelta.report.markdown import bullets, escape
from rundelta.report.terminal import aligned, labelled, wrapped
from rundelta.report.words import Row
from rundelta.store.run import Run
from rundelta.store.schema import condition_label
from rundelta.summaries.sides import RUN


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numbers: range  # the columns that hold them


def rank_range(row: Row) -> str:
    return (
        str(row["rank_lo"]) if row["rank_lo"] == row["rank_hi"] else f"{row['rank_lo']} to {row['rank_hi']}"
    )


def value(row: Row) -> str:
    return UNITS[row["value_unit"]].value(row["value"])


def interval(row: Row) -> str:
    ends = (-inf if row["ci_lo"] is None else row["ci_lo"], inf if row["ci_hi"] is None else row["ci_hi"])
    return " to ".join(map(UNITS[row["value_unit"]].value, ends))


def _some(names: Sequence[str], most: int = 4) -> str:
    return joined([*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else names)


def sentence(ranks: Ranks) -> str:
    first, title = ranks.table.head(len(ranks.names)), ranks.events[0].title
    best, top = first.filter(rank_lo=1)["run"].to_list(), first.row(0, named=True)
    for row in first.filter(rank_hi=1).to_dicts():
        return f"{row['run']} is the best of {first.height:,} in {title}, at {value(row)}"
    if len(best) == first.height:
        return (
            f"none of the {first.height:,} is clearly better than another in {title}"
            if first.height > 2
            else f"neither is clearly better in {title}"
        )
    if len(best) < 2:
        return f"{top['run']} leads in {title} at {value(top)}, but has not clearly beaten every other"
    return f"{top['run']} leads in {title} at {value(top)}, but any of {_some(best)} could be the best"


def board(ranks: Ranks) -> Table:
    """A row a run. Further events stand beside the first, each with a rank of its own."""
    first, *others = (part.to_dicts() for part in ranks.table.iter_slices(len(ranks.names)))
    header = ["rank", "run", ranks.events[0].title, "interval"]
    header += [text for event in ranks.events[1:] for text in (event.title, "interval", "rank")]
    rows = [
        [rank_range(row), row["run"], value(row), interval(row)]
        + [spell(other[at]) for other in others for spell in (value, interval, rank_range)]
        for at, row in enumerate(first)
    ]
    numbers = range(2, len(header))
    if others and any(row["beaten_by"] for row in first):
        header += ["beaten on all by"]
        rows = [[*cells, row["beaten_by"] or ""] for cells, row in zip(rows, first, strict=True)]
    return Table(header, rows, numbers)


def pair_table(ranks: Ranks, most: int | None = None) -> Table:
    """Of more than `most` pairs, those that stand nearest each other."""
    events, pairs = {event.name: event for event in ranks.events}, ranks.pairs
    if most:
        higher, lower = np.triu_indices(len(ranks.names), 1)
        pairs = pairs[np.sort(np.argsort(np.tile(lower - higher, len(events)), kind="stable")[:most])]
    rows = []
    for row in pairs.iter_rows(named=True):
        event, delta = events[row["event"]], row["delta"]
        word = {row["after"]: "better", row["before"]: "worse"}.get(row["winner"], "")
        change = "" if delta is None else UNITS[event.unit].signed(delta)
        rows.append(
            [
                row["after"],
                row["before"],
                event.title,
                change,
                p_value(row["p"]),
                p_value(row["p_holm"]),
                word,
            ]
        )
    return Table(["run", "against", "in", "difference", "p", "adjusted", "it is"], rows, range(3, 6))


def details(ranks: Ranks) -> list[tuple[str, str]]:
    entrants, pairs = ranks.entrants, ranks.pairs
    sure = (
        f"all true ranks lie in their ranges at least {(1 - ranks.q) * 100:.6g}% of the time; "
        f"differences beyond doubt: {pairs['counted'].sum():,} of {pairs.height:,}"
    )
    sizes = entrants.arms.rows.sum(axis=1)
    episodes = " to ".join(dict.fromkeys(f"{size:,}" for size in (sizes.min(), sizes.max())))
    compared = [
        counted(entrants.conditions.height, "condition"),
        f"{episodes} episodes each",
        joined(sorted(ranks.titles)),
    ]
    lower = [event.title for event in ranks.events if event.harm > 0]
    return [
        ("how sure", sure),
        *[("better", f"lower in {joined(lower)}")] * bool(lower),
        *(("left out", text) for text in _left_out(ranks)),
        *(("missing", text) for text in _missing(ranks)),
        *(("noise", text) for text in _noise(ranks)),
        *(("read", text) for text in entrants.notes),
        ("compared", " · ".join(filter(None, compared))),
    ]


def _left_out(ranks: Ranks) -> Iterator[str]:
    entrants, left_out = ranks.entrants, ranks.entrants.left_out
    if left_out.height:
        lacking = Counter(left_out["lacking"].explode().to_list()).most_common()
        examples = ", ".join(map(condition_label, left_out["config"].head(3))) + ", …" * (left_out.height > 3)
        who = _some([f"{name} lacks {count:,}" for name, count in lacking])
        yield f"{counted(left_out.height, 'condition')} that not every run has ({examples}): {who}"
    if entrants.unmatched:
        yield f"{counted(entrants.unmatched, 'episode')} without a partner in every other run"
    if any(study.truncated for study in entrants.studies):
        yield f"what happened after time {entrants.study.horizon:g}"
    members = [run for study in entrants.studies for run in study.members(1)]
    if damaged := [run.name for run in members if isinstance(run, Run) and run.lost_parts]:
        yield f"the parts that {_some(damaged)} lost: see rundelta verify"
    if partial := [run.name for run in members if run.manifest.status == "partial"]:
        yield f"what {_some(partial)} had yet to record; the error rate holds only if no result decided when to look"


def _missing(ranks: Ranks) -> Iterator[str]:
    def who(counts: np.ndarray) -> str:
        most_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return _some([f"{counts[run]:,} in {ranks.names[run]}" for run in most_first])

    errored = ranks.entrants.arms.errored.sum(axis=1)
    if errored.any() and ranks.entrants.errors_fail:
        yield f"errored episodes count as failures: {who(errored)}"
    elif errored.any():
        way_out = "; --errors fail counts them as failures" * bool(ranks.entrants.events)
        yield f"errored episodes are not counted ({who(errored)}){way_out}"
    if ranks.unearned.any():
        names = np.compress(ranks.unearned.any(axis=(0, 1)), ranks.names).tolist()
        yield f"a lead of {_some(names)} does not count, as errors could be most of it"
    for one in ranks.standings[len(ranks.entrants.events) :]:
        if (blank := np.maximum(one.missing - errored, 0)).any():
            yield f"episodes without a value of {one.event.title} are not counted ({who(blank)})"


def _noise(ranks: Ranks) -> Iterator[str]:
    if cluster := ranks.entrants.study.cluster:
        noun = {RUN: "runs", SOURCE_FILE: "files"}.get(cluster, f"values of {cluster}")
        few = "; so few of them keep the ranges wide" * ranks.few_clusters
        yield f"the tests allow for differences between the {noun}{few}"
        if lone := ranks.without_spread:
            yield f"in {counted(lone, 'pair')} they are too few to show any, so luck could pass for a lead"


def text(ranks: Ranks, width: int | None = None, *, pairs: bool = False) -> Text:
    blocks = [[Text(wrapped(sentence(ranks), width, 2), "bold")]]
    for table in [board(ranks), *([pair_table(ranks)] if pairs else [])]:
        header, *rows = (f"  {line}" for line in aligned([table.header, *table.rows], table.numbers))
        blocks.append([Text(header, "dim"), *map(Text, rows)])
    return Text("\n\n").join(Text("\n").join(block) for block in [*blocks, labelled(details(ranks), width)])


def markdown(ranks: Ranks, *, pairs: bool = False) -> str:
    blocks = ["### rundelta: ranking", f"**{escape(sentence(ranks))}**"]
    for header, rows, numbers in [board(ranks), *([pair_table(ranks)] if pairs else [])]:
        top, *body = ([escape(cell) for cell in row] for row in (header, *rows))
        rule = ["---:" if place in numbers else "---" for place in range(len(header))]
        blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in (top, rule, *body)))
    return "\n\n".join([*blocks, bullets(details(ranks))]) + "\n"


def document(ranks: Ranks) -> dict[str, object]:
    entrants = ranks.entrants
    return {
        "schema": "rundelta.ranking/1",
        "sentence": sentence(ranks),
        "q": ranks.q,
        "events": [
            {"name": one.name, "better": "lower" if one.harm > 0 else "higher"} for one in ranks.events
        ],
        "conditions": entrants.conditions.height,
        "details": [{"label": label, "text": text} for label, text in details(ranks)],
        "table": ranks.table.to_dicts(),
        "pairs": ranks.pairs.to_dicts(),
        "left_out": left_out(ranks).to_dicts(),
    }


def left_out(ranks: Ranks) -> pl.DataFrame:
    table = ranks.entrants.left_out
    labels = pl.Series("condition", map(condition_label, table["config"]), pl.String)
    return table.select(labels, "lacking", "config")
