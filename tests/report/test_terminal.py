import polars as pl
import pytest
from rich.cells import cell_len

import rundelta as rd
from rundelta.api.result import content_of
from rundelta.report.terminal import columns_that_fit, labelled
from rundelta.report.text import report
from tests.report.results import from_counts, plain_store

LONG = "a task with a name that is much longer than its column"


@pytest.mark.parametrize("width", [64, 80, 120])
def test_a_report_fits_the_screen_and_keeps_its_labels_whole(tmp_path, width):
    grid = from_counts({"distractor_kind": ["semantic", "対照"], "distractors": [8, 14]}, {0: 0.9, 3: 0.01})
    cases = [
        (grid, ["distractor_kind · distractors", "semantic · 8", "対照 · 14"]),
        (from_counts({"task": [LONG, "short"]}, {0: 0.9}), [LONG[:25]]),
        (plain_store(tmp_path).compare(), ["10 · task-3", "slow"]),
    ]
    for result, labels in cases:
        answer, table, rest = report(content_of(result), width).plain.split("\n\n")
        assert max(map(len, f"{answer}\n{rest}".splitlines())) <= width
        assert max(map(cell_len, table.splitlines())) <= width
        assert all(label in table for label in labels)


def test_a_pipe_gets_every_column_on_one_line():
    result = from_counts({"task": [LONG * 5, "short"]}, {0: 0.9})
    row = next(
        line
        for line in report(content_of(result)).plain.splitlines()
        if line.startswith(f"  task {LONG * 5}")
    )
    assert row.split()[-8:-5] == ["20.0%", "90.0%", "+70.0"] and row.endswith("worse")


def test_a_change_is_written_as_finely_as_its_interval():
    counts = {"event": ["crash"], "n_a": 10**7, "events_a": 10**6, "n_b": 10**7, "events_b": 1_264_000}
    assert "+2.64  +2.61 to +2.67" in repr(rd.compare_counts(pl.DataFrame(counts), failures="crash"))


def test_a_label_that_repeats_is_written_once():
    lines = labelled([("read", "a"), ("read", "b"), ("compared", "c")])
    assert [line.plain.split() for line in lines] == [["read", "a"], ["b"], ["compared", "c"]]


def test_columns_past_the_edge_are_left_out_unless_only_the_last_runs_over():
    frame = pl.DataFrame({name: ["x" * 10] for name in "abcde"})
    assert [columns_that_fit(frame, width) for width in (5, 22, 45, 46, 58)] == [1, 2, 3, 5, 5]
