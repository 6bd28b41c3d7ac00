import json
from collections import Counter
from fractions import Fraction
from math import comb

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from rundelta import stats
from rundelta.stats.hypergeometric import TABULATED, log_mass
from tests.stats import slow_kernels as slow


def exact_fisher(tables):
    return [float(slow.fisher(*table)) for table in tables]


def test_small_tables_get_the_float_nearest_their_exact_p():
    tables = [(a, n, b, m) for n in range(17) for m in range(17) for a in range(n + 1) for b in range(m + 1)]
    assert_array_equal(stats.fisher(*np.transpose(tables)), exact_fisher(tables))
    assert stats.fisher(1, 1, 0, [19, 499]).tolist() == [0.05, 0.002]


def test_fisher_over_whole_margins_of_unequal_arms():
    rng, tables = np.random.default_rng(0), []
    for n, m in np.exp(rng.uniform(0, 7, (200, 2))).astype(int).tolist():
        events = int(rng.integers(n + m + 1))
        tables += [(a, n, events - a, m) for a in slow.fisher_margin(n, m, events)]
    assert_allclose(stats.fisher(*np.transpose(tables)), exact_fisher(tables), rtol=1e-12, atol=1e-320)


@pytest.mark.parametrize(
    "margins", [(5000, 5000, 700), (4851, 4870, 1203), (400, 9000, 150), (16_000, 16_767, 90)]
)
def test_a_large_p_keeps_its_digits_though_it_is_a_difference(margins):
    n, m, events = margins
    exact = {a: float(p) for a, p in slow.fisher_margin(*margins).items() if p > 1e-4}
    a = np.array(list(exact))
    assert_allclose(stats.fisher(a, n, events - a, m), list(exact.values()), rtol=1e-13)


def test_a_table_has_its_chance_on_both_sides_of_the_tabulated_sizes():
    rng = np.random.default_rng(2)
    for size, error in (30, 2e-15), (3000, 2e-15), (TABULATED - 1, 2e-15), (TABULATED, 1e-13), (10**6, 1e-12):
        cells = rng.multinomial(size, [0.03, 0.63, 0.07, 0.27], 20)
        exact = [
            slow.mp.log(
                slow.mp.binomial(a + b, a) * slow.mp.binomial(c + d, c) / slow.mp.binomial(size, a + c)
            )
            for a, d, b, c in cells.tolist()
        ]
        assert_allclose(log_mass(cells.T.astype(float)), np.array(exact, float), rtol=0, atol=error)


def test_small_draws_from_large_arms_get_the_float_nearest_their_exact_p():
    tables = [(a, n, b, m) for n, m in [(3, 999), (2, 49_999)] for a in range(n + 1) for b in (0, 1, 7, 49)]
    assert_array_equal(stats.fisher(*np.transpose(tables)), exact_fisher(tables))


def test_fisher_finds_ties_that_no_symmetry_explains():
    tables = []
    for n, m, events in np.ndindex(30, 70, 50):
        if n < m and 2 * events < n + m:
            ways = [comb(n, a) * comb(m, events - a) for a in range(min(n, events) + 1)]
            tied = [a for a, own in enumerate(ways) if ways.count(own) > 1 and own < max(ways)]
            tables += [(a, n, events - a, m) for a in tied]
    assert len(tables) > 20
    assert_allclose(stats.fisher(*np.transpose(tables)), exact_fisher(tables), rtol=1e-13)


@pytest.mark.parametrize(
    "table",
    [
        (5_000_000, 10**7, 5_002_000, 10**7 + 1),
        (4_999_001, 10**7 + 1, 5_001_000, 10**7 - 1),  # its mirror image is within 1e-10 of a tie
        (5_001_001, 10**7 + 1, 4_999_000, 10**7 - 1),
        (3, 10**7, 30, 9 * 10**6),
        (10**6, 10**7, 2, 100),
        (1, 1, 5, 10**7),
        (300, 10**9, 400, 10**9 - 7),
    ],
)
def test_fisher_with_huge_arms(table):
    assert stats.fisher(*table) == pytest.approx(
        float(slow.fisher_by_window(*table, 11_000)), rel=1e-11, abs=0
    )


