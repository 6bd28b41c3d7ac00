"""Tables, and ways to compare and to damage them, for the bundle tests."""

import hashlib
import json
from contextlib import contextmanager

import numpy as np
import pytest

from rundelta import RundeltaError
from rundelta.bundles import Direction, Observable, ResultsTable

OBSERVABLES = [Observable("error", Direction.MINIMIZE), Observable("coverage", Direction.MAXIMIZE, 2.0)]


def table(**changes):
    fields = {
        "configs": [{"design": "a"}, {"design": "b"}],
        "scores": np.array([[0.5, 0.75], [0.25, np.nan]]),
        "observable_names": ["error", "coverage"],
        "annotations": np.array([[1], [2]], np.int32),
        "annotation_names": ["cost"],
        "metadata": [{"rep": 0}, {"rep": 1}],
    }
    return ResultsTable(**fields | changes)


def exactly(results):
    """A form in which 1 differs from 1.0 and True, key order counts, and NaN equals itself."""
    matrices = [
        None if matrix is None else (matrix.dtype.str, matrix.shape, matrix.tobytes())
        for matrix in (results.scores, results.annotations)
    ]
    return (
        repr((results.configs, results.metadata)),
        results.observable_names,
        results.annotation_names,
        matrices,
    )


@contextmanager
def refused(match, kind=ValueError):
    with pytest.raises(kind, match=match) as caught:
        yield
    assert isinstance(caught.value, RundeltaError)
    assert "\n" not in str(caught.value)


@contextmanager
def edited(file):
    document = json.loads(file.read_bytes())
    yield document
    file.write_text(json.dumps(document))


def replace_scores(folder, data):
    """Swap the archive and keep its digest true."""
    (folder / "scores.npz").write_bytes(data)
    with edited(folder / "meta.json") as manifest:
        manifest["arrays"]["scores"]["sha256"] = hashlib.sha256(data).hexdigest()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
