import csv
import io
import json
import pkgutil
import subprocess
import sys
from importlib import import_module

import click
import polars as pl
import pytest

from rundelta.cli import commands, main
from tests.stores import episodes, failing, snapshot, write_run

HOSTILE = "\x1b[2J[bold]<b>|@team\n=1+1"


@pytest.fixture
def store(tmp_path):
    root = tmp_path / "rundelta-runs"
    for name, failures in ("before", 5), ("after", 40):
        tasks = [*(f"t{number}" for number in range(60)), HOSTILE]
        rows = [
            row
            for task in tasks
            for row in episodes({"task": task}, failing(failures + failures // 5 * (task == HOSTILE), 50))
        ]
        write_run(root, name, rows)
    return root


def test_diff_fits_a_screen_answer_first_and_writes_nothing(cli, store):
    before = snapshot(store)
    lines = cli("diff").stdout.splitlines()
    assert lines[0].startswith("WORSE  fail rose 70.2 points")
    assert "conditions that moved: 61 worse" in lines
    assert len(lines) <= 24
    assert snapshot(store) == before


def test_the_json_the_text_and_the_exit_code_give_one_answer(cli, store):
    for runs, verdict, code in (("before", "after"), "failed", 4), (("after", "#1"), "passed", 0):
        document = json.loads(cli("check", *runs, "--json", code=code).stdout)
        assert (document["verdict"], document["passed"]) == (verdict, code == 0)
        assert cli("check", *runs, code=code).stdout.startswith(verdict.upper())
    assert (
        "inconclusive"
        in cli("check", "after", "after", "--margin", "fail=0.001", "--markdown", code=5).stdout
    )


def test_users_text_stays_text(cli, store):
    for command in ["diff", "--full"], ["sql", "select distinct task from episodes"]:
        printed = cli(*command).stdout
        assert "\\x1b[2J[bold]<b>|@team\\n=1+1" in printed and "\x1b" not in printed
    markdown = cli("check", "--markdown", code=4).stdout
    assert "\\<b\\>\\|" in markdown and "@team" not in markdown
    cells = cli("sql", "select '=1+1' as \"@a\", '-2' as b, -3 as c, [1, 2] as d", "--csv").stdout
    assert list(csv.reader(io.StringIO(cells))) == [["'@a", "b", "c", "d"], ["'=1+1", "-2", "-3", "[1,2]"]]


def test_files_and_stored_runs_give_the_same_result(cli, tmp_path):
    options = ["--axis", "task", "--success", "ok"]
    for name, failures in ("a", 2), ("b", 15):
        pl.DataFrame({"task": "x", "outcome": failing(failures, 20)}).write_csv(f"{name}.csv")
        cli("import", f"{name}.csv", *options)
    (tmp_path / "a").mkdir()
    of_files = cli("diff", "a.csv", "b.csv", *options).stdout
    assert cli("diff", "a", "b").stdout.startswith(
        of_files.replace(" ".join(["a.csv b.csv", *options]), "a b")
    )
    assert "import the file first" in cli("diff", "b", "a.csv", code=1).stderr
    assert "give both the before and the after" in cli("diff", "a.csv", "--store", "none", code=1).stderr


def test_sql_prints_and_writes_every_format(cli, store):
    query = "select run_name, count(*) as n from episodes group by all order by 1"
    expected = [{"run_name": "after", "n": 3050}, {"run_name": "before", "n": 3050}]
    assert cli("sql", query).stdout.split() == ["run_name", "n", "after", "3050", "before", "3050"]
    assert json.loads(cli("sql", query, "--json").stdout) == expected
    for ending, read in ("parquet", pl.read_parquet), ("csv", pl.read_csv), ("jsonl", pl.read_ndjson):
        cli("sql", query, "--output", f"out.{ending}")
        assert read(f"out.{ending}").to_dicts() == expected


def test_sql_on_a_screen_says_what_does_not_fit(cli, store, monkeypatch):
    monkeypatch.setattr("rundelta.cli.output.width", lambda: 80)
    monkeypatch.setenv("COLUMNS", "80")
    shown = cli("sql", "from episodes").stdout
    assert max(map(len, shown.splitlines())) <= 80
    assert "and 6,000 more rows and" in shown and "more columns" in shown


def test_runs_lists_a_damaged_run_and_says_why(cli, store):
    (store / "after" / "episodes" / "part-00000.parquet").write_text("junk")
    result = cli("runs")
    assert "3050" in result.stdout and "after" in result.stdout
    assert "part-00000.parquet" in result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["diff", "before", "nope"], "no run 'nope'"),
        (["diff", "gone.csv", "lost.csv"], "no file gone.csv"),
        (["diff", "--event", "flai"], "ended in 'flai'"),
        (["diff", "--outcome", "task"], "--outcome describes a file"),
        (["diff", "--store", "nowhere"], "no store at"),
        (["sql", "select nope from episodes"], '"nope" not found'),
        (["sql", "from nope"], "The views are runs, episodes"),
        (
            ["sql", "select 1", "-o", "rundelta-runs/after/manifest.json/x.csv"],
            "a file is where a folder should be",
        ),
        (["sql", "select 1", "--output", "x.doc"], "'.parquet'"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(cli, store, tmp_path, command, message):
    before = snapshot(tmp_path)
    result = cli(*command, code=1)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
    assert snapshot(tmp_path) == before


def test_usage_errors_exit_2(cli):
    assert "--margin" in cli("check", "--margin", "x=big", code=2).stderr
    assert "at most one" in cli("diff", "--json", "--markdown", code=2).stderr
    for typed in "dif", "compare":
        assert "Did you mean 'diff'?" in cli(typed, code=2).stderr


def single_options(group, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        for option in command.params:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag or option.count):
                yield (*path, name), option
        if isinstance(command, click.Group):
            yield from single_options(command, (*path, name))


def test_no_command_drops_a_repeated_value(cli, tmp_path):
    found = list(single_options(main))
    assert {("check",), ("export", "mlflow"), ("bundle", "migrate")} <= {path for path, _ in found}
    for path, option in found:
        values = ["1"] * option.nargs
        refused = cli(*path, option.opts[0], *values, option.opts[-1], *values, code=2).stderr
        assert "takes one value" in refused and option.opts[0] in refused
    assert "takes one value" in cli("sql", "-oa.csv", "select 1", "--output=b.csv", code=2).stderr
    assert not any(tmp_path.iterdir())


def test_flags_and_values_that_look_like_options_are_no_repeats(cli, store):
    assert json.loads(cli("sql", "select 1 as a", "--json", "--json").stdout) == [{"a": 1}]
    assert "no store at" in cli("runs", "--store", "--store", code=1).stderr


def test_piped_data_is_exact(cli, store):
    query = "select distinct task from episodes where task not like 't%'"
    assert pl.read_csv(cli("sql", query, "--csv").stdout_bytes).item() == HOSTILE
    assert json.loads(cli("sql", query, "--json").stdout) == [{"task": HOSTILE}]


def test_help_lists_every_command_and_option(cli):
    for module in pkgutil.iter_modules(commands.__path__):
        name = module.name.rstrip("_")
        assert f"\n  {name} " in cli("--help").stdout
        command, shown = (
            import_module(f"{commands.__name__}.{module.name}").command,
            cli(name, "--help").stdout,
        )
        assert all(option.opts[0] in shown for option in command.params if isinstance(option, click.Option))


def test_help_imports_no_engine():
    command = [sys.executable, "-X", "importtime", "-m", "rundelta", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported and "diff" in result.stdout
    assert imported.isdisjoint(
        {"duckdb", "polars", "pyarrow", "numpy", "scipy", "pydantic", "jinja2", "rich"}
    )
