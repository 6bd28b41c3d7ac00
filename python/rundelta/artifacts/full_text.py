"""What `diff --full` and `diff --methods all` add to the report. A saved result keeps the labelled lines."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil

import numpy as np
import polars as pl
from rich.text import Text

from rundelta.artifacts.fragility import fragility
from rundelta.artifacts.layered import LayeredReport, layered_report
from rundelta.artifacts.part import Part
from rundelta.base.errors import InputError
from rundelta.base.numbers import joined, p_value, points, setting_points, signed
from rundelta.base.settings import METHODS
from rundelta.base.text import counted
from rundelta.decide import caveats
from rundelta.report.content import Fresh
from rundelta.report.prose.events import spoken
from rundelta.report.terminal import labelled, table
from rundelta.report.text import report
from rundelta.store.schema import condition_label

MOST_ROWS = 20
_UNTESTED = {
    "root_not_rejected": "not tested, as the root was not rejected",
    "one_group": "not tested, as there is one group",
    "no_group_rejected": "not tested, as no group was rejected",
    "depth": "not tested at depth 2",
}


def further_details(analysis: Fresh) -> list[tuple[str, str]]:
    """The lines that a plain `diff` leaves out, which are about single outcomes."""
    if not analysis.study.has_outcomes:
        return []
    lines = [
        ("method", _method(analysis)),
        ("rule", _verdict_rule(analysis)),
        ("limits", _limits(analysis)),
        ("intervals", _intervals(analysis)),
        ("fragility", _fragility(analysis)),
        ("errored", _errors_differ(analysis)),
    ]
    return [(label, text) for label, text in lines if text]


def _method(analysis: Fresh) -> str:
    method, chosen = (
        analysis.outcomes,
        "as named" if analysis.settings.method else "the default for these runs",
    )
    unused = analysis.grid.pairs is not None and method.mde_test != "mcnemar"
    text = f"{method.method}, {chosen}: {method.title} for each condition and event"
    return f"{text}; it does not use the runs' pairing" if unused else text


def _verdict_rule(analysis: Fresh) -> str:
    cells = analysis.formal
    return (
        f"at q {cells.q:g}, Benjamini-Hochberg flags {cells.flagged.sum():,} of {counted(cells.size, 'test')} "
        f"and Holm counts {cells.holm.sum():,}, so the conditions alone read '{spoken(cells.word)}'"
    )


def _limits(analysis: Fresh) -> str:
    cells, sizes = analysis.formal, []
    for name, limits in ("rise", cells.limits.rise), ("fall", cells.limits.fall):
        if (found := limits[~np.isnan(limits)]).size:
            span = " to ".join(dict.fromkeys([points(found.min()), points(found.max())]))
            sizes.append(f"a {name} of {span} points ({counted(found.size, 'test')})")
    enough = f"{' or '.join(sizes)} would be" if sizes else "no condition is large enough for a change to be"
    return (
        f"{enough} flagged alone with {cells.power * 100:g}% power; "
        f"{cells.can_tell.sum():,} of {counted(cells.size, 'test')} could tell {setting_points(analysis.threshold)}"
    )


def _intervals(analysis: Fresh) -> str:
    cells = analysis.formal
    rule = "Benjamini-Yekutieli" if cells.flagged.any() else "Bonferroni"
    alpha = cells.alpha_star[0, 0]
    digits = 3 - int(np.log10(alpha))
    return (
        f"{analysis.outcomes.ci_method.title()}, at {(1 - alpha) * 100:.{digits}g}% for conditions ({rule}) "
        "and 95% for slices and overall"
    )


def _fragility(analysis: Fresh) -> str:
    found = fragility(analysis)
    if found.count is None:
        return f"{found.note} of the conditions alone, '{spoken(analysis.comparison_verdict)}'"
    flips = found.flips.join(analysis.counts.conditions, "config_hash", maintain_order="left")
    configs, events = (flips[name].unique(maintain_order=True) for name in ("config", "event"))
    where = condition_label(configs[0]) if len(configs) == 1 else counted(len(configs), "condition")
    least = "no fewer would" if found.exact else "the fewest found"
    return (
        f"flipping {counted(found.count, 'outcome')} ({joined(events.to_list())} in {where}) "
        f"would change the conditions' word, '{spoken(analysis.comparison_verdict)}'; {least}"
    )


def _errors_differ(analysis: Fresh) -> str | None:
    differing = caveats.errors_differ(analysis.counts, analysis.settings.q)
    if differing.is_empty():
        return None
    first = differing.row(differing.select(pl.col("p").arg_min()).item(), named=True)
    return (
        f"one run errored more in {differing.height:,} of {counted(analysis.counts.conditions.height, 'condition')} "
        f"(unadjusted), most clearly {condition_label(first['config'])}: {first['errored_a']:,} of {first['rows_a']:,} "
        f"before, {first['errored_b']:,} of {first['rows_b']:,} after"
    )


def full_report(analysis: Fresh, width: int | None = None) -> Text:
    """Every row of the report, its further details, fragility's flips and the layered report."""
    blocks = [
        [report(analysis, width, everything=True), *labelled(further_details(analysis), width)],
    ]
    if analysis.study.has_outcomes:
        blocks += [_flips(analysis), _layers(layered_report(analysis), width)]
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def _table(frame: pl.DataFrame, hidden: int, where: str = "--json") -> list[Text]:
    lines = [Text("  ") + line for line in table(frame).split()] if frame.height else []
    return [*lines, Text(f"  and {hidden:,} more in {where}", "dim")] if hidden > 0 else lines


