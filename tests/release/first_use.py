"""What a new user does first. Run it with the Python that rundelta was installed into."""

import json
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import rundelta

PROJECT = Path(__file__).parents[2]


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths}


def check_contents(package):
    assert not package.is_relative_to(PROJECT), f"{package} is the checkout, not an installed copy"
    expected = {"py.typed", *(f"sql/{name}" for name in files(PROJECT / "sql"))}
    expected |= {name for name in files(PROJECT / "python/rundelta") if not name.endswith(".py")}
    assert not expected - files(package), f"not installed: {expected - files(package)}"


def run(*args):
    return subprocess.check_output([Path(sys.executable).with_name("rundelta"), *args], text=True)


def check_commands():
    assert "worse" in run("demo").lower()
    for name, passes in {"before": 45, "after": 20}.items():
        rows = (f"search,{seed},{'pass' if seed < passes else 'fail'}\n" for seed in range(50))
        Path(f"{name}.csv").write_text("task,seed,outcome\n" + "".join(rows))
    answer = json.loads(
        run("diff", "before.csv", "after.csv", "--axis", "task", "--success", "pass", "--json")
    )
    assert answer["verdict"] == "worse"


if __name__ == "__main__":
    check_contents(Path(rundelta.__file__).parent)
    with TemporaryDirectory() as folder, chdir(folder):
        check_commands()
