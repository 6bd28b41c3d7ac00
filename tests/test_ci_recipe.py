"""The workflow in docs/ci.md gates as it says, and the page's margins are the plan's."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import rundelta as rd
from benchmarks.simulation import World

PAGE = (Path(__file__).parents[1] / "docs" / "ci.md").read_text()


EVALUATE = """
import sys
_, _, round, _, output = sys.argv
rows = (f"{{task}},{{round}}-{{task}},{{'fail' if task < {failing} else 'pass'}}" for task in range(40))
print("task,seed,outcome", *rows, sep="\\n", file=open(output, "w"))
"""


def compare_step(folder, margin, place=0):
    script = dedent(re.findall(r"id: compare\n +run: \|\n(.*?)\n(?:\n|```)", PAGE, re.S)[place])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "MARGIN": margin, "GITHUB_OUTPUT": "output", "GITHUB_STEP_SUMMARY": "summary"}
    env |= {"TASKS": "40", "ROUNDS": "4"}
    return subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=os.environ | env, capture_output=True)


@pytest.mark.parametrize(
    ("change", "margin", "code", "verdict"),
    [(0.05, "0.1", 0, "passed"), (-0.2, "0.1", 4, "failed"), (0, "0.001", 5, "inconclusive")],
)
def test_a_verdict_reaches_the_comment_and_the_gate(tmp_path, change, margin, code, verdict):
    world = World(20, 20, repeats=0.5)
    frames = world.frames(world.outcomes(np.random.default_rng(0), world.moved(change)))
    for side, frame in zip(("before", "after"), frames, strict=True):
        frame.write_csv(tmp_path / f"{side}.csv")
    assert compare_step(tmp_path, margin).returncode == 0
    assert (tmp_path / "output").read_text() == f"code={code}\n"
    assert verdict in (tmp_path / "summary").read_text().splitlines()[0]


@pytest.mark.parametrize(("failing", "margin", "code", "rounds"), [(0, "0.1", 0, 2), (20, "0.1", 4, 1)])
def test_rounds_are_added_until_the_check_settles(tmp_path, failing, margin, code, rounds):
    for side, count in ("before", 0), ("after", failing):
        (tmp_path / side).mkdir()
        (tmp_path / side / "evaluate.py").write_text(EVALUATE.format(failing=count))
    assert compare_step(tmp_path, margin, place=1).returncode == 0
    assert (tmp_path / "output").read_text() == f"code={code}\n"
    assert len(list(tmp_path.glob("rounds/after/*.csv"))) == rounds
    assert f"at {40 * rounds} of 160 episodes" in (tmp_path / "summary").read_text()


def test_a_refusal_stops_the_job(tmp_path):
    assert compare_step(tmp_path, "0.1").returncode == 1
    assert not (tmp_path / "output").exists()


def test_the_margins_shown_are_the_plans():
    for budget in 100, 400, 1600, 6400:
        unpaired, paired = (
            rd.plan(rate=0.6, conditions=20, budget=budget, discordance=d) for d in (None, 0.1)
        )
        assert f"| {budget:,} | {unpaired.margin} | {paired.margin} |" in PAGE
