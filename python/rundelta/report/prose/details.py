"""The labelled lines under the verdict: how sure it is, what to do, and what was compared."""

import shlex

import numpy as np
import polars as pl

from rundelta.base.numbers import joined, p_value, rounded_up
from rundelta.base.text import counted
from rundelta.decide import caveats
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import NO_CHANGE, TOO_SMALL
from rundelta.decide.doubts import gaps
from rundelta.decide.flips import BROKE, FIXED, Cases
from rundelta.decide.verdict import hidden_loss, overall_bounds, untested_change
from rundelta.measures.units import UNITS
from rundelta.report.prose import unseen
from rundelta.report.prose.commands import Commands
from rundelta.report.prose.doubts import BY_SHARE, ONE_HORIZON, cluster_noun, doubt_text, errored, loss_word
from rundelta.report.prose.events import by_interest, harms, spoken, unit_of
from rundelta.report.terminal import LONGEST_LABEL, shortened
from rundelta.store.schema import condition_label
from rundelta.summaries.events import is_log
from rundelta.summaries.filters import condition_filter
from rundelta.summaries.summary import is_weighted

# The lines that belong with the verdict; the others can wait until after the tables.
_FIRST = ("how sure", "cases", "next", "also", "errors", "horizon", "looks", "peeking")  # 0.1 saved the last
MOST_NAMED = 5

Lines = list[tuple[str, str]]


def first_and_rest(lines: Lines) -> tuple[Lines, Lines]:
    return [line for line in lines if line[0] in _FIRST], [line for line in lines if line[0] not in _FIRST]


def details(analysis: Analysis, commands: Commands) -> Lines:
    return [
        (label, found)
        for label, text in analysis.derived(_lines)
        if (found := _next(analysis, commands) if label == "next" else text)
    ]


def _lines(analysis: Analysis) -> list[tuple[str, str | None]]:
    return [
        ("how sure", _how_sure(analysis)),
        ("cases", _cases(analysis)),
        ("next", None),
        *(("also", doubt_text(analysis, doubt)) for doubt in analysis.doubts[1:]),
        ("errors", _other_word(analysis)),
        ("horizon", _one_sided_cut(analysis)),
        ("looks", _looks(analysis)),
        ("fails by", _how_it_fails(analysis)),
        ("unjudged", _unjudged(analysis)),
        *_noise(analysis),
        ("not seen", unseen.blind_spots(analysis)),
        ("leads", unseen.leads(analysis)),
        ("left out", unseen.left_out(analysis)),
        ("trades", trade_line(analysis)),
        *(("read", note) for note in analysis.study.notes),
        ("gate", _gate(analysis)),
        ("compared", _compared(analysis)),
    ]


def _how_sure(analysis: Analysis) -> str:
    levels = analysis.levels
    if seed := analysis.study.one_seed:
        return f"this is about {seed} alone, which served every condition, so no error rate is claimed: run more seeds"
    if not levels.all_signs.any():
        return _how_unsure(analysis)
    event = by_interest(analysis)[0]  # the one that the sentence begins with
    row = analysis.overall.row(event, named=True)
    if row["counted"]:
        p = f"{p_value(row['p'])} overall"
    elif (found := analysis.findings.filter(event=row["event"], level="slice")).height:
        p = f"{p_value(found['p'][0])} in a slice"
    else:
        where = " in a condition" if analysis.family.p.shape[1] > 1 else ""
        p = p_value(analysis.family.p[event].min()) + where
    text = f"unlikely to be chance (p {p}; false alarms are held to {analysis.settings.q * 100:g}%)"
    if (
        row["counted"]
        and None not in (row["sample_lo"], row["sample_hi"])
        and row["sample_lo"] < 0 < row["sample_hi"]
    ):
        span = unit_of(analysis, event).span(row["sample_lo"], row["sample_hi"])
        text += f", but on other conditions it may not hold ({span})"
    return text