def _labels(configs: pl.Series) -> list[str]:
    return [condition_label(config) for config in configs]


def _flips(analysis: Fresh) -> list[Text]:
    flips = fragility(analysis).flips
    shown = flips.head(MOST_ROWS).join(analysis.counts.conditions, "config_hash", maintain_order="left")
    columns = {
        "condition": _labels(shown["config"]),
        "run": [analysis.names[run == "b"] for run in shown["run"]],
        "replicate": shown["replicate_index"],
        "becomes": [event if to == "event" else f"not {event}" for event, to in shown["event", "to"].rows()],
    }
    rows = _table(pl.DataFrame(columns), flips.height - MOST_ROWS)
    return [Text("flips that change the word", "bold"), *rows] if rows else []


def _layers(tree: LayeredReport, width: int | None) -> list[Text]:
    grouping, bound = tree.grouping, tree.bound
    refused = [("not by", f"{key}: {detail}") for key, detail in grouping.refused["key", "detail"].rows()]
    how = "the whole grid" if grouping.resolved_by == "whole_grid" else f"by {grouping.key}"
    groups = _outcome(tree.fault_lines, tree.fault_lines.n_rejected_groups, grouping.n_groups)
    groups += _too_few_draws(tree.root, grouping.alpha_floor) if tree.fault_lines.tested else ""
    guarantee = (
        f"at most {min(bound.bound, 1):.0%} of the finest findings are false, were the layers independent"
    )
    closing = [("bound", guarantee)] if tree.root.rejects else []
    return [
        Text("layered report", "bold"),
        *labelled([("root", tree.root.headline), *refused, ("groups", f"{how}: {groups}")], width),
        *_groups(tree),
        *labelled([("cells", _outcome(tree.leaves, tree.leaves.n_rejected, tree.leaves.n_tests))], width),
        *_leaves(tree.leaves),
        *labelled([*closing, ("agreement", tree.agreement)], width),
    ]


def _outcome(layer: Part, rejected: int, size: int) -> str:
    return f"{rejected:,} of {size:,} changed" if layer.tested else _UNTESTED[layer.reason]


