"""A report in Firefox, driven by its own Marionette protocol: Playwright needs a build of its own."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack

import pytest

from tests.report.results import RANGES, slipping
from tests.waiting import PATIENCE, wait_until

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
_USE = """
const table = document.querySelector("[data-table=conditions]");
const names = () => [...table.querySelectorAll("td.label")].map((cell) => cell.textContent);
table.querySelector("th").click();
const sorted = names();
const find = Object.assign(table.querySelector("input"), { value: "friction=8 to 12" });
find.dispatchEvent(new Event("input"));
const found = names();
table.querySelector("td a").click();
addEventListener("hashchange", () => arguments[0]([sorted, found, document.querySelector(".cell").innerText]));
"""


@pytest.fixture
def firefox(tmp_path):
    """A function that sends one command, and returns its answer."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox on PATH")
    (profile := tmp_path / "profile").mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    with ExitStack() as stack:
        words = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
        process = stack.enter_context(
            subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        )
        stack.callback(process.terminate)
        port = profile / "MarionetteActivePort"
        wait_until(lambda: port.exists() and port.read_text())
        connection = stack.enter_context(
            socket.create_connection(("127.0.0.1", int(port.read_text())), PATIENCE)
        )
        answers = stack.enter_context(connection.makefile("rb"))

        def receive():
            size = b""
            while (digit := answers.read(1)).isdigit():
                size += digit
            return json.loads(answers.read(int(size)))

        def send(command, **parameters):
            message = json.dumps([0, 1, f"WebDriver:{command}", parameters])
            connection.sendall(f"{len(message)}:{message}".encode())
            *_, error, answer = receive()
            assert error is None
            return answer.get("value")

        receive()
        send("NewSession")
        yield send


def test_a_report_sorts_filters_and_opens_a_condition(firefox, tmp_path):
    (path := tmp_path / "report.html").write_text(slipping().to_html())
    firefox("Navigate", url=path.as_uri())
    in_order, found, card = firefox("ExecuteAsyncScript", script=_USE, args=[])
    assert (in_order, found) == (RANGES, ["8 to 12"])
    assert "80 of 80" in card and "−100.0" in card