def _how_unsure(analysis: Analysis) -> str:
    """An interval that leaves out zero reads as a finding, so the line says why it is none."""
    levels, cells, (lo, hi) = analysis.levels, analysis.family, overall_bounds(analysis.levels)
    event = int((np.maximum(-lo, hi) / cells.scales).argmax())
    unit, reach = unit_of(analysis, event), max(-lo[event], hi[event])
    size = f"up to {unit.size(reach)}{unit.noun}" if np.isfinite(reach) else "any size"
    largest = f"an overall change of {size}{'' if unit.noun else ' in ' + cells.events[event].title} is not ruled out"
    if analysis.settings.scope == "conditions":
        return f"no single condition clearly changed; {largest}"
    seems = ((lo > 0) | (hi < 0)) & cells.per_event(lambda measure, _: measure.tests_the_change)
    if "overall" in levels.in_play and seems.any():
        p, needed = levels.overall.test.p.min(), levels.share / levels.events
        if p < needed:
            return "a rise in errors could account for most of the gain"
        bar = f"it takes {p_value(needed)} to hold false alarms to {analysis.settings.q * 100:g}% in all"
        return f"could still be chance (p {p_value(p)} overall; {bar})"
    return f"nothing clearly changed; {largest}"


def _cases(analysis: Analysis) -> str | None:
    if (cases := analysis.derived(Cases.of)) is None:
        return None

    def some(change: str, one: str, several: str, most: int) -> str:
        if not (total := int(cases.counts[change].sum())):
            return f"none {one}"
        names = (
            [*cases.names(change, most), *["…"] * (total > most)] if total <= most or change == BROKE else []
        )
        return f"{total:,} {one if total == 1 else several}" + f" ({', '.join(names)})" * bool(names)

    return f"{some(BROKE, 'broke', 'broke', MOST_NAMED)} and {some(FIXED, 'was fixed', 'were fixed', MOST_NAMED)}"


def _next(analysis: Analysis, commands: Commands) -> str | None:
    """None where the sentence has just said it: the way out of a doubt, or the episodes that would settle it."""
    if step := _investigate(analysis, commands) or (None if analysis.gate else _complete(analysis, commands)):
        return step
    if analysis.doubts or (analysis.word == TOO_SMALL and not analysis.gate):
        if analysis.gate and analysis.gate.suspects.any():
            return _rerun(analysis, commands, analysis.gate.suspects)
        return (
            f"run more episodes; to see how many: {_plan(analysis, commands)}"
            if analysis.settings.scope != "all"
            else None
        )
    return _proceed(analysis, commands)


def _investigate(analysis: Analysis, commands: Commands) -> str | None:
    """Where to look, when something counts against the change."""
    gate, levels = analysis.gate, analysis.levels
    if gate is None and not harms(analysis).all():
        return "to learn if this is worse, name the good outcome with --success, or bad ones with --failure"
    bad = (
        gate.against
        if gate
        else {level: signs * harms(analysis) > 0 for level, signs in levels.signs.items()}
    )
    if not any(failing.any() for failing in bad.values()):
        return None
    cases = analysis.derived(Cases.of)

    def read(what: str, where: str | None, events: np.ndarray) -> str:
        flipped = cases is not None and bool(events[analysis.events.index(cases.event)])
        has_episodes = analysis.study.runs and not any(map(is_weighted, analysis.study.runs))
        return what + (f": {commands.episodes(where, flipped=flipped)}" if has_episodes else "")

    events = np.asarray(np.hstack(list(bad.values())).any(axis=1))
    for finding, (label, where) in zip(
        analysis.found, analysis.findings["label", "filter"].rows(), strict=True
    ):
        if bad[finding.level][finding.event, finding.place]:
            link = "where" if finding.level == "slices" else "of"
            return read(f"read the episodes {link} {shortened(label, LONGEST_LABEL)}", where, events)
    suspects = gate.suspects if gate else levels.flags * harms(analysis) > 0
    if analysis.family.p.shape[1] > 1 and suspects.any() and not suspects.any(axis=0).all():
        size = np.abs(np.nan_to_num(analysis.family.delta / analysis.family.scales[:, None])) * suspects
        config = analysis.counts.conditions["config"][int(size.max(axis=0).argmax())]
        what = (
            f"read the episodes of the {counted(int(suspects.any(axis=0).sum()), 'flagged condition')} first"
        )
        return read(what, condition_filter(config), events)
    if not analysis.axes and cases is None:
        return "to learn where, name the columns that make the conditions with --axis"
    return read("look for a cause that the episodes share, as no condition stands out", None, events)