def test_tiny_p_keeps_its_digits_until_it_underflows():
    assert_allclose(stats.fisher(0, 480, 500, 500), 1 / comb(980, 480), rtol=1e-12)
    assert_allclose(stats.mcnemar(3, 900), float(slow.mcnemar(3, 900)), rtol=1e-12)
    assert stats.fisher(0, 10**7, 10**6, 10**7 + 1) == stats.mcnemar(0, 10**7) == 0


@pytest.mark.parametrize("size", [30, 400])
def test_fisher_is_the_same_for_mirror_images(size):
    rng = np.random.default_rng(1)
    n, m = rng.integers(size, size + 30, (2, 5000))
    a, b = rng.integers(n + 1), rng.integers(m + 1)
    assert_array_equal(stats.fisher(a, n, b, m), stats.fisher(b, m, a, n))
    assert_array_equal(stats.fisher(a, n, b, m), stats.fisher(n - a, n, m - b, m))


def test_fisher_on_the_tea_tasting():
    assert stats.fisher(3, 4, 1, 4) == 34 / 70


def test_mcnemar_against_exact_sums():
    n10, n01 = np.mgrid[:70, :70]
    exact = np.array([[float(slow.mcnemar(i, j)) for j in range(70)] for i in range(70)])
    assert_allclose(stats.mcnemar(n10, n01), exact, rtol=1e-13)
    assert_array_equal(stats.mcnemar(n10, n01)[:22, :22], exact[:22, :22])


def test_mcnemar_with_millions_of_pairs():
    expected = scipy.stats.binomtest(5_000_000, 10_010_000).pvalue
    assert_allclose(stats.mcnemar(5_000_000, 5_010_000), expected, rtol=1e-9)


def test_mcnemar_is_continuous_between_whole_counts():
    assert_allclose(
        stats.mcnemar(2.5, 11.25), float(2 * slow.mp.betainc(11.25, 3.5, 0, 0.5, True)), rtol=1e-13
    )
    assert_allclose(stats.mcnemar(2 + 1e-9, 11), stats.mcnemar(2, 11), rtol=1e-8)
    assert_array_equal(stats.mcnemar([0, 0.2, 3.3], [0.5, 0.2, 4.1]), 1)


def test_p_min_is_the_least_p_of_any_table():
    for n, m in np.ndindex(9, 9):
        assert stats.fisher_p_min(n, m) == min(
            exact_fisher((a, n, b, m) for a, b in np.ndindex(n + 1, m + 1))
        )
    assert_array_equal(stats.mcnemar_p_min([0, 1, 2, 6, 100, 5000]), [1, 1, 0.5, 1 / 32, 2.0**-99, 0])


def test_passes_against_exact_fractions():
    rows = [(c, n, k) for n in (1, 4, 10, 200) for c in range(n + 1) for k in {0, 1, 2, n // 2, n} if k <= n]
    any_pass = [float(1 - Fraction(comb(n - c, k), comb(n, k))) for c, n, k in rows]
    all_pass = [comb(c, k) / comb(n, k) for c, n, k in rows]
    assert_allclose(stats.pass_at_k(*np.transpose(rows)), any_pass, rtol=1e-12)
    assert_allclose(stats.pass_all_k(*np.transpose(rows)), all_pass, rtol=1e-12)
    assert np.isnan([stats.pass_at_k(2, 3, 4), stats.pass_all_k(3, 3, 4), stats.pass_at_k(0, 0, 1)]).all()


def test_passes_are_unbiased():
    passed, chances = np.arange(13), slow.chances(12, 0.3)
    assert_allclose(chances @ stats.pass_at_k(passed, 12, 5), 1 - 0.7**5)
    assert_allclose(chances @ stats.pass_all_k(passed, 12, 5), 0.3**5)


def test_pass_all_k_gives_the_row_that_tau_bench_published(shared):
    (log,) = (shared / "data/native/tau_bench").glob("*.json")
    passed = Counter()
    for trial in json.loads(log.read_text()):
        passed[trial["task_id"]] += trial["reward"] == 1
    row = stats.pass_all_k(list(passed.values()), 4, [[1], [2], [3], [4]]).mean(axis=1)
    assert row.round(3).tolist() == [0.420, 0.273, 0.220, 0.200]
