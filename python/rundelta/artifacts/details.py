"""Every labelled line of a result, for `diff --full` and for a saved result's summary."""

import numpy as np
import polars as pl

from rundelta.artifacts.fragility import fragility
from rundelta.base.numbers import joined, points, setting_points
from rundelta.base.text import counted
from rundelta.decide import caveats
from rundelta.report.content import Fresh
from rundelta.report.prose.events import spoken
from rundelta.store.schema import condition_label


def full_details(analysis: Fresh) -> list[tuple[str, str]]:
    return [*analysis.saved_details, *further_details(analysis)]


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
