import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from rundelta.dashboard.server import Server
from tests.dashboard.serving import running
from tests.report.results import add_run
from tests.waiting import PATIENCE


def get(url, path="", host="localhost", method="GET"):
    """Always asks our own server on loopback; `host` is only the header."""
    address = urlsplit(url)
    with closing(HTTPConnection("127.0.0.1", address.port, timeout=PATIENCE)) as connection:
        connection.request(method, address.path.rstrip("/") + path, headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_it_serves_the_dashboard_and_nothing_else(store):
    (store.root / "private.html").write_text("private")
    with running(store.root) as server:
        assert server.server_address[0] == "127.0.0.1"
        assert get(server.url, "/?x=1") == (200, (server.folder / "index.html").read_text())
        assert get(server.url, "/rundelta.js", method="HEAD") == (200, "")
        (server.folder / "link.html").symlink_to(store.root / "private.html")
        (server.folder / "up").symlink_to(store.root)
        outside = [
            "/../../private.html",
            "/%2e%2e/%2e%2e/private.html",
            f"/{store.root}/private.html",
            "/link.html",
        ]
        for path in [
            *outside,
            "/up/private.html",
            "/../store.json",
            "/.rundelta.json",
            "/runs/",
            "/a%00.html",
        ]:
            assert get(server.url, path)[0] == 404, path
        assert get(server.url, "/", method="POST")[0] == 501


def test_only_the_printed_address_gives_pages(store):
    with running(store.root) as server, running(store.root) as other:
        bare, token = server.url.rstrip("/").rsplit("/", 1)
        assert len(token) >= 22 and get(bare, f"/{token}/runs.html")[0] == 200
        for start in "", urlsplit(other.url).path.rstrip("/"), f"/{token[:-1]}", f"/{token}x", "/%C3%A9":
            for page in "/", "/runs.html", "/rundelta.js":
                status, body = get(bare, start + page)
                assert status == 403 and token not in body


def test_it_answers_local_names_only(store):
    with running(store.root) as server:
        port = server.server_address[1]
        for host in "localhost", f"LOCALHOST:{port}", f"127.0.0.1:{port}":
            assert get(server.url, "/", host)[0] == 200
        for host in (
            "",
            "site.invalid",
            "localhost.site.invalid",
            "127.0.0.1.site.invalid:80",
            "localhost@x.invalid",
        ):
            assert get(server.url, "/", host)[0] == 403


@pytest.mark.parametrize("writable", [True, False])
def test_a_reload_shows_new_runs(store, writable):
    if not writable:
        (store.root / ".poisson").mkdir()
        (store.root / ".poisson/ui").write_text("no folder can be made here, even by root")
    with running(store.root) as server:
        assert "third" not in get(server.url, "/runs.html")[1]
        add_run(store.root, "third")
        assert "third" in get(server.url, "/runs.html")[1]
    assert server.folder.exists() == writable


def test_a_missing_page_leads_home_and_a_failed_refresh_shows(store):
    with running(store.root) as server:
        status, body = get(server.url, "/runs/gone.html")
        assert status == 404 and f'href="{server.prefix}index.html"' in body
        (store.root / "trace-names.toml").write_text("[")
        assert "may be out of date" in get(server.url, "/runs.html")[1]
        (store.root / "trace-names.toml").unlink()
        assert "may be out of date" not in get(server.url, "/runs.html")[1]


def test_refusals(cli, store):
    with running(store.root) as server:
        taken = cli("serve", "--store", store.root, "--port", server.server_address[1], code=1)
    assert "choose another with --port" in taken.output
    assert "no run 'nope'" in cli("serve", "nope", "--store", store.root, "--port", 0, code=1).output


def test_a_store_with_nothing_to_compare_is_served(cli, tmp_path, monkeypatch):
    add_run(tmp_path / "one", "only")
    monkeypatch.setattr(Server, "serve_forever", lambda self: None)
    output = cli("serve", "--store", "one", "--port", 0).output
    assert "note: no comparison to start at" in output
    assert "/ (Ctrl-C" in output


def test_serve_saves_the_comparison_and_starts_at_it(store):
    command = [sys.executable, "-m", "rundelta", "serve", "--store", store.root, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            saved, url = process.stdout.readline().split()[-1], process.stdout.readline().split()[1]
            assert url.endswith(f"/comparisons/{store.load(saved).id}.html")
            assert "<title>worse: before → after" in get(url)[1]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
