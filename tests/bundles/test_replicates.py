import numpy as np
import pytest
import trade_study

from rundelta import bundles
from tests.bundles.tables import OBSERVABLES, exactly, refused, table

PAIR = [{"design_point": 0, "rep": 0}, {"design_point": 0, "rep": 1}]


def trials(metadata=PAIR, **changes):
    return table(**{"scores": np.array([[1, 0.5], [0, 1.5]]), "metadata": metadata} | changes)


def random_fields(seed, dtype):
    rng = np.random.default_rng(seed)
    points = rng.integers(12, size=60).tolist()
    scores = np.column_stack([rng.random(60) < rng.random(), rng.random(60) * 100]).astype(dtype)
    metadata = [{"design_point": point, "rep": row} for row, point in enumerate(points)]
    return [{"row": row} for row in range(60)], scores, ["hit", "x"], rng.random((60, 1)), ["cost"], metadata


@pytest.mark.parametrize("dtype", ["f8", ">f8", "f4", "i4", "u1"])
def test_summaries_equal_trade_studys(dtype):
    for seed in range(5):
        ours, theirs = (
            package.ResultsTable(*random_fields(seed, dtype)).aggregate_replicates()
            for package in (bundles, trade_study)
        )
        assert exactly(ours) == exactly(theirs)


@pytest.mark.parametrize("method", ["wilson", "clopper-pearson"])
def test_intervals_equal_trade_studys(method):
    options = {"proportion_observables": ["hit"], "confidence": 0.9, "proportion_method": method}
    for seed in range(3):
        ours, theirs = (
            package.ResultsTable(*random_fields(seed, "f8")).aggregate_replicates(**options).metadata
            for package in (bundles, trade_study)
        )
        for mine, other in zip(ours, theirs, strict=True):
            assert mine["proportion_intervals"]["hit"] == pytest.approx(other["proportion_intervals"]["hit"])


def test_a_summary_has_known_values_and_can_be_saved(tmp_path):
    summary = trials().aggregate_replicates(proportion_observables=["error"])
    bundles.save_result_bundle(summary, tmp_path / "b", observables=OBSERVABLES)
    [row] = bundles.load_results(tmp_path / "b").metadata
    interval = row["proportion_intervals"]["error"]
    assert (interval["low"], interval["high"]) == pytest.approx((0.0945312057, 0.9054687943))
    assert (row["n_reps"], row["score_std"]) == (2, {"error": 0.5, "coverage": 0.5})
    assert summary.scores.tolist() == [[0.5, 1.0]]


def test_a_non_finite_score_spreads_quietly_and_blocks_saving(tmp_path):
    summary = trials(scores=np.array([[1, np.inf], [0, 1]])).aggregate_replicates()
    with refused("score_std.*is nan"):
        bundles.save_result_bundle(summary, tmp_path / "b", observables=OBSERVABLES)


def test_no_metadata_gives_an_empty_table():
    summary = trials([]).aggregate_replicates()
    assert (summary.configs, summary.scores.shape) == ([], (0,))


def test_rows_need_design_points_that_sort():
    with refused(r"^metadata\[1\] has no 'design_point'", KeyError):
        trials([PAIR[0], {}]).aggregate_replicates()
    with refused("put in order"):
        trials([PAIR[0], {"design_point": "a"}]).aggregate_replicates()


@pytest.mark.parametrize(
    ("metadata", "options", "message"),
    [
        (PAIR, {"proportion_observables": []}, "one or more"),
        (PAIR, {"proportion_observables": ["error", "error"]}, "repeats"),
        (PAIR, {"proportion_observables": ["nope"]}, "no observable"),
        (PAIR, {"proportion_observables": ["coverage"]}, "other than 0 and 1"),
        (PAIR, {"confidence": 1}, "between 0 and 1"),
        (PAIR, {"proportion_method": "wald"}, "clopper-pearson"),
        ([], {}, "every row"),
        ([PAIR[0], PAIR[0]], {}, "repeats a 'rep'"),
        *[
            ([PAIR[0], {"design_point": 0, "rep": rep}], {}, "integer from 0")
            for rep in (None, True, -1, 1.0)
        ],
    ],
)
def test_bad_proportions_are_refused(metadata, options, message):
    with refused(message):
        trials(metadata).aggregate_replicates(**{"proportion_observables": ["error"]} | options)
