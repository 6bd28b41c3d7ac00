import json
from pathlib import Path

from rundelta import evidence as ev
from tests.evidence.examples import named, notebook, plan, read, run

SOURCE = "import polars as pl, numpy as np\nnp.random.seed(7)\npl.read_csv('a.csv')\npl.read_csv(path)\n"


def write(name, document):
    Path(name).write_text(json.dumps(document))
    return name


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_inspect_a_notebook_and_write_its_plan(cli):
    Path("fit.ipynb").write_text(notebook("%pwd", SOURCE))
    Path("a.csv").write_text("x")
    shown = rows(cli("evidence", "inspect", "fit.ipynb", "--input", "more=gone.csv", "--plan", "plan.json"))
    assert {"input a.csv 2d711642b726 static", "seed numpy:random.seed 7 static"} < set(shown)
    assert shown[-3:] == ["Not established:", "input_missing more", "dynamic_input_reference cell 2, line 4"]
    assert ev.load_document("plan.json").subject.kind == "notebook"
    found = json.loads(cli("evidence", "inspect", "fit.ipynb", "--json", "--plan", "plan.json").stdout)
    assert found["randomness"]["controls"][0]["value"] == 7


def test_inspect_refusals_are_one_line_and_lose_nothing(cli):
    Path("a.py").write_text(SOURCE)
    Path("bad.py").write_text("def (")
    for arguments, cause in [
        (["a.py", "--plan", "a.py"], "a.py exists and is not a Plan"),
        (["a.py", "--input", "x"], "write name=path"),
        (["bad.py"], "bad.py is not Python"),
        (["gone.py"], "No such file"),
    ]:
        (line,) = cli("evidence", "inspect", *arguments, code=1).stderr.splitlines()
        assert cause in line
    assert Path("a.py").read_text() == SOURCE


def test_show(cli):
    document = run(metrics=[named("loss\x9b[2J", 0.5, unit="nats")])
    assert "metric loss\\x9b[2J 0.5 runtime nats" in rows(cli("evidence", "show", write("r.json", document)))
    assert cli("evidence", "show", "r.json", "--json").stdout_bytes == ev.run_bytes(read(document))


def test_validate_checks_bindings(cli):
    write("p.json", plan())
    write("r.json", run(plan_digest=ev.plan_digest(read(plan()))))
    assert "valid Run, bound to p.json" in cli("evidence", "validate", "r.json", "p.json").stdout
    assert "binding not checked" in cli("evidence", "validate", write("other.json", run())).stdout
    refusal = cli("evidence", "validate", "p.json", "other.json", code=1).stderr
    assert "other.json: experiment_plan_digest_mismatch" in refusal
    refusal = cli("evidence", "validate", write("bad.json", run(metrics=[named("", 1)])), code=1).stderr
    assert "bad.json: string_too_short at metrics[0].name" in refusal
    assert (
        "expected apizr.experiment-plan/v1" in cli("evidence", "validate", write("x.json", {}), code=1).stderr
    )


def test_diff(cli):
    write("a.json", run(effective_parameters=[named("mu", 1), named("k", 2)]))
    write("b.json", run(effective_parameters=[named("mu", 2), named("k", None, "unknown")]))
    assert rows(cli("evidence", "diff", "a.json", "b.json")) == [
        "Changed: 1",
        "parameter mu: 1 -> 2",
        "Unknown: 3",
        "input: not recorded on either side",
        "parameter k: 2 -> unknown",
        "package: not recorded on either side",
        "Unchanged: 3",
        "These are differences, not causes.",
    ]
    assert "source reference: train.py" in rows(cli("evidence", "diff", "a.json", "b.json", "--all"))
    changes = json.loads(cli("evidence", "diff", "a.json", "b.json", "--json").stdout)
    assert {"kind": "parameter", "name": "k", "status": "unknown", "before": "2", "after": None} in changes


def test_schema(cli):
    assert json.loads(cli("evidence", "schema", "plan").stdout) == ev.json_schema("plan")
