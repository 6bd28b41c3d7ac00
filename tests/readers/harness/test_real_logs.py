"""Logs that the harnesses wrote, against their published counts."""

import polars as pl
import pytest

from rundelta.readers.harness import read_logs
from tests.readers.harness.logs import read, tally


@pytest.mark.parametrize(
    ("pattern", "choose", "expected"),
    [
        ("inspect/before.*", {}, {"correct": 30, "incorrect": 6}),
        ("inspect/after.eval", {}, {"correct": 20, "incorrect": 11, None: 5}),
        ("inspect/two_scorers.eval", {"scorer": "includes"}, {"correct": 10, "incorrect": 2}),
        ("inspect/two_scorers.eval", {"scorer": "graded"}, {"correct": 9, "incorrect": 2, "partial": 1}),
        ("lm_eval/before/*sums_gen*", {"filter": "strict-match"}, {"correct": 25, "incorrect": 15}),
        (
            "lm_eval/after",
            {"filter": "flexible-extract", "metric": "acc_norm"},
            {"correct": 49, "incorrect": 31},
        ),
        ("promptfoo/before.json", {}, {"pass": 22, "fail": 2}),
        ("promptfoo/after.json", {}, {"pass": 15, "fail": 8, None: 1}),
        ("promptfoo/matrix.json", {"provider": "model-b", "prompt": "polite"}, {"pass": 4}),
        ("tau_bench", {}, {"pass": 84, "fail": 116}),
        ("swe_bench/baseline_100.json", {}, {"resolved": 9, "unresolved": 33, "empty_patch": 58}),
        ("swe_bench/graphrag*", {}, {"resolved": 27, "unresolved": 48, "empty_patch": 25}),
    ],
)
def test_counts(shared, pattern, choose, expected):
    assert tally(read(*(shared / "data/native").glob(pattern), **choose)) == expected


def test_both_inspect_formats_agree(shared):
    archive, plain = (
        read(shared / f"data/native/inspect/after.{suffix}").frame.drop("source_file")
        for suffix in ("eval", "json")
    )
    assert archive.sort("sample", "epoch").equals(plain.sort("sample", "epoch"))
    hard = archive.filter(op="mul", digits=3)["outcome"].to_list()
    assert (hard.count("correct"), hard.count("incorrect"), hard.count(None)) == (1, 6, 2)


def test_terminal_bench_agrees_with_the_leaderboards_table(shared):
    logs = read_logs([shared / "data/native/terminal_bench"], {})
    assert len(logs) == 2
    for log in logs:
        table = pl.read_csv(shared / f"data/terminal_bench/{log.name}.csv").filter(replicate=0)
        ours = log.frame.select("task", pl.coalesce("outcome", "error"))
        assert sorted(ours.rows()) == sorted(table.select("task", "outcome").rows())
