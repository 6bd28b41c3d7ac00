import json
import subprocess
import sys

import pytest

from tests.artifacts.document.runs import fell, run

COLUMNS = ("before.csv", "after.csv", "--axis", "task", "--failure", "fell")


@pytest.fixture
def diff(cli, tmp_path):
    run({"\x1b[31m": fell(10, 300), "b": fell(20, 300)}).write_csv(tmp_path / "before.csv")
    run({"\x1b[31m": fell(90, 300), "b": [*fell(20, 280), *[None] * 20]}).write_csv(tmp_path / "after.csv")
    return lambda *options, code=0: cli("diff", *COLUMNS, *options, code=code).output


def test_full_adds_to_the_plain_report(diff):
    plain, full, document = diff(), diff("--full"), json.loads(diff("--json"))
    assert full.startswith(plain)
    for label in (
        "method",
        "rule",
        "limits",
        "intervals",
        "fragility",
        "errored",
        "root",
        "groups",
        "cells",
        "bound",
    ):
        assert f"\n{label} " in full.removeprefix(plain.rstrip())
    assert f"flipping {document['fragility']} outcomes" in full
    assert document["omnibus"]["headline"] in full
    assert "by task: 1 of 2 changed" in full
    assert "task b: 0 of 300 before, 20 of 300 after" in full
    assert "\x1b" not in full


def test_full_says_why_a_layer_was_not_tested(diff):
    assert "not tested at depth 2" in diff("--full", "--depth", 2)
    assert "--max-group-mde" in diff("--full", "--max-group-mde", 0.01)
    assert "may need --permutations 80" in diff("--full", "--permutations", 60)


def test_methods_shows_each_test_or_why_not(diff):
    text = diff("--methods", "all", "--pair-by", "key")
    assert "fisher q" in text
    assert "mcnemar q" in text
    assert "logrank   not run: log-rank needs times" in text
    assert "mcnemar   not run: the runs cannot be paired" in diff("--methods", "all")


@pytest.mark.parametrize("options", [("--methods", "all", "--json"), ("--full", "--markdown")])
def test_options_that_would_be_ignored_are_refused(diff, options):
    assert "prints text" in diff(*options, code=2)


def test_plain_diff_loads_neither_search(diff):
    call = f"main({['diff', *COLUMNS]}, standalone_mode=False)"
    code = f"import sys; from rundelta.cli import main; {call}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "rundelta.decide.cells" in loaded
    assert "pandas" not in loaded.split()  # PyArrow imports it at the least excuse
    assert not [
        name for name in ("comparison.fragility", "comparison.layered", "stats.permutation") if name in loaded
    ]


def test_full_on_runs_too_small_for_any_finding(cli):
    for name, count in ("a.csv", 0), ("b.csv", 1):
        run({"one": fell(count, 1), "two": fell(0, 1)}).write_csv(name)
    full = cli("diff", "a.csv", "b.csv", "--axis", "task", "--failure", "fell", "--full").output
    assert "no condition is large enough for a change to be flagged" in full
    assert "changes the word of the conditions alone, 'too small to tell'" in full
    assert "\nnot by    task: 0 of its 2 groups" in full
    assert "findings are false" not in full
