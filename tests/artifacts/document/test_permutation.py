from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, chisquare, hypergeom, multivariate_hypergeom, norm

from rundelta.stats import permutation
from rundelta.stats.permutation.labels import ArmLabels
from rundelta.stats.permutation.limits import group_mde
from rundelta.stats.permutation.pairs import Kinds, PairSwaps

DRAWS = 200_000


def drawn(null, size):
    return null.draw(np.arange(size), DRAWS, np.random.Generator(np.random.SFC64(0))).astype(np.int64)


def assert_follows(draws, law):
    """Chi-square, with the rare values pooled. `draws` has a row per event."""
    values, counts = np.unique(draws, axis=1, return_counts=True)
    seen = dict(zip(map(tuple, values.T.tolist()), counts, strict=True))
    assert all(law.get(value, 0) > 0 for value in seen)
    common = [value for value, chance in law.items() if chance * DRAWS > 10]
    observed, expected = [seen.get(value, 0) for value in common], [law[value] * DRAWS for value in common]
    assert (
        chisquare([*observed, DRAWS - sum(observed) + 10], [*expected, DRAWS - sum(expected) + 10]).pvalue
        > 1e-3
    )


def test_pair_swaps_have_the_joint_law():
    kinds = Kinds(
        *np.array([(0, 0, 1, 3), (0, 0, 2, 2), (1, 0, 1, 60), (1, 0, 2, 9), (1, 1, 2, 4), (2, 0, 1, 64)]).T
    )
    draws = drawn(PairSwaps(kinds, np.zeros((2, 3), int), np.array([9, 99, 64])), 3)
    for condition, sizes in enumerate([(3, 2, 0), (60, 9, 4), (64, 0, 0)]):
        law, chances = Counter(), [binom.pmf(range(size + 1), size, 0.5) for size in sizes]
        for heads in product(*(range(size + 1) for size in sizes)):
            traded, first, second = (2 * count - size for count, size in zip(heads, sizes, strict=True))
            law[traded + first, second - traded] += np.prod(
                [row[k] for row, k in zip(chances, heads, strict=True)]
            )
        assert_follows(draws[:, condition], law)


@pytest.mark.parametrize("pairs", [127, 128, 1000, 50_000])
def test_many_pairs_have_the_covariance(pairs):
    kinds = Kinds(*np.array([(0, 0, 1, pairs - 20), (0, 0, 2, 20), (1, 1, 2, 1)]).T)
    draws = drawn(PairSwaps(kinds, np.zeros((2, 2), int), np.array([pairs, 5])), 2)[:, 0]
    assert np.cov(draws) == pytest.approx(np.array([[pairs, 20 - pairs], [20 - pairs, pairs - 20]]), rel=0.02)


def test_arm_labels_have_the_joint_law():
    pooled, n_a, n_b = (
        np.array([[3, 40, 0, 5], [4, 25, 7, 4]]),
        np.array([5, 70, 1, 2]),
        np.array([6, 45, 20, 7]),
    )
    draws = drawn(ArmLabels(pooled, n_a, 0 * pooled, n_b), 4)
    for condition, (first, second) in enumerate(pooled.T):
        n, places = n_a[condition] + n_b[condition], n_b[condition]
        dealt = np.array([(x, y, places - x - y) for x in range(first + 1) for y in range(second + 1)])
        dealt = dealt[(dealt[:, 2] >= 0) & (dealt[:, 2] <= n - first - second)]
        chances = multivariate_hypergeom.pmf(dealt, [first, second, n - first - second], places)
        changes = dealt[:, :2] * n - np.array([first, second]) * places
        assert_follows(draws[:, condition], dict(zip(map(tuple, changes.tolist()), chances, strict=True)))


@pytest.mark.parametrize("n", [130, 1000, 5000])
def test_large_arms_have_the_law(n):
    sizes, marked = np.array([n]), n // 2 + 7
    draws = drawn(ArmLabels(np.array([[marked]]), sizes, np.array([[0]]), sizes), 1)[:, 0]
    chances = hypergeom.pmf(range(marked + 1), 2 * n, marked, n)
    assert_follows(draws, {(x * 2 * n - marked * n,): chance for x, chance in enumerate(chances)})


class Listed:
    """A null whose draws are given."""

    joint = True

    def __init__(self, rows, scale):
        self.rows, self.scale, self.observed, self.moves = rows, scale, rows[..., 0], scale > 0

    def draw(self, conditions, draws, rng):
        return self.rows[:, conditions, 1:]


