import pkgutil

import pytest

from rundelta import evidence as ev
from rundelta.evidence.loaders import LOADERS
from tests.evidence.examples import codes, notebook

NUMPY, LOAD = "import numpy as np\n", "np.load('a')\n"


def inputs(source, reference="a.py"):
    return ev.discover_inputs(source, source_reference=reference)


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        (NUMPY + LOAD, True),
        ("from numpy import load as read\nread('a')", True),
        (NUMPY + "def f():\n " + LOAD, True),
        (NUMPY + "def f(np=np.load('a')): pass", True),
        (NUMPY + "class C:\n np = 1\n def f(self): " + LOAD, True),
        (NUMPY + "def f(np): pass\n" + LOAD, True),
        (LOAD + NUMPY, False),
        ("if x:\n " + NUMPY + LOAD, False),
        ("from . import numpy as np\n" + LOAD, False),
        ("class C:\n " + NUMPY + " def f(self): " + LOAD, False),
        (NUMPY + "def f(np): " + LOAD, False),
        (NUMPY + NUMPY + LOAD, False),
        (NUMPY + LOAD + "del np", False),
        (NUMPY + LOAD + "def f(): np.load = print", False),
        (NUMPY + LOAD + "def f(): global np", False),
        (NUMPY + LOAD + "from other import *", False),
        (NUMPY + LOAD + "try: pass\nexcept E as np: pass", False),
        (NUMPY + LOAD + "match x:\n case {**np}: pass", False),
        (NUMPY + LOAD + "match x:\n case [*np]: pass", False),
        (NUMPY + "read = np.load\nread('a')", False),
    ],
)
def test_a_call_counts_only_when_its_import_is_certain(source, counts):
    result = inputs(source)
    assert (len(result.artifacts), codes(result)) == (counts, [])


@pytest.mark.parametrize("loader", [name for name in LOADERS if not name.startswith("joblib")])
def test_every_loader_exists_and_is_found(loader):
    module, _, name = loader.rpartition(".")
    assert callable(pkgutil.resolve_name(loader))
    (artifact,) = inputs(f"from {module} import {name}\n{name}('data/x')").artifacts
    assert (artifact.reference, artifact.origin, artifact.content_origin) == ("data/x", "static", "unknown")


def test_readers_of_one_format_agree_and_a_glob_is_not_a_file():
    result = inputs(
        "import polars as pl, duckdb, pyarrow.parquet as pq\n"
        "pl.scan_parquet('a'); pq.read_table('a'); pl.read_ndjson('b')\n"
        "pl.read_csv('c'); duckdb.read_json('c')\n"
        "duckdb.read_csv('parts/*.csv')"
    )
    assert {one.name: one.format_hint for one in result.artifacts} == {"a": "parquet", "b": None, "c": None}
    assert codes(result) == ["input_format_conflict", "dynamic_input_reference"]


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda size: "#" * (size - 2) + "é", 2**20),
        (lambda depth: "-" * (depth - 2) + "1", 128),
        (lambda nodes: "[" + "1," * (nodes - 4) + "]", 100_000),
        (lambda files: NUMPY + "".join(f"np.load('{n}')\n" for n in range(files)), 256),
        (lambda doubts: NUMPY + "np.load(x)\n" * doubts, 512),
    ],
)
def test_past_a_limit_there_is_no_partial_answer(make, most):
    assert "input_discovery_limit" not in codes(inputs(make(most)))
    result = inputs(make(most + 1))
    assert (result.artifacts, codes(result)) == ((), ["input_discovery_limit"])


@pytest.mark.parametrize(
    "source", ["def (", "\0", "'\ud800'", b"\xff", "-" * 100_000 + "1", "(" * 300], ids=len
)
def test_source_that_cannot_be_parsed(source):
    for kind in ("input", "metric", "output"):
        discover = getattr(ev, f"discover_{kind}s")
        assert codes(discover(source, source_reference="a.py")) == [f"{kind}_source_invalid"]


def test_source_is_never_run_and_its_warnings_stay_quiet(tmp_path):
    assert inputs(f"open({str(tmp_path / 'ran')!r}, 'w'); '\\d'\n" + NUMPY + LOAD).artifacts
    assert not list(tmp_path.iterdir())


def test_seeds():
    source = (
        "import random, torch, numpy as np\nfrom sklearn.svm import SVC\n"
        "random.seed(1); random.seed(1.0)\n"
        "np.random.seed(-1); np.random.default_rng(seed=+7)\n"
        "'é'; torch.manual_seed(-3); SVC(C=2, random_state=0)"
    )
    result = ev.discover_randomness(source, source_reference="a.py")
    assert [(one.provider, one.name, one.value) for one in result.controls] == [
        ("numpy", "random.default_rng", 7),
        ("numpy", "random.seed", None),
        ("python.random", "seed", None),
        ("sklearn", "svm.SVC.random_state", 0),
        ("torch", "accelerator_determinism", None),
        ("torch", "manual_seed", -3),
    ]
    assert [(one.code, one.line, one.column) for one in result.diagnostics] == [
        ("randomness_control_conflict", 3, 16),
        ("unsupported_randomness_literal", 4, 0),
        ("framework_determinism_unknown", 5, 6),
    ]
    assert result.relevant_distributions == ("numpy", "scikit-learn", "torch")


def test_metrics_and_outputs():
    source = (
        "import joblib\nfrom sklearn.metrics import f1_score\n"
        "joblib.dump(f1_score(), filename='m.joblib')\njoblib.dump(m, path)\njoblib.dump(*a, 'x')"
    )
    (metric,) = ev.discover_metrics(source, source_reference="a.py").signals
    assert (metric.name, metric.line, metric.column, metric.origin) == ("f1", 3, 12, "static")
    outputs = ev.discover_outputs(source, source_reference="a.py")
    assert [signal.declaration.reference for signal in outputs.signals] == ["m.joblib"]
    assert codes(outputs) == ["dynamic_output_reference", "unsupported_output_arguments"]


def test_notebook_cells_share_imports_and_keep_their_positions():
    source = notebook(
        {"cell_type": "markdown", "source": "np.load('prose')"},
        "%matplotlib inline\n!pip install \\\n  a b\npip install c\nfiles = !ls\nnp.load?\n" + NUMPY,
        "%%bash\nnp.load('shell')",
        "%%time\nif x:\n    %time a = np.load(path)\nb = (1\n  % 2\n  != 3)\nnp.load('timed')",
        {"cell_type": "code", "source": LOAD},
    )
    result = inputs(source.encode(), "fit.ipynb")
    assert [artifact.name for artifact in result.artifacts] == ["a", "timed"]
    assert [(one.cell, one.line, one.column) for one in result.diagnostics] == [(4, 3, 14)]
    assert not inputs(notebook("\n\n" + LOAD, NUMPY), "fit.ipynb").artifacts
    assert inputs(NUMPY + LOAD, "fit.ipynb").artifacts


def test_a_notebooks_outputs_do_not_count_towards_the_cap():
    cell = {"cell_type": "code", "source": NUMPY + LOAD, "outputs": ["x" * 2**21]}
    assert inputs(notebook(cell), "a.ipynb").artifacts
    assert codes(inputs(notebook("#" * 2**20, "#"), "a.ipynb")) == ["input_discovery_limit"]


@pytest.mark.parametrize(
    "source",
    [
        "{",
        "{}",
        '{"cells": [1]}',
        notebook("def ("),
        notebook("x", metadata={"kernelspec": {"language": "R"}}),
    ],
)
def test_notebooks_that_cannot_be_read(source):
    assert codes(inputs(source, "a.ipynb")) == ["input_source_invalid"]
