"""Publishers and readers for other processes. One stamp fills every part of a generation."""

import time
from itertools import count

import numpy as np

from rundelta import bundles

ROWS = 200


def publish(root, stamp):
    cells = np.full((ROWS, 1), stamp)
    results = bundles.ResultsTable([{"stamp": stamp}] * ROWS, cells, ["score"], cells, ["note"])
    observables = [bundles.Observable("score", bundles.Direction.MINIMIZE)]
    return bundles.publish_result_bundle(results, root, observables=observables, provenance={"stamp": stamp})


def stamp_of(bundle):
    """The stamp of a generation that is whole and unmixed."""
    stamp, results = bundle.provenance["caller"]["stamp"], bundle.results
    assert results.configs == [{"stamp": stamp}] * ROWS
    assert results.scores.tolist() == results.annotations.tolist() == [[stamp]] * ROWS
    return stamp


def publish_forever(root, first, ready):
    ready.set()
    for stamp in count(first):
        publish(root, stamp)


def read_until(root, stop, reports):
    """Reads once before it says "reading", and once after it is told to stop."""
    try:
        seen, stopped = {stamp_of(bundles.load_result_bundle(root))}, False
        reports.put("reading")
        while not stopped:
            time.sleep(0.001)
            stopped = stop.is_set()
            seen.add(stamp_of(bundles.load_result_bundle(root)))
    except Exception as error:
        seen = repr(error)
    reports.put(seen)
