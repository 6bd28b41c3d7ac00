import numpy as np
import pytest

from rundelta.stats import miettinen_nurminen
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.stratified import stratified_score_interval
from rundelta.stats.survival import incidence, incidence_curves
from tests.stats.life_tables import CENSORED, EVENTS, life_table, melanoma, random_conditions


def slow_incidence(t, outcome, event, until=np.inf):
    """The product-limit estimate, and the variance as Marubini and Valsecchi write it."""
    alive, rate, steps = 1.0, 0.0, []
    for time in np.unique(t[t <= until]):
        risk, here = (t >= time).sum(), outcome[t == time]
        d, ended = (here == event).sum(), (here != CENSORED).sum()
        rate += alive * d / risk
        steps.append((rate, alive, risk, d, ended))
        alive *= 1 - ended / risk
    variance = sum(
        (rate - so_far) ** 2 * ended / (risk * max(risk - ended, 1))
        + alive**2 * d * (risk - d) / risk**3
        - 2 * (rate - so_far) * alive * d / risk**2
        for so_far, alive, risk, d, ended in steps
    )
    return rate, variance


def test_incidence_and_its_variance_match_the_textbook():
    conditions = random_conditions(1, 150)
    for run, arm in enumerate(life_table(conditions)[:2]):
        slow = [[slow_incidence(*runs[run], event) for runs in conditions] for event in range(EVENTS)]
        rate, variance, events, size = incidence(arm)
        np.testing.assert_allclose(np.dstack([rate, variance]), slow, atol=1e-13)
        np.testing.assert_allclose([events / size, rate * (1 - rate) / size], [rate, variance], atol=1e-13)
        assert np.all((size > 1 - 1e-9) & (events >= 0) & (events <= size))


def test_curves_match_the_textbook_at_every_row():
    conditions = random_conditions(2, 25)
    a, _, times = life_table(conditions)
    rows = list(zip(a.conditions.spread(np.arange(25)), times, strict=True))
    slow = [[slow_incidence(*conditions[c][0], event, t)[0] for c, t in rows] for event in range(EVENTS)]
    np.testing.assert_allclose(incidence_curves(a), slow, atol=1e-13)


def test_cuts_at_the_horizon_leave_the_plain_share():
    cut = np.array([0, 0, 3, 8, 8, 8, 8]), np.array([0, 1, 0, 0, 2, CENSORED, CENSORED])
    lost = np.array([1, 2, 3]), np.array([CENSORED, 0, 2])
    for conditions in ([(cut, cut)], [(lost, lost), (cut, cut)]):
        result = incidence(life_table(conditions)[0])
        assert result.rate[:, -1].tolist() == [3 / 7, 1 / 7]
        assert result.size[:, -1] == pytest.approx([7, 7])


def test_an_unseen_event_is_only_ruled_out_by_those_watched_to_the_end():
    run = np.array([1] * 90 + [8] * 10), np.full(100, CENSORED)
    assert incidence(life_table([(run, run)])[0]).size == pytest.approx(10)


def test_intervals_cover_under_heavy_censoring():
    rng = np.random.default_rng(3)

    def run(hazard, loss):
        clocks = np.vstack([rng.exponential([[1 / hazard], [3], [3], [1 / loss]], (4, 60)), np.ones(60)])
        return clocks.min(axis=0), np.minimum(clocks.argmin(axis=0), CENSORED)

    def truth(hazard):
        return hazard / (hazard + 2 / 3) * -np.expm1(-hazard - 2 / 3)

    a, b, _ = life_table([(run(0.3, 0.4), run(0.7, 1.2)) for _ in range(3000)])
    counts = [part[0] for arm in (a, b) for part in incidence(arm)[2:]]
    change = truth(0.7) - truth(0.3)
    for lo, hi in (miettinen_nurminen(*counts), stratified_score_interval(*counts, np.arange(3000) // 3)):
        assert np.mean((lo < change) & (change < hi)) == pytest.approx(0.95, abs=0.02)


def test_running_sums_stay_precise_after_many_segments():
    values = np.tile([1e3 / 3, 0.1, 0, 0.7], 10**5)
    before = Segments(np.full(10**5, 4)).before(values).reshape(-1, 4)
    np.testing.assert_allclose(before[-1], [0, 1e3 / 3, 1e3 / 3 + 0.1, 1e3 / 3 + 0.1], rtol=1e-15)


def test_melanoma_matches_cmprsk(shared):
    women, men = melanoma(shared, "female"), melanoma(shared, "male")
    everyone = tuple(np.concatenate(pair) for pair in zip(women, men, strict=True))
    for run, event, expected in [
        (everyone, 0, [0.12745714, 0.23013963, 0.30962017, 0.33871751]),
        (everyone, 1, [0.03426709, 0.05045644, 0.05811143, 0.10594706]),
        (women, 0, [0.08730159, 0.18077594, 0.23565169, 0.28424490]),
        (men, 0, [0.19237175, 0.31009828, 0.42453587, 0.42453587]),
    ]:
        arm, _, times = life_table([(run, everyone)])
        rows = np.searchsorted(times, [1000, 2000, 3000, 4000], side="right") - 1
        assert incidence_curves(arm)[event, rows] == pytest.approx(expected, abs=5e-9)
        assert incidence(arm).rate[event] == pytest.approx(expected[-1], abs=5e-9)