def _too_few_draws(root: Part, level: float) -> str:
    """Every statistic has a draw at its top, which ties with the data however far out those are."""
    needed = ceil(2 * len(root.events) / level)
    return f"; one group alone may need --permutations {needed}" if needed > root.n_permutations else ""


def _groups(tree: LayeredReport) -> list[Text]:
    groups = tree.fault_lines.groups
    if not tree.fault_lines.tested:
        return []
    shown = groups.sort("p_group", maintain_order=True).head(MOST_ROWS)
    columns = {
        "group": shown["label"],
        "conditions": shown["n_cells"],
        "limit": [points(mde) if mde < 1 else "none" for mde in shown["mde"]],
        "p": [p_value(p) for p in shown["p_group"]],
        "q": [p_value(q) for q in shown["q_group"]],
        "": ["changed" if rejects else "" for rejects in shown["rejects"]],
    }
    return _table(pl.DataFrame(columns), groups.height - MOST_ROWS)


def _leaves(leaves: Part) -> list[Text]:
    if not leaves.n_rejected:
        return []
    cells = leaves.families["cells"].explode().struct.unnest()
    shown = cells.filter("rejects").sort("p", maintain_order=True).head(MOST_ROWS)
    columns = {
        "condition": _labels(shown["config"]),
        "event": shown["event"],
        "change": [signed(delta) for delta in shown["delta"]],
        "p": [p_value(p) for p in shown["p"]],
        "q in group": [p_value(q) for q in shown["q_within"]],
    }
    return _table(pl.DataFrame(columns), leaves.n_rejected - MOST_ROWS)


def methods_report(analysis: Fresh, width: int | None = None) -> Text:
    """Each test's word, then its q in the cells that any flags, those they differ on first."""
    answers = {name: _under(analysis, name) for name in METHODS}
    lines = [(name.removesuffix("_bh"), _summary(answer)) for name, answer in answers.items()]
    given = {name: answer for name, answer in answers.items() if isinstance(answer, Fresh)}
    title = Text("the tests side by side (picking the one you like best voids its error rate)", "bold")
    return Text("\n").join([title, *labelled(lines, width), *_side_by_side(given)])


def _under(analysis: Fresh, method: str) -> Fresh | str:
    """A method's answer, or why it has none for these runs."""
    if method == analysis.outcomes.method:
        return analysis
    try:
        return Fresh(analysis.study, replace(analysis.settings, method=method))
    except InputError as error:
        return str(error)


def _summary(answer: Fresh | str) -> str:
    if isinstance(answer, str):
        return f"not run: {answer}"
    cells = answer.formal
    tally = f"{cells.flagged.sum():,} flagged and {cells.holm.sum():,} beyond doubt"
    return f"{spoken(answer.verdict)}; of {counted(cells.size, 'test')}, {tally}"


def _side_by_side(answers: Mapping[str, Fresh]) -> list[Text]:
    first = next(iter(answers.values()))
    q = np.array([answer.formal.q_bh.ravel() for answer in answers.values()])
    directions = np.array([answer.formal.direction.ravel() for answer in answers.values()])
    agreed, flagged = (directions == directions[0]).all(axis=0), np.flatnonzero(directions.any(axis=0))
    shown = flagged[np.lexsort((q.min(axis=0)[flagged], agreed[flagged]))][:MOST_ROWS]
    numbers, conditions = np.divmod(shown, first.counts.conditions.height)
    events = [first.outcomes.events[number] for number in numbers]
    columns = {
        "condition": _labels(first.counts.conditions["config"][conditions]),
        "event": [e.name for e in events],
    }
    for name, values, signs in zip(answers, q[:, shown], directions[:, shown], strict=True):
        columns[f"{name.removesuffix('_bh')} q"] = [
            f"{p_value(value)} {spoken(event.word(sign)) if sign else ''}"
            for value, sign, event in zip(values, signs, events, strict=True)
        ]
    return _table(pl.DataFrame(columns), len(flagged) - MOST_ROWS, "each method's own --full")
