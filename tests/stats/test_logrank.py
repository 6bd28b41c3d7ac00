import numpy as np
import pytest
from scipy import stats

from rundelta.stats.survival.limits import logrank_mde
from rundelta.stats.survival.logrank import logrank, logrank_p_min, stratified_logrank_p_min
from rundelta.stats.survival.power import Hazards
from tests.stats.life_tables import CENSORED, EVENTS, OTHER, life_table, melanoma, random_conditions

HORIZON = 8


def run_of(*endings):
    """Episodes from (time, outcome, how many)."""
    return np.repeat(np.array(endings)[:, :2].T, [count for *_, count in endings], axis=1)


def test_logrank_matches_scipy():
    conditions = random_conditions(1, 80)
    result = logrank(*life_table(conditions)[:2])
    assert 0 < (result.v == 0).sum() < 60
    for (event, condition), v in np.ndenumerate(result.v):
        if v == 0:
            assert (result.statistic[event, condition], result.p[event, condition]) == (0, 1)
            continue
        a, b = (
            stats.CensoredData.right_censored(t, outcome != event) for t, outcome in conditions[condition]
        )
        theirs = stats.logrank(b, a)
        assert result.u[event, condition] / np.sqrt(v) == pytest.approx(theirs.statistic, abs=1e-12)
        assert result.p[event, condition] == pytest.approx(theirs.pvalue, rel=1e-11)


def test_all_against_none_at_time_0_gives_p_min():
    a, b, _ = life_table([(run_of((0, OTHER, 3)), run_of((0, 0, 5)))] * 4)
    result, group = logrank(a, b), np.array([0, 1, 1, 1])
    assert result.p[0] == pytest.approx(logrank_p_min(a.n, b.n))
    assert result.p[0] == pytest.approx(stats.chi2.sf(7, 1))
    summed = result.stratified(np.array([group, group + 2]))
    assert summed.p == pytest.approx([*stratified_logrank_p_min(a.n, b.n, group), 1, 1])


def test_melanoma_matches_survdiff(shared):
    def test(*strata):
        conditions = [[melanoma(shared, sex, ulcer) for sex in ("female", "male")] for ulcer in strata]
        return logrank(*life_table(conditions)[:2])

    whole, split = test(["no", "yes"]), test(["no"], ["yes"])
    assert (whole.statistic[0, 0], whole.p[0, 0]) == pytest.approx((6.467977, 0.010984), abs=5e-7)
    assert 28 + whole.u[0, 0] == pytest.approx(37.1426, abs=5e-5)
    assert split.statistic[0] == pytest.approx([2.480005, 1.403781], abs=5e-7)
    summed = split.stratified(np.array([[0, 0], [1, 1]]))
    assert (summed.statistic[0], summed.p[0]) == pytest.approx((3.314963, 0.068652), abs=5e-7)


def lasting(passes, *values):
    """The values at the first place from which everything passes."""
    start = np.flatnonzero(np.append(True, ~passes))[-1]
    return [value[start] if start < len(passes) else np.nan for value in values]


def scanned_ratios(t, outcome, event, n_b, sign):
    """The score and the change at every ratio of the grid, by following the after run through time."""
    ratio = np.exp(sign * 0.001 * np.arange(1, 13816))
    risk_b, u, v, ends = np.full(len(ratio), float(n_b)), 0, 0, 0
    for time in np.unique(t):
        risk_a, here = (t >= time).sum(), outcome[t == time]
        d_a, others = (here == event).sum(), (here != event).sum()
        d_b = risk_b * (1 - (1 - d_a / risk_a) ** ratio)
        risk, d = risk_a + risk_b, d_a + d_b
        u, ends = u + d_b - d * risk_b / risk, ends + d_b
        v = v + risk_a * risk_b * d * (risk - d) / (risk**2 * np.maximum(risk - 1, 1))
        risk_b = (risk_b - d_b) * (1 - others / max(risk_a - d_a, 1))
    score = np.where(v > 0, np.abs(u) / np.sqrt(np.maximum(v, 1e-300)), -np.inf)
    return score, np.abs(ends / n_b - np.mean(outcome == event)), ratio


