"""A quick look at the wheel. `make installs` installs it, the sdist and the git URL with their dependencies."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile

from tests.release.first_use import PROJECT, check_contents

WITHOUT_PANDAS = """
import sys
sys.path.insert(0, sys.argv[1])

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, NoPandas())
import rundelta as rd, rundelta.cli

assert rd.__file__.startswith(sys.argv[1])
rundelta.cli.main(["demo"], standalone_mode=False)
assert "<svg" in rd.Store("rundelta-demo").compare().save().to_html()
"""


def test_the_wheel_is_whole_and_runs_without_pandas(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=PROJECT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    check_contents(site / "rundelta")
    assert "TRADE" in subprocess.check_output(
        [sys.executable, "-c", WITHOUT_PANDAS, site], cwd=tmp_path, text=True
    )


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_package_imports_what_it_declares():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", each)[0].replace("-", "_") for each in project["dependencies"]}
    imported = {name for path in (PROJECT / "python").rglob("*.py") for name in imports(path)}
    extras = {"distributed", "mlflow", "obstore", "wandb", "inspect_ai", "anyio"}  # Inspect brings anyio
    assert imported - sys.stdlib_module_names - extras == declared | {"rundelta"}
