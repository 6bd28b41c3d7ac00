"""The manual's examples run and print what it shows, its links lead somewhere, and it names everything public."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import rundelta as rd
from rundelta.api.options import ColumnOptions, SettingOptions
from rundelta.api.queries import VIEWS
from rundelta.base.settings import Settings
from rundelta.cli import main
from rundelta.readers.columns import Columns

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def shell_script(block):
    """The commands of a console block, with their continuation lines and here-documents."""
    commands = re.findall(r"^\$ (.*<<-? ?'?(\w+)'?.*\n(?:.*\n)*?\2\n|(?:.*\\\n)*.*\n)", block, re.M)
    return "".join(command for command, _ in commands)


def shown_lines(page):
    """What a page says that its examples print: `output` blocks, and the rest of its console blocks."""
    lines = [line for block in blocks(page, "output") for line in block.splitlines()]
    for block in blocks(page, "console"):
        commands = shell_script(block).splitlines()
        lines += [line for line in block.splitlines() if line.removeprefix("$ ") not in commands]
    return lines


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:python|console)")], ids=lambda p: p.name)
def test_examples_run(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    quiet = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "manual.py").write_text("\n".join(blocks(page, "python")))
    shell = "".join(map(shell_script, blocks(page, "console")))
    printed = []
    for command in [sys.executable, "manual.py"], ["bash", "-e", "-c", shell]:
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | quiet | {"PATH": path}, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        printed += (done.stdout + b"\n" + done.stderr).decode().splitlines()
    assert not [line for line in shown_lines(page) if line not in printed]


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!https?:)(\S+?)\)", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


def test_everything_public_is_in_the_manual():
    def missing(page, names, form):
        return [name for name in names if form.format(name) not in (ROOT / page).read_text()]

    assert not missing("docs/cli.md", main.list_commands(None), "`rundelta {}`")
    assert not missing("docs/sql.md", VIEWS, "`{}`")
    assert not missing("docs/python.md", (field.name for field in fields(Settings)), "`{}`")
    assert not missing("docs/python.md", (name for name in vars(rd.Store) if name[0] != "_"), "`{}(")
    assert not missing("README.md", (page.name for page in PAGES[2:]), "(docs/{})")


def test_the_typed_options_are_the_real_ones():
    assert SettingOptions.__annotations__.keys() == {field.name for field in fields(Settings)} - {"fail_on"}
    assert ColumnOptions.__annotations__.keys() == {field.name for field in fields(Columns)}


def test_every_command_shows_an_example():
    for name in main.list_commands(None):
        assert f"rundelta {name}" in main.get_command(None, name).help, name
