import json
import shutil
import subprocess
import sys

import pytest

import rundelta as rd
from rundelta import dashboard
from rundelta.dashboard import history, runs
from rundelta.store.events import append_event
from tests.pages.results import add_run
from tests.stores import episodes, failing, snapshot, write_part, write_run


def pages(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.html")}


def written(folder):
    return {
        str(path.relative_to(folder)): (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in folder.rglob("*.*")
    }


def test_refreshing_a_store_without_a_dashboard_does_and_imports_nothing(store):
    before = snapshot(store.root)
    code = (
        "import pathlib, sys, rundelta.dashboard as d; d.refresh(pathlib.Path(sys.argv[1]));"
        "assert not {'polars', 'duckdb', 'jinja2', 'numpy', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, store.root], check=True)
    assert snapshot(store.root) == before


def test_a_refresh_redoes_only_what_changed_and_equals_a_fresh_build(store, monkeypatch):
    store.compare().save()
    ui = dashboard.build(store.root).parent
    first = written(ui)
    dashboard.refresh(store.root)
    assert written(ui) == first

    compared, real = [], history.history
    monkeypatch.setattr(
        history, "history", lambda root, base, due: compared.extend(due) or real(root, base, due)
    )
    add_run(store.root, "third")
    dashboard.refresh(store.root)
    changed = {name for name, stamp in written(ui).items() if first.get(name) != stamp}
    assert changed == {".rundelta.json", "runs.html", "history.html", runs.address("third")}
    assert compared == ["third"]

    refreshed = pages(ui)
    shutil.rmtree(ui)
    assert pages(dashboard.build(store.root).parent) == refreshed


def test_removed_results_lose_their_pages_and_lost_pages_come_back(store):
    kept, gone = store.compare().save(), store.check().save()
    ui = dashboard.build(store.root).parent
    assert (ui / f"checks/{gone.id}.html").exists()
    shutil.rmtree(gone.folder)
    shutil.rmtree(store.root / "before")
    (ui / "runs.html").unlink()
    dashboard.refresh(store.root)
    found = pages(ui)
    assert set(found) == {
        "index.html",
        "runs.html",
        "history.html",
        runs.address("after"),
        f"comparisons/{kept.id}.html",
    }
    assert runs.address("before") not in "".join(found.values())


def test_a_growing_run_shows_its_progress(store):
    folder = write_run(store.root, "live", episodes({"task": "a"}, [*failing(2, 9), None]), status="partial")
    page = dashboard.build(store.root).parent / runs.address("live")
    assert "no event log" in page.read_text()
    write_part(folder, episodes({"task": "b"}, failing(2, 30)), 1)
    append_event(folder, "progress", done=10, kept=9, errored=1, total=160)
    append_event(folder, "progress", done=40, kept=39, errored=1, total=160)
    append_event(folder, "interrupted", status="partial", kept=39)
    dashboard.refresh(store.root)
    text = page.read_text()
    assert all(part in text for part in ("40 of 160", "width:25.0%", 'doubt">interrupted', "87.5%", "2.5%"))
    assert "10 done" not in text


def test_no_page_holds_paths_errors_or_content(tmp_path):
    root, secret = tmp_path / "PLANTED-store", "PLANTED /home/someone"
    private = {"meta": json.dumps({"prompt": secret}), "trace": secret, "case_id": secret}
    for name in "before", "after":
        rows = episodes({"task": "a"}, failing(3, 9), **private) + episodes(
            {"task": "b"}, [None], error=secret
        )
        about = {"environment": {"platform": secret}, "target_id": secret, "backend": secret}
        folder = write_run(root, name, rows, **about)
        append_event(folder, "planned", run_id=name, rollouts=secret, backend=secret, cost=secret)
        append_event(folder, "note", sentence=secret)
        append_event(folder, "PLANTED.kind", anything=secret)
        append_event(folder, "interrupted", status=secret, kept=9, error=secret)
    result = rd.Store(root).compare()
    result.save()
    (result.save().folder.with_name("0" * 16)).mkdir()
    (write_run(root, "torn", rows) / "episodes/part-00000.parquet").write_text(secret)
    (write_run(root, "unreadable", rows) / "manifest.json").write_text(secret)
    ui = dashboard.build(root).parent
    found = pages(ui)
    assert "1 saved result could not be read" in found["index.html"]
    assert "1 run could not be read" in found["runs.html"]
    assert "This run could not be read" in found[runs.address("torn")]
    everything = [path.read_text() for path in ui.rglob("*.*")] + [result.to_html(), result._repr_html_()]
    assert not [text for text in everything if "PLANTED" in text]


@pytest.mark.parametrize("ours_first", [False, True])
def test_another_tools_dashboard_is_left_alone(store, ours_first):
    ui = store.root / ".poisson/ui"
    if ours_first:
        dashboard.build(store.root)
    ui.mkdir(parents=True, exist_ok=True)
    (ui / "index.html").write_text("theirs")
    dashboard.refresh(store.root)
    assert (ui / "rundelta").exists() == ours_first
    assert dashboard.build(store.root) == ui / "rundelta/index.html"
    assert (ui / "index.html").read_text() == "theirs"


def test_a_refresh_that_fails_only_says_so_and_a_lost_state_is_rebuilt(store, caplog):
    ui = dashboard.build(store.root).parent
    expected = pages(ui)
    shutil.rmtree(ui / "runs")
    (ui / "runs").write_text("in the way")
    dashboard.refresh(store.root)
    assert "the dashboard was not refreshed" in caplog.text
    (ui / "runs").unlink()
    (ui / ".rundelta.json").write_text("[1")
    dashboard.refresh(store.root)
    assert pages(ui) == expected


def test_processes_refresh_together(store):
    ui = dashboard.build(store.root).parent
    code = (
        "import pathlib, sys; from rundelta import dashboard; from tests.pages.results import add_run;"
        "root = pathlib.Path(sys.argv[1]); add_run(root / '..' / 'new', sys.argv[2]).rename(root / sys.argv[2]);"
        "dashboard.refresh(root)"
    )
    project = {"cwd": __file__.rsplit("/", 3)[0], "stderr": subprocess.PIPE}
    workers = [
        subprocess.Popen([sys.executable, "-c", code, store.root, f"new-{n}"], **project) for n in range(3)
    ]
    assert [(worker.communicate()[1], worker.returncode) for worker in workers] == [(b"", 0)] * 3
    together = pages(ui)
    assert all(f"new-{n}" in together["runs.html"] for n in range(3))
    shutil.rmtree(ui)
    assert pages(dashboard.build(store.root).parent) == together


def test_a_long_history_shows_the_newest_runs_without_inventing_a_turn(store, monkeypatch):
    monkeypatch.setattr(history, "MOST_RUNS", 2)
    for name, broken in ("still-1", 28), ("still-2", 28), ("fixed", 0):
        add_run(store.root, name, broken)
    text = (dashboard.build(store.root).parent / "history.html").read_text()
    assert all(part in text for part in ("Showing the newest 2", "still-2", "fixed: back"))
    assert not any(part in text for part in ("still-1", "still-2: worse"))


def test_saving_refreshes_the_dashboard(cli, store):
    index = dashboard.build(store.root)
    assert "Nothing is saved yet" in index.read_text()
    saved = cli("report", "--store", store.root).output.split()[2]
    assert f'href="comparisons/{saved}' in index.read_text()


def test_ui_command(cli, store, tmp_path):
    assert cli("ui", "--store", store.root).output == f"{store.root}/.poisson/ui/index.html\n"
    assert (store.root / ".poisson/store.json").exists()
    assert "no store at" in cli("ui", "--store", "absent", code=1).output
    assert not (tmp_path / "absent").exists()


def test_report_command(cli, store, tmp_path):
    saved, wrote = cli("report", "--store", store.root).output.splitlines()
    assert wrote == "wrote report.html"
    assert (tmp_path / "report.html").read_text() == store.load(saved.split()[-1]).to_html()
    cli("report", "--store", store.root, "-o", "notes/a.md")
    printed = cli("report", "--store", store.root, "--markdown", "-o", "-").stdout
    assert printed == (tmp_path / "notes/a.md").read_text() == store.compare().to_markdown()
    assert "end the name in .html or .md" in cli("report", "-o", "a.csv", code=1).output
    assert "end the name in .md" in cli("report", "--markdown", "-o", "a.html", code=1).output


def test_a_report_of_files_needs_no_store(cli, tmp_path):
    for name, outcome in ("a", "pass"), ("b", "fail"):
        (tmp_path / f"{name}.csv").write_text("outcome\npass\n" + f"{outcome}\n" * 30)
    cli("report", tmp_path / "a.csv", tmp_path / "b.csv", "--success", "pass")
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "b.csv", "report.html"}
    assert "<title>worse: a → b" in (text := (tmp_path / "report.html").read_text())
    assert str(tmp_path) not in text
