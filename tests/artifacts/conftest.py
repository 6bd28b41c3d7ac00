import shutil

import pytest

import rundelta as rd
from tests.artifacts.stores import make_store


@pytest.fixture(scope="session")
def _originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    make_store(root / "runs")
    shutil.copytree(root / "runs", root / "saved")
    return root, rd.Store(root / "saved").compare().save().id


@pytest.fixture
def store(_originals, tmp_path):
    """Two runs, in a folder whose name is a glob, a quote and a partition at once."""
    return rd.Store(shutil.copytree(_originals[0] / "runs", tmp_path / "it's [1]" / "event=7"))


@pytest.fixture
def saved(_originals, store):
    """Their comparison, saved in `store`."""
    shutil.copytree(_originals[0] / "saved" / ".poisson", store.root / ".poisson", dirs_exist_ok=True)
    return store.load(_originals[1])
