import shutil

import pytest

from tests.report.results import plain_store
from tests.waiting import PATIENCE

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture
def store(tmp_path):
    return plain_store(tmp_path / "store")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=["--disable-gpu", "--no-first-run", *_OFFLINE],
            timeout=1000 * PATIENCE,
        )


@pytest.fixture
def page(browser):
    """A tab that fails the test if a page logs anything, or asks for anything off the disk or its own server."""
    tab, faults = browser.new_page(), []
    tab.set_default_timeout(1000 * PATIENCE)
    own = ("file:", "data:", "http://127.0.0.1:")
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", faults.append)
    tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield tab
    tab.close()
    assert not faults