def _complete(analysis: Analysis, commands: Commands) -> str | None:
    """What is missing before a comparison can be relied on. A check has its doubts for this."""
    for gap in gaps(analysis.study, analysis.levels, analysis.rule.margins, analysis.looks):
        return doubt_text(analysis, gap)
    if analysis.other_errors and analysis.other_errors.word in ("worse", "trade"):
        return f"find out why more episodes errored: {commands.episodes('outcome_b IS NULL', flipped=False)}"
    if analysis.study.cut.one_sided and analysis.study.truncated:
        return ONE_HORIZON
    if (untested_change(analysis.levels)[:, None] * harms(analysis) > 0).any():
        return BY_SHARE
    if (suspects := analysis.levels.flags * harms(analysis) > 0).any():
        return _rerun(analysis, commands, suspects)
    lacking = int(analysis.grid.lacking.sum())
    return f"run the {counted(lacking, 'condition')} that {analysis.names[1]} lacks" if lacking else None


def _rerun(analysis: Analysis, commands: Commands, suspects: np.ndarray) -> str:
    if not analysis.axes or analysis.study.order:  # a range cannot be run
        return f"run more episodes; to see how many: {_plan(analysis, commands)}"
    chosen = suspects.any(axis=0)
    budget = int(rounded_up(4 * analysis.counts.b.rows[chosen].sum()))
    return f"rerun the {counted(int(chosen.sum()), 'condition')} flagged worse: {commands.reruns(budget)}"


def _plan(analysis: Analysis, commands: Commands) -> str:
    return commands.plan(analysis.rule.margins[0] / 2 if unit_of(analysis, 0).noun else None)


def _proceed(analysis: Analysis, commands: Commands) -> str:
    if analysis.settings.scope == "conditions":
        return "no single condition stands against the change; --scope all also tests the total"
    if analysis.settings.fail_on in ("higher", "lower"):
        return f"no {loss_word(analysis)} was found, which is all that this check looks for"
    if analysis.word == NO_CHANGE:
        return f"go ahead if that much is acceptable; to see what it takes to see less: {_plan(analysis, commands)}"
    if (analysis.levels.all_signs * harms(analysis) > 0).any():
        return "go ahead: what was lost is within the tolerance"
    if (
        not analysis.gate
        and (is_open := (loss := hidden_loss(analysis.levels)) > analysis.rule.margins).any()
    ):
        event = int(is_open.argmax())
        unit = unit_of(analysis, event)
        size = f"up to {unit.size(loss[event])}{unit.noun}" if np.isfinite(loss[event]) else "any size"
        doubt = f"a loss of {size} in {analysis.events[event].title} is not ruled out"
        return f"run more episodes, as {doubt}; to see how many: {_plan(analysis, commands)}"
    return "go ahead: nothing that these runs can show stands against the change"


def _how_it_fails(analysis: Analysis) -> str | None:
    """The ways to fail are information. One alone is only the other side of success."""
    study = analysis.study
    if not study.runs or not any(event.kind == "success" for event in study.choice.events):
        return None
    endings, notable = caveats.other_endings(study), pl.col("new") | pl.col("moved")
    if endings.height < 2 or not (is_log(study.runs[0].manifest) or endings.select(notable.any()).item()):
        return None
    shown = endings.sort(~notable, maintain_order=True).head(MOST_NAMED)
    parts = [
        f"{name} {a:,} → {b:,}" + (" (new)" if new else " (clearly moved)" * moved)
        for name, a, b, new, moved in shown.rows()
    ]
    return ", ".join(parts) + f", and {endings.height - shown.height:,} more" * (
        endings.height > shown.height
    )


def _unjudged(analysis: Analysis) -> str | None:
    moved, number = caveats.unjudged(analysis.study).head(3), UNITS["number"]
    if moved.is_empty():
        return None
    changes = [f"{name} went from {number.value(a)} to {number.value(b)}" for name, a, b in moved.rows()]
    if analysis.study.runs[0].kept[first := moved["column"][0]] == "VARCHAR":
        return f"{joined(changes)}; to judge the share that pass, compare again with --outcome {shlex.quote(first)}"
    lower, higher = (shlex.quote(f"{first}:{way}") for way in ("lower", "higher"))
    return f"{joined(changes)}; to judge one, say which way is good: --measure {lower} or --measure {higher}"


