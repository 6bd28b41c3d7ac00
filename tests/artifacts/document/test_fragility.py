import json
from functools import cache
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, fisher_exact

import rundelta as rd
from rundelta.api.result import content_of
from tests.artifacts.document.runs import compare, fell, from_counts, quickstart, random_runs, run

METHODS = ["fisher_bh", "mcnemar_bh", "logrank_bh"]


def flipped(sides, result):
    """The runs with the flips applied, each checked to be one that is allowed."""
    tasks = dict(result.cells.select("config_hash", "task").rows())
    events, runs = [event.name for event in content_of(result).events], dict(zip("ab", sides, strict=True))
    flips = result.fragility.flips
    assert flips.select("config_hash", "run", "replicate_index").is_unique().all()
    for config_hash, event, side, key, to in flips.rows():
        chosen = (pl.col("task") == tasks[config_hash]) & (pl.col("key") == key)
        was = runs[side].filter(chosen)["outcome"].item()
        if to == "event":
            assert was not in (*events, None)
        else:
            assert (was or "errored") == event
        becomes = "ok" if to == "not event" else None if event == "errored" else event
        outcome = pl.when(chosen).then(pl.lit(becomes)).otherwise("outcome")
        runs[side] = runs[side].with_columns(outcome=outcome)
    return runs.values()


def check_flips(sides, **options):
    result = compare(*sides, **options)
    assert result.fragility.count == result.fragility.flips.height > 0
    assert compare(*flipped(sides, result), **options).comparison_verdict != result.comparison_verdict
    return result


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(8))
def test_the_flips_change_the_word(method, seed):
    sides = random_runs(seed, size=40, shift=seed % 4 / 3)
    kinds = {"failures": ["fell", "hit"]} if seed % 3 else {"events": ["fell", "hit"]}
    check_flips(sides, method=method, horizon=5 if seed % 2 else None, **kinds)


@pytest.mark.parametrize("method", METHODS[:2])
def test_errors_that_count_as_failures_can_be_flipped(method):
    sides = run({"a": fell(10, 30)}), run({"a": fell(10, 20) + [None] * 10})
    result = check_flips(sides, method=method, failures="fell", errors="fail")
    assert set(result.fragility.flips["event"]) == {"errored"}


def test_censored_episodes_stay_as_they_are():
    sides = random_runs(3, size=40)
    result = compare(*sides, failures="fell", censored="done")
    before, after = flipped(sides, result)
    assert [(side["outcome"] == "done").sum() for side in (before, after)] == [
        (side["outcome"] == "done").sum() for side in sides
    ]
    assert (
        compare(before, after, failures="fell", censored="done").comparison_verdict
        != result.comparison_verdict
    )


def test_the_published_quickstart():
    result = quickstart()
    assert (result.comparison_verdict, result.fragility.count, result.fragility.exact) == ("mixed", 10, False)
    assert result.fragility.flips["replicate_index"].null_count() == 10


def test_the_fragility_index_of_one_trial():
    # Walsh et al. (2014) move one arm until p reaches 0.05; here either arm may move.
    result = from_counts([("a", 1, 9)])
    assert fisher_exact([[1, 99], [9, 91]]).pvalue < 0.05 < fisher_exact([[2, 98], [9, 91]]).pvalue
    assert (result.fragility.count, result.fragility.exact) == (1, True)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize(
    ("threshold", "word"), [(0.36, "too small to tell"), (0.375, "no significant change")]
)
def test_a_baseline_that_crosses_the_threshold(method, threshold, word):
    side = run({"a": fell(6 if word.startswith("too") else 5, 30)})
    result = check_flips((side, side), method=method, failures="fell", threshold=threshold)
    assert result.comparison_verdict == word
    baselines, start = np.arange(12), int(result.cells["events_a"][0])
    rise, _ = (
        rd.stats.fisher_mde(baselines, 30, 30)
        if method == "fisher_bh"
        else rd.stats.mcnemar_mde(baselines, 30)
    )
    crossed = (rise <= threshold) != (rise[start] <= threshold)
    assert (result.fragility.count, result.fragility.exact) == (
        np.abs(baselines - start)[crossed].min(),
        True,
    )


@pytest.mark.parametrize(
    ("fall", "rise", "word", "then"), [(158, 142, "lower", "mixed"), (161, 154, "mixed", "lower")]
)
def test_moving_another_cell_moves_the_level(fall, rise, word, then):
    # The fall is near Holm's second level, and the rise counts only behind it. Moving the rise costs far more.
    def result(fall):
        rows = [("sure", 9000, 1000), ("fall", 5000, 5000 - fall), ("rise", 5000, 5000 + rise)]
        return from_counts([(*row, 10_000) for row in rows])

    found = result(fall)
    assert (found.comparison_verdict, found.fragility.count, found.fragility.exact) == (word, 2, True)
    assert set(found.fragility.flips["config_hash"]) == set(found.cells.filter(task="fall")["config_hash"])
    assert result(fall + (2 if word == "lower" else -2)).comparison_verdict == then


def test_no_flips_can_change_a_design_that_flags_nothing():
    result = from_counts([("a", 1, 1, 2)])
    assert (result.fragility.count, result.fragility.exact) == (None, False)
    document = json.loads(result.to_json())
    assert document["fragility_flips"] == []
    assert "400 flips" in document["fragility_note"]


@cache
def slow_p(paired, before, after, n):
    if paired:
        return binomtest(before, before + after).pvalue if before + after else 1.0
    return fisher_exact([[before, n - before], [after, n - after]]).pvalue


def slow_directions(paired, points, n, q):
    found, tests = set(), sorted((slow_p(paired, *point, n), point[1] > point[0]) for point in points)
    for rank, (p, rose) in enumerate(tests):
        if p * (len(tests) - rank) >= q:
            break
        found.add(rose)
    return found


def slow_fragility(paired, points, n, q, most):
    """Breadth first, over every count that single flips lead to."""
    word, seen, edge = slow_directions(paired, points, n, q), {points}, {points}
    for flips in range(1, most + 1):
        steps = product(edge, range(len(points)), [(1, 0), (-1, 0), (0, 1), (0, -1)])
        edge = {(*at[:i], (at[i][0] + a, at[i][1] + b), *at[i + 1 :]) for at, i, (a, b) in steps} - seen
        edge = {
            at for at in edge if all(min(point) >= 0 and (sum if paired else max)(point) <= n for point in at)
        }
        if any(slow_directions(paired, at, n, q) != word for at in edge):
            return flips
        seen |= edge
    return None


@pytest.mark.parametrize("paired", [False, True])
def test_exact_means_that_no_fewer_flips_would_do(paired):
    rng, n, exact = np.random.default_rng(1), 14, 0
    for _ in range(60):
        counts = rng.multinomial(n, rng.dirichlet([0.5] * 3, rng.integers(1, 4)))[:, :2]
        counts = counts if paired else rng.integers(0, n + 1, counts.shape)
        table = pl.DataFrame(counts, ["events_a", "events_b"], orient="row").with_row_index("task")
        table = table.with_columns(event=pl.lit("fell"), n_a=n, n_b=n)
        table = table.with_columns(pairs=n, n10="events_a", n01="events_b") if paired else table
        found = rd.compare_counts(table, q=0.1).fragility
        least = slow_fragility(paired, tuple(map(tuple, counts.tolist())), n, 0.1, found.count)
        assert least is not None
        assert least == found.count or not found.exact
        assert least >= found.count - 1  # no guarantee, but a search that got worse would show
        exact += found.exact
    assert exact > 45
