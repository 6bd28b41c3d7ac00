"""Small seeded versions of benchmarks/bench_measures.py."""

import pytest

from benchmarks.bench_measures import Case, alarms, coverage, limits


def shares(row):
    return [float(cell.removesuffix("%")) / 100 for cell in row[-2:] if cell]


def test_unequal_arms_raise_few_false_alarms_where_welchs_test_raises_many():
    ours, welch = shares(alarms(Case("lognormal", "mean", 30, 100, 10), trials=40))
    assert ours <= 0.1 and welch >= 0.4


@pytest.mark.parametrize(
    "case", [("mean", 1, 10, 10), ("mean", 20, 1, 1), ("mean", 1, 20), ("p50", 1, 30, 30), ("p50", 1, 60)]
)
def test_intervals_cover(case):
    assert min(shares(coverage(Case("lognormal", *case), trials=600))) >= 0.93


@pytest.mark.parametrize("case", [("mean", 200, 10, 10), ("mean", 200, 20), ("p50", 200, 50, 50)])
def test_limits_have_their_power(case):
    assert min(shares(limits(Case("lognormal", *case)))) >= 0.8 - 2 * (0.8 * 0.2 / 200) ** 0.5
