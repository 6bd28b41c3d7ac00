"""The scores behind a pass mark that tells hardly any of them apart."""

from dataclasses import replace

import numpy as np

from rundelta.base.column_names import name_key
from rundelta.base.measure_names import parse_measures
from rundelta.summaries.regrouping import Regrouped
from rundelta.summaries.study import Study
from rundelta.summaries.summary import Summary, is_weighted

_STRAYS = 0.02  # the share of scores on the other side of a mark that still says nothing, such as zeros


def with_scores(study: Study) -> Study | None:
    """The same with the scores as its last measure, if nearly all got one outcome and they are not measured already."""
    a, b = study.counts.a, study.counts.b
    marked = [run.manifest.own.scores for side in (0, 1) for run in study.members(side)]
    if not any(marked) or any(map(is_weighted, study.runs)):
        return None
    ended, n = (a.events + b.events).sum(axis=1), (a.n + b.n).sum()
    if (np.minimum(ended, n - ended) > _STRAYS * n).any():
        return None
    (scores,) = parse_measures([*filter(None, marked)][-1])
    if any(name_key(scores.column) == name_key(measure.column) for measure in study.measures):
        return None
    before, after = study.summaries
    own = before.run.manifest.own.outcome or ""
    if own in before.run.kept and own != scores.column == after.run.manifest.own.outcome:  # a column a side
        before = Summary(Regrouped(before.run, before.run.manifest, old_names={scores.column: own}))
    return replace(study, summaries=(before, after), measures=(*study.measures, scores))
