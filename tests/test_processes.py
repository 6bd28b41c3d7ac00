"""Real processes that lose their reader, their disk or their threads, or are interrupted."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest

import rundelta as rd
from tests.waiting import PATIENCE

RUNDELTA = [sys.executable, "-m", "rundelta"]


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = rd.Store()
    for name, passes in ("good", 90), ("bad", 30):
        frame = pl.DataFrame({"task": "a", "outcome": ["pass"] * passes + ["fail"] * (100 - passes)})
        frame.write_csv(f"{name}.csv")
        store.add(frame, name, axes=["task"], success="pass")
    return store


def python(script, *args):
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def unread(*args):
    """The exit code of a command whose reader has left both its streams."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return subprocess.run([*RUNDELTA, *args], stdout=pipe, stderr=pipe, timeout=PATIENCE).returncode


def test_a_closed_pipe_keeps_the_exit_code(store):
    assert unread("check", "good.csv", "bad.csv", "--success", "pass", "--json") == 4
    assert unread("check", "--save") == 4
    assert store.sql("SELECT count(*) FROM artifacts").item() == 1
    assert subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *RUNDELTA, "check"]).returncode == 4
    assert (unread("--help"), unread("check", "--no-such-option")) == (0, 2)
    (store.root / store.runs()["run_id"][0] / "manifest.json").write_text("{")
    assert unread("verify") == 1


CRAMPED = """
import json, resource, sys
from click.testing import CliRunner
from rundelta.cli import main

sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
results = [CliRunner().invoke(main, command) for command in json.loads(sys.argv[1])]
print(json.dumps([(result.exit_code, result.stderr) for result in results]))
"""


def files_outside_the_dashboard(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "ui" not in path.parts
    }


def test_a_file_that_finds_no_room_is_one_line_and_leaves_nothing(store, tmp_path):
    store.compare().publish("bundle")
    (tmp_path / "out.csv").write_text("earlier")
    before = files_outside_the_dashboard(tmp_path)
    commands = [
        *(["sql", "FROM episodes", "-o", f"out.{end}"] for end in ("parquet", "csv", "tsv", "json", "jsonl")),
        ["sql", "COPY episodes TO 'out.csv'"],
        ["bundle", "export", "bundle", "out.parquet"],
        ["bundle", "export", "bundle", "legacy", "--legacy"],
        ["import", "good.csv", "--name", "again", "--axis", "task", "--success", "pass"],
        ["report", "good.csv", "bad.csv", "--success", "pass", "-o", "out.html"],
        ["ui"],
    ]
    for command, (code, message) in zip(commands, python(CRAMPED, json.dumps(commands)), strict=True):
        assert (code, message.count("\n")) == (1, 1) and "File too large" in message, (command, message)
    assert files_outside_the_dashboard(tmp_path) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_to_a_full_disk_is_one_line():
    command = ["sh", "-c", '"$@" > /dev/full', "sh", *RUNDELTA, "sql", "FROM episodes", "--csv"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "make room" in done.stderr


@pytest.mark.parametrize(
    ("form", "shown"),
    [("--csv", r"a\x07" + "\r\n" + r"\x1b[2J\x9b\n"), ("--json", r'[{"a\u0007":"\u001b[2J\u009b\n"}]')],
)
def test_a_terminal_gets_no_control_character(form, shown):
    screen, terminal = pty.openpty()
    query = "SELECT '\x1b[2J\x9b\n' AS \"a\x07\""
    subprocess.run([*RUNDELTA, "sql", query, form], stdout=terminal, check=True, timeout=PATIENCE)
    os.close(terminal)
    printed = b""
    with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):  # as Linux ends a terminal
        while piece := file.read(999):
            printed += piece
    assert printed.decode() == shown + "\r\n"


@pytest.mark.parametrize("value", ["hash(i)", "fisher_mde(i % 900, 1000 + i, 3000).rise"])
def test_ctrl_c_ends_a_query_with_130(value):
    os.mkfifo("started")
    query = f"COPY (SELECT 1) TO 'started' (FORMAT csv); SELECT sum({value}) FROM range(1e14::BIGINT) t(i)"
    with subprocess.Popen([*RUNDELTA, "sql", query], stderr=subprocess.PIPE) as process:
        try:
            subprocess.run(["cat", "started"], capture_output=True, timeout=PATIENCE)
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == (b"", 130)
        finally:
            process.kill()


INTERRUPTED = """
import os, signal, threading
import rundelta as rd

store = rd.Store()
store.runs()
try:
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    store.sql("SELECT sum(hash(i)) FROM range(1e14::BIGINT) t(i)")
except KeyboardInterrupt:
    print(store.sql("SELECT count(*) FROM runs").item())
"""


def test_ctrl_c_in_python_stops_the_query_and_no_other():
    assert python(INTERRUPTED) == 2


FORKED = """
import json, os, signal, sys
import polars as pl
import rundelta as rd
from rundelta import compare, check, compare_counts, plan

store, files = rd.Store(), ("good.csv", "bad.csv")

def in_child(call):
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            eval(call)
        except rd.RundeltaError as error:
            os._exit(7 if "spawn" in str(error) else 1)
        os._exit(0)
    return {0: "works", 7: "refused"}.get(code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), code)

early = in_child("store.compare().cells")
result, saved, frame = store.compare(), store.compare().save(), pl.read_csv("good.csv")
counts = pl.DataFrame({"event": ["crash"], "n_a": 9, "events_a": 1, "n_b": 9, "events_b": 8})
scores = [rd.bundles.Observable("n_a", rd.bundles.Direction("maximize"))]
saved.publish("bundle")
print(json.dumps([early, {call: in_child(call) for call in sys.argv[1:]}]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere every fork after importing Polars is refused")
def test_a_forked_process_works_or_is_told_to_spawn():
    calls = [
        "compare(*files, success='pass').cells",
        "check(frame, frame, success='pass').passed",
        "compare_counts(counts).cells",
        "plan(*files, success='pass')",
        "plan(result)",
        "plan(rate=0.5, change=0.1)",
        "store.compare().cells",
        "store.check().passed",
        "store.runs()",
        "store.connect()",
        "store.episodes().collect()",
        "store.add(frame, 'more', success='pass')",
        "store.record('live').__enter__().add(outcome='pass')",
        "store.sweep(lambda task: 'pass', {'task': ['a']}, quiet=True)",
        "store.history()",
        "store.recompute('good')",
        "store.verify()",
        "store.load(saved.id).cells",
        "result.cells",
        "result.to_markdown()",
        "saved.cells",
        "rd.bundles.load_frame('bundle', all_generations=True)",
        "rd.bundles.save_frame(counts, 'other', observables=scores)",
        "rd.stats.fisher(1, 9, 8, 9)",
    ]
    early, late = python(FORKED, *calls)
    assert early == "works"
    assert {call: ending for call, ending in late.items() if ending not in ("works", "refused")} == {}