def scanned_from_zero(t, n_b, alpha, power):
    risk_a = int((t == HORIZON).sum())
    risk_b = int(n_b * risk_a / len(t) + 0.5)
    risk, room = risk_a + risk_b, risk_b / n_b
    for k in range(1, risk_b + 1):
        v = risk_a * risk_b * k * (risk - k) / (risk**2 * (risk - 1))
        if stats.chi2.sf((k - k * risk_b / risk) ** 2 / v, 1) < alpha:
            changes = np.arange(1, int(room / 1e-4 + 1e-9) + 1) * 1e-4
            chance = stats.binom.sf(k - 1, risk_b, np.minimum(changes * n_b / risk_b, 1))
            return lasting(chance >= power, changes)[0], room
    return np.nan, room


def scanned_limits(t, outcome, event, n_b, alpha, power):
    if event not in outcome:
        rise, room = scanned_from_zero(t, n_b, alpha, power)
        return rise, np.nan, np.nan, room, 0
    found = []
    for sign in (1, -1):
        score, change, ratio = scanned_ratios(t, outcome, event, n_b, sign)
        big = change >= 1e-4
        passes = stats.norm.cdf(score[big] - stats.norm.isf(alpha / 2)) >= power
        found.append((*lasting(passes, change[big], ratio[big]), change[-1]))
    (rise, ratio, room), (fall, _, _) = found
    return rise, fall, ratio, room, np.mean(outcome == event)


def check_limits(conditions, alpha, power):
    a, b, times = life_table(conditions)
    limits = logrank_mde(a, b.n, times == HORIZON, alpha, power)
    slow = [
        [scanned_limits(*before, event, len(after[0]), alpha, power) for before, after in conditions]
        for event in range(EVENTS)
    ]
    np.testing.assert_allclose(np.dstack(limits), slow, rtol=1e-8, atol=1e-12)
    return limits


@pytest.mark.parametrize(("alpha", "power"), [(0.05, 0.8), (1e-5, 0.9), (0.3, 0.3)])
def test_limits_are_those_of_a_scan_of_the_whole_grid(alpha, power):
    limits = check_limits(random_conditions(int(1 / alpha), 40, sizes=(1, 4, 20, 60, 150)), alpha, power)
    for limit in limits[:3]:
        assert 0 < np.isnan(limit).sum() < limit.size
    assert np.isfinite(limits.rise[limits.fall_room == 0]).any()


def test_a_limit_lies_past_a_dip_in_power():
    before = run_of((1, 0, 2), (2, 0, 3), (3, 0, 1), (3, OTHER, 2))
    score, _, ratio = scanned_ratios(*before, 0, 400, 1)
    depth = np.minimum(np.maximum.accumulate(score), score[-1]) - score
    for part in (0.001, 0.5, 0.999):
        needed = score[depth.argmax()] + part * depth.max()
        limits = check_limits([(before, run_of((1, OTHER, 400)))], 2 * stats.norm.sf(needed), 0.5)
        assert limits.rise_ratio[0, 0] > 1.2 * ratio[np.argmax(score >= needed)]


def test_changes_under_a_hundredth_of_a_point_are_passed_over():
    rare = run_of((1, 0, 1), (HORIZON, CENSORED, 300_000))
    limits = check_limits([(rare, rare)], 0.05, 0.8)
    assert limits.rise[0, 0] == pytest.approx(1e-4, rel=1e-3)


def test_a_table_in_which_no_event_occurs():
    quiet = run_of((2, OTHER, 10), (HORIZON, CENSORED, 30))
    assert np.isfinite(check_limits([(quiet, quiet)], 0.05, 0.8).rise).all()


def test_limits_take_few_evaluations(monkeypatch):
    evaluated, expected = [], Hazards.expected
    monkeypatch.setattr(Hazards, "expected", lambda *args: evaluated.append(len(args[1])) or expected(*args))
    a, b, times = life_table(random_conditions(5, 300, sizes=(190, 200)))
    logrank_mde(a, b.n, times == HORIZON, 1e-4)
    assert sum(evaluated) < 25 * 300 * EVENTS