def slow_test(rows, scale):
    """The definition, in exact fractions."""
    delta = rows.astype(object) * np.array([[Fraction(1, int(n))] for n in scale])
    statistics = np.concatenate([abs(delta.sum(axis=1)), (delta**2).sum(axis=1)])
    ranks = (statistics[:, None, :] >= statistics[:, :, None]).sum(axis=2)
    least = ranks.min(axis=0)
    return [*ranks[:, 0] / len(least), (least <= least[0]).mean()]


@pytest.mark.parametrize("seed", range(6))
def test_ranks_keep_every_true_tie(seed):
    rng = np.random.default_rng(seed)
    rows, scale, group = rng.integers(-2, 3, (2, 9, 61)), rng.choice([10, 30, 70], 9), np.arange(9) % 3
    whole, each = permutation.permutation_test(Listed(rows, scale), group, 60, 0)
    assert np.hstack(whole).tolist() == slow_test(rows, scale)
    for number in range(3):
        mine = np.hstack([column[number] for column in each]).tolist()
        assert mine == slow_test(rows[:, group == number], scale[group == number])


def test_threads_have_no_effect(monkeypatch):
    rng, n = np.random.default_rng(0), np.full(300, 20)
    null, found = ArmLabels(rng.integers(0, 8, (2, 300)), n, rng.integers(0, 8, (2, 300)), n), []
    for threads, seed in (1, 0), (7, 0), (1, 1):
        monkeypatch.setattr(permutation.os, "cpu_count", lambda threads=threads: threads)
        whole, each = permutation.permutation_test(null, np.arange(300) % 4, 4000, seed)
        found.append([float(whole.p), *each.p])
    assert found[0] == found[1] != found[2]


def test_false_alarms_stay_at_the_level():
    rng, n = np.random.default_rng(0), np.full(2000, 15)
    before, after = rng.multinomial(15, [0.3, 0.2, 0.5], (2, 2000)).transpose(0, 2, 1)[:, :2]
    _, each = permutation.permutation_test(ArmLabels(before, n, after, n), np.arange(2000) // 2, 399, 0)
    assert 0.02 < (each.p < 0.05).mean() < 0.065


def slow_mde(events, n_a, n_b, inside, groups, size):
    rate = events / n_a
    elsewhere = (rate * (1 - rate) * (1 / n_a + 1 / n_b))[~inside].sum()
    rate, n_a, n_b = rate[inside], n_a[inside], n_b[inside]
    t = np.arange(1, int((1 - rate.min()) * 1e4 + 1e-9) + 1)[:, None] / 1e4
    rise = np.minimum(t, 1 - rate)
    mean = rise.sum(axis=1)
    variance = (rate * (1 - rate) / n_a + (rate + rise) * np.abs(1 - rate - rise) / n_b).sum(axis=1) + 1e-300
    power = norm.cdf(mean / variance**0.5 - norm.isf(0.05 / 2 / groups))
    power *= norm.cdf(mean / (variance + elsewhere) ** 0.5 - norm.isf(0.05 / 4 / size))
    stays = np.logical_and.accumulate(power[::-1] >= 0.8)[::-1]
    return t[stays.argmax(), 0] if stays.any() else 1.0


@pytest.mark.parametrize("seed", range(10))
def test_group_limits_match_the_whole_grid_of_rises(seed):
    rng = np.random.default_rng(seed)
    n_a, n_b = rng.choice([1, 3, 40, 400, 5000] if seed % 2 else [60, 400], (2, 12))
    events, group = rng.binomial(n_a, rng.choice([0, 0.1, 0.5, 0.9, 0.97, 1], (2, 12))), np.arange(12) % 3
    slow = [max(slow_mde(row, n_a, n_b, group == g, 3, 2) for row in events) for g in range(3)]
    assert group_mde(events, n_a, n_b, group, 0.05, 0.8).tolist() == slow


def test_a_limit_lies_past_a_dip_in_power():
    # Precise conditions fill up early; then one tiny arm adds more noise than signal.
    events, n_a, n_b = np.array([[9500] * 10 + [0]]), np.full(11, 10_000), np.array([10_000] * 10 + [2])
    (limit,) = group_mde(events, n_a, n_b, np.zeros(11, int), 0.05, 0.8)
    assert limit == slow_mde(events[0], n_a, n_b, np.ones(11, bool), 1, 1) > 0.3
