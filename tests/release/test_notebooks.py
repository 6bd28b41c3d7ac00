"""Each notebook runs in a real marimo session and a real Jupyter kernel, and shows what it should."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.waiting import PATIENCE

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
SHOWN = {
    "first_comparison": ({"result": 1, "chart": 1, "frame": 3}, "task refund"),
    "sql_over_a_store": ({"result": 1, "chart": 1, "frame": 7}, "ground ice"),
    "large_grid": ({"result": 1, "chart": 1, "frame": 2, "plan": 2}, "fog 9"),
    "nightly_batch": ({"result": 2, "chart": 1, "frame": 3}, "task report"),
}
each_notebook = pytest.mark.parametrize("name", SHOWN)

# `jupyter execute` drops outputs that come 4 s late, and picks ports that another process can take first.
EXECUTE = f"""
import nbclient, nbformat, traitlets.config

book = nbformat.read("book.ipynb", 4)
config = traitlets.config.Config(KernelManager={{"transport": "ipc", "ip": "kernel"}})
nbclient.execute(book, config=config, startup_timeout={PATIENCE}, iopub_timeout={PATIENCE})
nbformat.write(book, "book.ipynb")
"""


@pytest.fixture
def run(tmp_path):
    """Run Python in a folder that holds the notebooks, and that is also its home."""
    shutil.copytree(NOTEBOOKS, tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"HOME": str(tmp_path), "MARIMO_SKIP_UPDATE_CHECK": "1"}

    def run(*args):
        command = [sys.executable, *args]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr

    return run


def kind(output):
    """What a reader sees of an output, which maps media types to content."""
    html = "".join(output.get("text/html") or output.get("text/markdown", ""))
    if "rd-result" in html:
        return "result"
    if "image/svg+xml" in output or "<svg" in html:
        return "chart"
    if "<marimo-table" in html or 'class="dataframe"' in html:
        return "frame"
    return "plan" if "episodes a condition" in html else None


def check(name, outputs):
    kinds, finding = SHOWN[name]
    assert Counter(map(kind, outputs)) == kinds
    assert any(finding in "".join(output["text/html"]) for output in outputs if kind(output) == "result")


def test_every_notebook_is_tested():
    assert {path.stem for path in NOTEBOOKS.glob("*.py")} == set(SHOWN)


@each_notebook
def test_in_marimo(name, run, tmp_path):
    run("-m", "marimo", "export", "session", f"{name}.py")
    cells = json.loads((tmp_path / f"__marimo__/session/{name}.py.json").read_bytes())["cells"]
    assert not [line for cell in cells for line in cell["console"] if line["name"] == "stderr"]
    outputs = [output["data"] for cell in cells for output in cell["outputs"]]
    check(name, [data for data in outputs if "text/markdown" not in data and any(data.values())])


@each_notebook
def test_in_jupyter(name, run, tmp_path):
    run("-m", "marimo", "export", "ipynb", f"{name}.py", "--sort", "top-down", "--output", "book.ipynb")
    run("-c", EXECUTE)
    cells = json.loads((tmp_path / "book.ipynb").read_bytes())["cells"]
    assert cells[0]["cell_type"] == "markdown"
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    check(name, [output["data"] for output in outputs if "data" in output])
