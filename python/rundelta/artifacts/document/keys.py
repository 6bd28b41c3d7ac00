"""The document's keys, in order. A long list is a frame until it is written."""

import shlex
from typing import Any

import polars as pl

from rundelta.artifacts.document.events import event_entry
from rundelta.artifacts.fragility import fragility
from rundelta.artifacts.layered import layered_report
from rundelta.base.text import counted
from rundelta.decide import caveats
from rundelta.decide.frames import COVERAGE_COLUMNS
from rundelta.decide.gate import PASSED
from rundelta.report.content import Fresh
from rundelta.report.prose.details import trade_line
from rundelta.store.run import Run
from rundelta.summaries.events import Event

SCHEMAS = {"comparison": "poisson-prove.comparison/1", "check": "poisson-prove.check/1"}


def _formal_events(analysis: Fresh) -> tuple[Event, ...]:
    """The format knows only outcomes, each by itself."""
    return analysis.outcomes.events if analysis.study.has_outcomes else ()


def outline(analysis: Fresh, full: bool, extra: dict[str, Any]) -> dict[str, Any]:
    full = full and analysis.study.has_outcomes
    gate = {"passed": analysis.verdict == PASSED, "fail_on": analysis.settings.fail_on}
    return {
        "schema": SCHEMAS[analysis.settings.kind],
        "verdict": analysis.verdict,
        "sentence": analysis.sentence,
        **(gate if analysis.gate else {}),
        **_design(analysis),
        **_levels(analysis),
        "by_event": {
            event.name: event_entry(analysis, index) for index, event in enumerate(_formal_events(analysis))
        },
        "other_cells": analysis.cells.drop(analysis.axes.values())[
            len(_formal_events(analysis)) * analysis.counts.conditions.height :
        ],
        **_lists(analysis),
        **_flags(analysis),
        **_fragility(analysis, full),
        "headline": _headline(analysis),
        "trade_line": trade_line(analysis),
        **({} if analysis.gate else _layered(analysis, full)),
        **extra,
        "next": _next_commands(analysis),
    }


def _design(analysis: Fresh) -> dict[str, Any]:
    study, settings, grid = analysis.study, analysis.settings, analysis.grid
    dropped_a, dropped_b = (
        ((one.n > 0) & (other.n == 0)).sum() for one, other in ((grid.a, grid.b), (grid.b, grid.a))
    )
    return {
        "runs": [
            {"run_id": run.id if isinstance(run, Run) else None, "run_name": run.name}
            for run in (*study.members(0), *study.members(1))
        ],
        "axis_types": study.axis_types,
        "method": analysis.outcomes.method,
        "method_chosen": "named" if settings.method else "default",
        "seed_identity_match": grid.paired,
        "unpaired_analysis": grid.paired and analysis.outcomes.method != "mcnemar_bh",
        "q": settings.q,
        "t_unit": study.runs[0].manifest.t_unit if study.runs else None,
        "horizon": study.horizon,
        "n_tests": analysis.formal.size,
        "n_not_comparable": dropped_a + dropped_b,
        "dropped_a": dropped_a,
        "dropped_b": dropped_b,
        "truncated": study.truncated,
        "inferred": study.choice.inferred,
        "non_event": study.choice.non_event,
        "events": [event.name for event in _formal_events(analysis)],
    }


def _levels(analysis: Fresh) -> dict[str, Any]:
    settings = analysis.settings
    return {
        "scope": settings.scope,
        "margin": analysis.margins,
        "errors": settings.errors,
        "levels_in_play": analysis.levels.in_play,
        "detail": analysis.saved_details,
        "overall": analysis.overall,
        "slices": analysis.slices,
        "findings": analysis.findings,
    }


def _lists(analysis: Fresh) -> dict[str, Any]:
    basis = pl.lit(analysis.outcomes.ci_basis)
    intervals = analysis.formal_cells.select("event", "config", "config_hash", "ci_lo", "ci_hi", basis=basis)
    return {
        "trades": caveats.trades(analysis.formal, analysis.counts.conditions),
        "coverage": analysis.coverage.select("config", "config_hash", *COVERAGE_COLUMNS),
        "intervals": intervals.sort("config_hash", maintain_order=True),
        "peeking": caveats.peeking(analysis.study),
        "errors_differ": caveats.errors_differ(analysis.counts, analysis.settings.q),
    }


def _flags(analysis: Fresh) -> dict[str, Any]:
    cells = analysis.formal
    excludes_zero = (cells.interval[0] > 0) | (cells.interval[1] < 0)
    return {
        "interval_level": 1 - cells.alpha_star[0, 0],
        "interval_rule": "benjamini-yekutieli" if cells.flagged.any() else "bonferroni",
        "alpha_star": cells.alpha_star[0, 0],
        "n_rejected": cells.flagged.sum(),
        "n_interval_only": (excludes_zero & (cells.direction == 0)).sum(),
        "n_verdict_only": (~excludes_zero & (cells.direction != 0)).sum(),
        "n_flagged_only": (cells.flagged & ~cells.holm).sum(),
        "threshold": analysis.threshold,
        "threshold_source": analysis.threshold_source,
        "comparison_verdict": cells.word,
        "flag_rule": "benjamini-hochberg",
        "verdict_rule": "holm",
        "verdict_limit": cells.verdict_limit,
    }


def _fragility(analysis: Fresh, full: bool) -> dict[str, Any]:
    found = fragility(analysis) if full else {"note": "not computed"}
    return {"fragility": found.get("count")} | {
        f"fragility_{key}": found.get(key) for key in ("flips", "note", "exact")
    }


def _layered(analysis: Fresh, full: bool) -> dict[str, Any]:
    tree = layered_report(analysis) if full else None
    return {"omnibus": tree and tree.root, "tree": tree}


def _headline(analysis: Fresh) -> str:
    words = analysis.formal_cells["verdict"].value_counts().sort("verdict").rows()
    return f"{counted(analysis.formal.size, 'test')}: " + ", ".join(
        f"{count:,} {word}" for word, count in words
    )


def _next_commands(analysis: Fresh) -> list[str]:
    runs = [run.id for run in analysis.stored_runs]
    if len(runs) == 2:
        # Left to choose, `plan` would refuse censored runs, and runs whose pairing failed.
        by_fisher = not analysis.outcomes.tests_the_change or analysis.settings.method == "fisher_bh"
        method = ["--method", "fisher_bh"] if by_fisher else []
        return [
            shlex.join(["rundelta", "report", *runs]),
            shlex.join(["rundelta", "plan", *runs, "--change", "0.05", *method]),
        ]
    before, slices = analysis.counts.a, " --slices" if analysis.levels.slices.groups.size else ""
    design = f"--rate {before.events[0].sum() / before.n.sum():.3g} --conditions {len(before.n)}{slices}"
    return [f"rundelta plan {design} --events {len(analysis.outcomes.events)} --change 0.05"]
