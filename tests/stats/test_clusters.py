import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from rundelta import stats
from rundelta.stats.clusters import spread
from rundelta.stats.stratified import stratified_fisher

DESIGNS = [(5, 5), (7, 1), (3, 3)]
RATES = np.linspace(0.2, 0.9, 80)


def test_equal_runs_get_students_test_where_it_doubts_more():
    rng, after = np.random.default_rng(0), np.arange(9) >= 5
    values = rng.normal(size=(9, 40)) + after[:, None]
    values[0, :10] = np.nan
    found = spread(values, 0.5, after)
    student = scipy.stats.ttest_ind(values[after], values[~after], nan_policy="omit")
    assert_allclose(found.p(0.01), np.maximum(student.pvalue, 0.01))
    assert_allclose(found.freedom, student.df)
    assert_allclose(found.change + found.half_width(0.9), student.confidence_interval(0.9).high)
    assert_allclose(found.inflation, np.maximum(found.noise_floor**2 / 0.5, 1))
    assert_allclose(found.deviation**2, np.maximum(found.noise_floor**2 - 0.5, 0))
    widened = scipy.stats.norm.isf(0.05) * np.sqrt(found.own_variance * found.design_effect(0.9))
    assert_allclose(
        widened, np.maximum(found.half_width(0.9), scipy.stats.norm.isf(0.05) * found.own_variance**0.5)
    )


def test_clusters_on_both_sides_get_the_paired_test():
    differences = np.random.default_rng(1).normal(0.5, 1, (6, 4))
    found = spread(differences, 0.1, [True] * 6)
    assert_allclose(found.p(0), scipy.stats.ttest_1samp(differences, 0).pvalue)


def test_few_runs_are_pooled_and_their_disagreement_is_cochrans_q():
    found = spread([[0.5, 0.5, 0.5], [0.7, 0.51, np.nan], [0.2, 0.2, 0.2]], 0.001, [False, False, True])
    assert found.pooled.all()
    assert_array_equal(
        [found.p(1e-9), found.design_effect(), found.half_width()], [[1e-9] * 3, [1] * 3, [0] * 3]
    )
    assert_allclose(found.disagreement, [*scipy.stats.chi2.sf([20, 0.05], 1), 1])
    assert np.isnan([found.deviation[2], found.noise_floor[2]]).all()


def test_runs_that_all_agree_leave_the_exact_test_standing():
    found = spread([[1, 0.1, np.nan]] * 7 + [[0, 0.1, np.nan]], 0, np.arange(8) == 7)
    assert_array_equal(found.p([1e-6, 1, np.nan]), [1e-6, 1, np.nan])
    assert_array_equal([found.inflation, found.design_effect(), found.disagreement], 1)


@pytest.mark.parametrize("deviation", [0, 0.05])
def test_runs_of_unequal_sizes(deviation):
    sizes = np.array([[100], [400], [400], [1600], [200], [800], [400], [100]])
    values = np.random.default_rng(2).normal(0, np.sqrt(0.25 / sizes + deviation**2), (8, 20_000))
    found = spread(values, 0.25 / sizes, np.arange(8) >= 4, sizes)
    own = 2 * scipy.stats.norm.sf(np.abs(found.change) / np.sqrt(found.own_variance))
    assert 0.97 < found.variance.mean() / found.change.var() < 1.25
    assert np.mean(found.p(own) < 0.025) <= 0.025


def simulated(before, after, deviation, loss=0.0, experiments=600, rates=RATES):
    """The overall p, and the least of Holm's over the conditions, with 80 conditions of 5 trials a run."""
    rng, side = np.random.default_rng(3), np.arange(before + after) >= before
    luck = rng.normal(-loss * side[:, None, None], deviation, (len(side), experiments, 1))
    passed = rng.binomial(5, np.clip(rates + luck, 0, 1)).reshape(len(side), -1)
    a, b, group = passed[~side].sum(0), passed[side].sum(0), np.repeat(np.arange(experiments), 80)
    tables = a, np.full_like(a, 5 * before), b, np.full_like(a, 5 * after)
    rate = passed.mean(axis=0) / 5
    variance = rate * (1 - rate) / 5
    overall = spread(
        passed.reshape(len(side), -1, 80).mean(2) / 5, variance.reshape(-1, 80).mean(1) / 80, side
    )
    conditions = spread(passed / 5, variance, side).p(stats.fisher(*tables))
    return overall.p(stratified_fisher(*tables, group)), 80 * conditions.reshape(-1, 80).min(axis=1)


@pytest.mark.parametrize("deviation", [0, 0.02, 0.05])
@pytest.mark.parametrize("design", DESIGNS)
def test_false_alarms(design, deviation):
    overall, conditions = simulated(*design, deviation)
    assert np.mean(overall < 0.025) < 0.04
    assert np.mean(conditions < 0.025) <= 0.025


def test_one_night_against_seven_catches_a_loss_of_15_points():
    assert np.mean(simulated(7, 1, 0, loss=0.15)[0] < 0.05 / 3) > 0.9
