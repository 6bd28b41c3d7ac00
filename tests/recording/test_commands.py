import io
import json
import shlex
import sys
from pathlib import Path

import pytest

import rundelta as rd
from rundelta.base.progress import progress
from rundelta.cli.commands.sweep import read_axes
from rundelta.recording.record import record
from tests.recording.support import episodes, snapshot, stored

AGENT = """
GRID = {"task": ["a", "b"]}
def episode(task, seed, retries=0):
    return "pass" if seed % 4 < 2 + retries else "fail"
"""


@pytest.fixture
def agent(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "swept_agent.py").write_text(AGENT)
    yield tmp_path / "swept_agent.py"
    sys.modules.pop("swept_agent", None)


def test_sweep_pair_and_resume(cli, agent):
    design = "--grid", "swept_agent:GRID", "--success", "pass", "--salt", "s"
    first = cli("sweep", "swept_agent:episode", *design, "--name", "a")
    assert first.stdout == stored(Path("rundelta-runs"), "a").id + "\n"
    assert "2 conditions × 20 replicates" in first.stderr and "\x1b" not in first.stderr
    second = "sweep", "swept_agent.py:episode", "--pair-with", "a", "--set", "retries=2", "--name", "b"
    assert "5 of 40" in cli(*second, "--max-rollouts", 5).stderr
    agent.write_text(AGENT + "# edited\n")
    assert "swept_agent.py has changed" in cli(*second, "--max-rollouts", 5, "--resume").stderr
    assert cli("sweep", "swept_agent:episode", "--resume", "b", "--quiet").stderr == ""
    assert episodes(stored(Path("rundelta-runs"), "b"))["outcome"].to_list() == ["pass"] * 40
    assert rd.Store("rundelta-runs").compare("a", "b").verdict == "safer"


def test_a_csv_grid_a_shard_and_an_extension(cli, agent):
    Path("grid.csv").write_text("task,replicates\na,2\n0.5,4\n")
    sweep = "sweep", "swept_agent:episode"
    assert "2 to 4 replicates = 6 episodes" in cli(*sweep, "--grid", "grid.csv", "--name", "a").stderr
    assert "has all of shard 2/2" in cli(*sweep, "--pair-with", "a", "--shard", "2/2").stderr
    longer = cli(*sweep, "--extend", "a", "--retry-errors", "--replicates", 5).stderr
    assert "complete, with 10 episodes" in longer
    cli(*sweep, "--pair-with", "a", "--measure", "cost:lower", "--name", "b")
    assert stored(Path("rundelta-runs"), "b").manifest.own.measures == ["cost:lower"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("swept_agent", "module:name"),
        ("swept_agent:missing", "has no attribute 'missing'"),
        ("absent.py:f", "no file absent.py"),
        ("swept_agent:episode", "has no grid"),
        ("swept_agent:episode --axis task", "name=value"),
        ("swept_agent:episode --axis task=a --axis task=b", "given twice"),
    ],
)
def test_sweep_refuses_in_one_line(cli, agent, arguments, message):
    [line] = cli("sweep", *arguments.split(), code=1).stderr.splitlines()
    assert message in line
    assert not Path("rundelta-runs").exists()


def test_axis_values_keep_their_meaning():
    typed = read_axes(["n=0, 0.5", "id=007,7", "v=1.1,1.10", "on=true,False", 'text="a,b",NaN', "x=NaN,1"])
    assert typed == {
        "n": [0, 0.5],
        "id": ["007", "7"],
        "v": ["1.1", "1.10"],
        "on": [True, False],
        "text": ["a,b", "NaN"],
        "x": ["NaN", "1"],
    }


def test_the_demo_shows_a_trade_and_can_be_run_again(cli, monkeypatch):
    monkeypatch.setenv("RUNDELTA_STORE", "real")
    shown = cli("demo").stdout
    before = snapshot(Path("rundelta-demo"))
    assert cli("demo").stdout == shown and snapshot(Path("rundelta-demo")) == before
    assert not Path("real").exists()
    result = rd.Store("rundelta-demo").compare("before", "after")
    assert result.verdict == "trade"
    assert set(result.cells.filter(event="paid_twice", verdict="worse")["task"]) == {"refund"}
    suggested = [shlex.split(line)[1:] for line in shown.splitlines()[-5:]]
    for arguments in suggested:
        cli(*arguments, code=4 if arguments[0] == "check" else 0)


def test_the_demo_sets_aside_the_runs_of_its_first_release(cli):
    with record("rundelta-demo", "before"):
        pass
    (path,) = Path("rundelta-demo").glob("*/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"target_id": "rundelta.ingest.demo:agent"}))
    cli("demo")
    assert rd.Store("rundelta-demo").runs()["name"].sort().to_list() == ["after", "before", "before-0.1"]


def test_the_demo_leaves_a_users_runs_alone(cli):
    with record("mine", "after"):
        pass
    before = snapshot(Path("mine"))
    assert "another folder" in cli("demo", "--store", "mine", code=1).stderr
    assert snapshot(Path("mine")) == before


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with progress("[bold]run\a", 2000) as update:
        update(1500, "2 errored")
    drawn = screen.getvalue()
    assert (
        all(text in drawn for text in ("[bold]run\\x07", "1,500 of 2,000", "2 errored"))
        if terminal
        else not drawn
    )
