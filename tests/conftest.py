import os
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from rundelta.cli import main
from tests import buckets
from tests.waiting import PATIENCE

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# A background job starts with SIGINT ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A test that names a bucket by mistake meets a closed port here, and no real service.
os.environ.update(buckets.settings(buckets.closed_port()))

# W&B gives its service 30 s to start.
os.environ.update(WANDB__SERVICE_WAIT=str(PATIENCE), WANDB_INIT_TIMEOUT=str(PATIENCE))


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference files, which is kept outside the project."""
    if not SHARED.is_dir():
        pytest.skip("needs the data and reference files in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def _no_default_store(monkeypatch):
    monkeypatch.delenv("RUNDELTA_STORE", raising=False)
    monkeypatch.delenv("POISSON_PROVE_STORE", raising=False)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*args, code=0):
        result = CliRunner().invoke(main, [str(arg) for arg in args])
        assert result.exit_code == code, result.output
        return result

    return run
