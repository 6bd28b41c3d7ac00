import json
import re
import shlex
import shutil
import subprocess
import sys
from html import unescape

import polars as pl
import pytest

import rundelta as rd
from rundelta import dashboard
from rundelta.dashboard import history, runs
from rundelta.store.events import append_event
from tests.report.results import add_run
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


def test_a_refresh_redoes_only_what_changed_and_equals_a_fresh_build(store):
    store.compare().save()
    ui = dashboard.build(store.root).parent
    first = written(ui)
    dashboard.refresh(store.root)
    assert written(ui) == first

    add_run(store.root, "third")
    dashboard.refresh(store.root)
    changed = {name for name, stamp in written(ui).items() if first.get(name) != stamp}
    assert {name for name in changed if not name.startswith("turns/")} == {
        ".rundelta.json",
        "runs.html",
        "history.html",
        runs.address("third"),
    }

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
    (ui / "index.html").write_text("")
    dashboard.refresh(store.root)
    found = pages(ui)
    assert set(found) == {
        "index.html",
        "runs.html",
        "history.html",
        runs.address("after"),
        f"comparisons/{kept.id}.html",
    }
    assert kept.id in found["index.html"]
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
    assert all(part in text for part in ("40 of 160", "width:25.0%", 'doubt">partial', "89.7%", "10.3%"))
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
    everything.append(pl.read_parquet(ui / "profiles").write_json())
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
        "import pathlib, sys; from rundelta import dashboard; from tests.report.results import add_run;"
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


def test_history_keeps_every_turn_and_accounts_for_every_run(store, monkeypatch):
    monkeypatch.setattr(history, "MOST_LINKED", 1)
    add_run(store.root, "fixed")
    add_run(store.root, "live", status="partial")
    write_run(store.root, "other", episodes({"task": "unheard of"}, failing(2, 9)))
    (add_run(store.root, "torn") / "episodes/part-00000.parquet").write_text("not Parquet")
    found = pages(dashboard.build(store.root).parent)
    text, (turn,) = found["history.html"], [name for name in found if name.startswith("turns/")]
    for part in "3 complete runs", "4 turns", "rundelta diff before after":
        assert part in text
    assert f'<a href="{turn}">fixed</a>' in text
    assert "<title>better: after → fixed" in found[turn]
    left_out = dict(re.findall(r">(\w+)</a></td><td class=\"label\">It (.*?)\.<", text))
    assert left_out == {
        "live": "is partial",
        "torn": "could not be compared",
        "other": "is the only run with its conditions",
    }


def test_a_recording_of_unknown_size_shows_no_progress_and_says_how_to_resume(store):
    with pytest.raises(KeyError), store.record("crashed", success="pass") as recorder:
        for trial in range(40):
            recorder.add(outcome="pass" if trial % 2 else "fail")
        raise KeyError
    found = pages(dashboard.build(store.root).parent)
    text = found[runs.address(store.runs()["run_id"][-1])] + found["runs.html"]
    assert not any(part in text for part in ("100.0%", "40 of 40", "40 in all", " 0 episodes"))
    assert all(part in text for part in ('doubt">partial', "stopped before its end", "resume=True"))


def test_a_run_has_one_rate_and_its_errors_lead_to_a_query(tmp_path, cli):
    store = rd.Store(tmp_path / "errors")
    frame = pl.DataFrame({"outcome": ["pass"] * 224 + ["fail"] * 56 + [None] * 120})
    frame = frame.with_columns(error=pl.when(pl.col("outcome").is_null()).then(pl.lit("rate limit")))
    run, _ = (store.add(frame, name, success="pass", error="error") for name in "ab")
    found = pages(dashboard.build(store.root).parent)
    for page in "runs.html", "history.html", runs.address(run.id):
        assert "80.0%" in found[page] and "56.0%" not in found[page]
    assert f'{runs.address(run.id)}#errors">120' in found["runs.html"]
    command = unescape(re.findall("<code>rundelta (sql .*?)</code>", found[runs.address(run.id)])[0])
    assert cli(*shlex.split(command), "--store", store.root).stdout.split()[-3:] == ["rate", "limit", "120"]


def test_the_latest_check_is_the_one_run_last(store):
    add_run(store.root, "fixed")
    index = dashboard.build(store.root)
    for after in "after", "fixed", "after":
        store.check("before", after).save()
        assert f"Latest check · before → {after}" in index.read_text()


def test_a_renamed_run_has_its_new_name_everywhere(store):
    add_run(store.root, "old-name", 10)
    store.check("before", "old-name").save()
    ui = dashboard.build(store.root).parent
    store.rename("old-name", "new-name")
    texts = {name: re.sub("<code>old-name</code>", "", text) for name, text in pages(ui).items()}  # its id
    assert [name for name, text in texts.items() if "old-name" in text] == []
    assert "before → new-name" in texts["index.html"]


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
    assert printed == (tmp_path / "notes/a.md").read_text()
    assert printed.splitlines()[:3] == store.compare().to_markdown().splitlines()[:3]
    assert "end the name in .html or .md" in cli("report", "-o", "a.csv", code=1).output
    assert "end the name in .md" in cli("report", "--markdown", "-o", "a.html", code=1).output


def test_a_report_of_files_needs_no_store(cli, tmp_path):
    for name, outcome in ("a", "pass"), ("b", "fail"):
        (tmp_path / f"{name}.csv").write_text("outcome\npass\n" + f"{outcome}\n" * 30)
    cli("report", tmp_path / "a.csv", tmp_path / "b.csv", "--success", "pass")
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "b.csv", "report.html"}
    assert "<title>worse: a → b" in (text := (tmp_path / "report.html").read_text())
    assert str(tmp_path) not in text
