"""The values that Prove published."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rundelta import stats


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference/prove-values.json").read_text())


def test_lone_limits(reference):
    assert reference["limits"]
    for case in reference["limits"]:
        sizes = [case["n_a"], case["n_b"]] if case["test"] == "fisher" else [case["n_a"]]
        kernel = getattr(stats, f"{case['test']}_mde")
        limits = kernel(case["events_a"], *sizes, case["q"] / case["n_tests"], case["power"])
        got = dict(zip(["mde_rise", "mde_fall"], limits, strict=True))
        for key, value in case["published"].items():
            assert_allclose(got[key], np.nan if value is None else value, rtol=0, atol=case["abs_tol"])


def quickstart(reference, test):
    (family,) = (family for family in reference["families"] if family["name"] == f"quickstart-{test}")
    cells = [cell["input"] | cell["published"] for cell in family["cells"]]
    return lambda *keys: [np.array([np.nan if c[key] is None else c[key] for c in cells]) for key in keys]


def interval_level(q):
    return 1 - 0.05 * (q < 0.05).mean()


def test_fisher_family(reference):
    columns = quickstart(reference, "fisher")
    table = columns("events_a", "n_a", "events_b", "n_b")
    q = stats.benjamini_hochberg(p := stats.fisher(*table))
    assert_allclose([p, q], columns("p", "q"), rtol=1e-13)
    assert_allclose(
        stats.miettinen_nurminen(*table, interval_level(q)), columns("ci_lo", "ci_hi"), rtol=1e-12
    )


def test_mcnemar_family(reference):
    columns = quickstart(reference, "mcnemar")
    n10, n01, pairs, events_a, alpha = columns("n10", "n01", "pairs", "events_a", "mde_level")
    q, q_holm = stats.adjust(p := stats.mcnemar(n10, n01))
    assert_allclose(
        [p, q, q_holm, stats.mcnemar_p_min(pairs)], columns("p", "q", "q_holm", "p_min"), rtol=1e-13
    )
    assert_allclose(stats.tango(n10, n01, pairs, interval_level(q)), columns("ci_lo", "ci_hi"), rtol=1e-12)
    assert_allclose(
        stats.wilson(events_a, pairs), columns("share_a_lo", "share_a_hi"), rtol=1e-13, atol=1e-16
    )
    assert_allclose(stats.mcnemar_mde(events_a, pairs, alpha), columns("mde_rise", "mde_fall"), rtol=0)
