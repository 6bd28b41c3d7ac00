import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

from rundelta.base.errors import InputError
from rundelta.stats import looks
from rundelta.stats.looks import Budgeted, Early, OpenEnded
from tests.stats.slow_kernels import mp

RULES = [
    lambda t: Budgeted(t, 20),
    Budgeted,
    OpenEnded,
    lambda t: Early(Budgeted(t), 0.05),
    lambda t: Early(OpenEnded(t), 0.1),
]


def scores(t, drift=0.0, paths=10_000):
    """The normal scores of many runs, a column for each look."""
    steps = np.random.default_rng(0).normal(size=(paths, len(t))) * np.sqrt(np.diff(t, prepend=0))
    return (steps.cumsum(axis=1) + drift * t) / np.sqrt(t)


@pytest.mark.parametrize("p", [0.01, 1e-5, 1e-40, 1e-300])
@pytest.mark.parametrize("t", [0.05, 0.5, 1])
def test_the_budgeted_p_is_the_integral_of_the_first_passage_density(p, t):
    z = mp.findroot(lambda z: mp.log(2 * mp.ncdf(-z) / p), mp.sqrt(-2 * mp.log(p)))
    a = z * mp.sqrt(t) / (1 + 2 * t)
    density = mp.quad(
        lambda s: a / s**1.5 * mp.npdf(a * (1 + 2 * s) / mp.sqrt(s)) * mp.exp(4 * a * a), mp.linspace(0, 1, 9)
    )
    assert_allclose(Budgeted(t).p(p), min(float(2 * density * mp.exp(-4 * a * a)), 1), rtol=1e-8)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("level", [0.8, 0.95, 1 - 1e-7])
def test_an_interval_reaches_zero_just_when_p_reaches_its_level(rule, level):
    look = rule(np.array([0.3, 0.6, 1]))
    assert_allclose(look.p(2 * ndtr(-look.z(level))), 1 - level, rtol=1e-7)
    assert_allclose(look.p(1 - look.level(level)), 1 - level, rtol=1e-3)


@pytest.mark.parametrize("rule", RULES)
def test_edges(rule):
    p = np.append(0, np.logspace(-300, 0, 61))
    valid = rule(np.array([[1e-6], [0.1], [0.5], [1]])).p(p)
    assert ((p <= valid) & (valid <= 1)).all()
    assert (np.diff(valid) >= 0).all()
    assert_array_equal(rule(0).p([0, 0.5, np.nan]), [1, 1, np.nan])
    assert rule(0).z(0.95) == np.inf
    assert 0.999999 < rule(0).level(0.95) < 1


def test_a_run_past_its_budget_is_refused():
    with pytest.raises(InputError, match="share must be from 0 to 1"):
        Budgeted(1.2).p(0.01)


def test_false_alarms_over_many_looks():
    t = np.arange(1, 201) / 200
    z = np.abs(scores(t))
    assert 0.035 < (z > Budgeted(t).z(0.95)).any(axis=1).mean() <= 0.05
    assert 0.005 < (z > Early(Budgeted(t), 0.05).z(0.95)).any(axis=1).mean() <= 0.01
    t = np.geomspace(0.01, 1e4, 200)
    assert 0.025 < (np.abs(scores(t)) > OpenEnded(t).z(0.95)).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("rounds", [1, 2, 3, 5, 10, 26])
@pytest.mark.parametrize("alpha", [0.2, 0.05, 0.01])
def test_looks_at_the_ends_of_rounds_spend_at_most_the_level(rounds, alpha):
    t, grid = np.arange(1, rounds + 1) / rounds, np.linspace(-1, 1, 301)
    at, mass = np.zeros(1), np.ones(1)
    for boundary in Budgeted(t, rounds).z(1 - alpha) * np.sqrt(t):
        mass = mass @ np.diff(ndtr((boundary * grid - at[:, None]) * np.sqrt(rounds)))
        at = boundary * (grid[1:] + grid[:-1]) / 2
    assert (0.75 if rounds >= 10 else 0) * alpha < 1 - mass.sum() <= alpha


@pytest.mark.parametrize("drift", [2, 4, 8])
def test_plans_against_simulated_runs(drift):
    t = np.arange(1, 26) / 25
    counted = np.logical_or.accumulate(scores(t, drift) > Budgeted(t, 25).z(0.95), axis=1)
    assert looks.budget_power(drift) == pytest.approx(counted[:, -1].mean(), abs=0.02)
    assert looks.budget_used(-drift) == pytest.approx(1 - counted[:, :-1].sum(axis=1).mean() / 25, abs=0.025)


def test_savings_over_the_fixed_design():
    inflation = looks.budget_inflation(0.05, 0.95)
    margin = (1.959964 + 1.644854) * np.sqrt(inflation)
    assert looks.budget_power([0, margin]) == pytest.approx([0.025, 0.95])
    assert 1 / (inflation * looks.budget_used(margin)) > 1.85
    assert 1 / (inflation * looks.budget_used(2 * margin, 0.05 / 3)) > 4


def test_information_against_a_stored_baseline():
    assert_allclose(looks.information_share(100, [0, 25, 100], 100, 100), [0, 0.4, 1])
    assert looks.information_share(30, 60, 100, 200) == pytest.approx(0.3)