def _noise(analysis: Analysis) -> Lines:
    """How much runs of one system differ, and where."""
    if (spread := analysis.spread) is None:
        return []
    event, noun = by_interest(analysis)[0], cluster_noun(analysis)
    unit, floor = unit_of(analysis, event), spread.noise_floor[event, 0]
    text = f"the {noun} of one side differ by about {unit.size(floor)}{unit.noun} in {analysis.events[event].title}"
    if not analysis.family.per_event(lambda measure, _: measure.totals_in_units)[event] or not np.isfinite(
        floor
    ):
        text = f"the {noun} of one side share their luck"
    elif analysis.clusters and analysis.clusters.terms(analysis.measures[0]).shared:
        title = analysis.events[event].title
        text = f"the change in {title} differs by about {unit.size(floor)}{unit.noun} between {noun}"
    too_few = f"; with so few they are pooled, so a difference between {noun} could pass for a change"
    lines = [("noise", text + (too_few if spread.pooled[event, 0] else ", which every test allows for"))]
    flaky = analysis.cells.filter(pl.col("run_sd") > 0, event=analysis.events[event].name, value_unit="rate")
    if flaky.height and analysis.axes:
        worst = flaky.sort("run_sd", "config", descending=[True, False])["config"].head(3)
        named = ", ".join(map(condition_label, worst))
        lines.append(
            ("flaky", f"{counted(flaky.height, 'condition')} varied between them, most of all {named}")
        )
    return lines


def _gate(analysis: Analysis) -> str | None:
    if analysis.gate is None:
        return None
    if analysis.settings.scope != "all":
        return f"fails on a {loss_word(analysis)} in a single condition; the total is not tested, so no margin applies"
    rule, told = analysis.rule, sorted(by_interest(analysis))
    tolerances = rule.tolerance(analysis.levels.overall.values[0])[:, 0]

    def each(sizes: np.ndarray, events: list[int]) -> str:
        texts = {event: unit_of(analysis, event).setting(sizes[event]) for event in events}
        if len(set(texts.values())) == 1 and len(events) == len(told) and unit_of(analysis, events[0]).noun:
            return texts[events[0]]
        return joined([f"{text} in {analysis.events[event].title}" for event, text in texts.items()])

    tolerated = [event for event in told if rule.tolerates[event, 0]]
    unless = f" and is surely over {each(tolerances, tolerated)}" if tolerated else ""
    loss = loss_word(analysis)
    passes = f"passes when an overall {loss} of {each(rule.margins, told)} is ruled out"
    return f"fails on a {loss} that is beyond doubt{unless}; {passes}"


def _other_word(analysis: Analysis) -> str | None:
    other = analysis.other_errors
    if other is None or other.word == analysis.word:
        return None
    method = f" --method {other.outcomes.method}" if other.outcomes.method != analysis.outcomes.method else ""
    return f"with --errors {other.settings.errors}{method} the change reads '{spoken(other.word)}': {errored(analysis)}"


def _one_sided_cut(analysis: Analysis) -> str | None:
    cut = analysis.study.cut
    if not (cut.one_sided and cut.total):
        return None
    return (
        f"the runs were allowed different times, so {cut.a:,} episodes before and {cut.b:,} after were cut short "
        "and match no event, whatever they ended in"
    )


def _looks(analysis: Analysis) -> str | None:
    if (looks := analysis.looks) is None:
        return None
    side = looks.side
    size = (
        f"{looks.seen[side]:,} of {looks.budget:,} episodes"
        if looks.budget
        else counted(looks.seen[side], "episode")
    )
    if looks.declared:
        return f"at {size}; the error rate holds however often you look"
    return f"at {size} so far; all looks before the end raise a false alarm at most 1% of the time"


def trade_line(analysis: Analysis) -> str | None:
    trades = caveats.trades(analysis.formal, analysis.counts.conditions)
    if trades.is_empty():
        return None
    first = trades.row(0, named=True)
    swap = f"{joined(first['safer_events'])} for {joined(first['worse_events'])}"
    where = condition_label(first["config"])
    return f"{counted(trades.height, 'condition')} traded one event for another, as with {swap} in {where}"


def _compared(analysis: Analysis) -> str:
    method, truncated = analysis.outcomes, analysis.study.truncated
    before, after = int(method.shares.n_a.sum()), int(method.shares.n_b.sum())
    widening = method.design_effect(analysis.levels.overall.groups).max() ** 0.5
    sizes = f"{counted(before, 'episode')} a run" if before == after else f"{before:,} and {after:,} episodes"
    parts = [
        " → ".join(analysis.names),
        counted(analysis.family.p.shape[1], "condition"),
        counted(before, "pair") if method.paired else sizes,
        joined(list(dict.fromkeys(measure.title for measure in analysis.measures))),
        f"shared {analysis.study.pair_by} values widen the total {widening:.1f}×" if widening >= 1.1 else "",
        f"{counted(truncated, 'episode')} cut at the horizon" if truncated else "",
    ]
    return " · ".join(filter(None, parts))
