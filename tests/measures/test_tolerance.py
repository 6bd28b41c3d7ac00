"""Losses that a check accepts, and margins in a measure's own unit."""

import numpy as np
import pytest

import rundelta as rd
from tests.measures.tables import normal, table


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ([], 4),
        (["--tolerate", "resolved=0.12"], 0),
        (["--tolerate", "resolved=0.05"], 5),
        (["--tolerate", "0.005"], 4),
    ],
)
def test_a_cheaper_model_that_loses_a_little(shared, cli, options, code):
    runs = (shared / f"data/swe_bench_verified/{name}.csv" for name in ("gpt-5", "gpt-5-mini"))
    cli("check", *runs, "--success", "resolved", "--measure", "cost_usd:lower", *options, code=code)


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize(("good", "sign"), [("lower", 1), ("higher", -1)])
@pytest.mark.parametrize(
    ("size", "verdict"), [(2.5, "passed"), ("25%", "passed"), (2, "inconclusive"), ("10%", "failed")]
)
def test_a_loss_of_a_fifth(statistic, good, sign, size, verdict):
    runs = table(sign * normal(0)), table(sign * normal(1, mean=12.05))
    assert (
        rd.check(*runs, measures=f"x:{good}:{statistic}", axes="task", tolerate={"x": size}).verdict
        == verdict
    )


def test_one_task_past_the_tolerance_fails():
    after = normal(1, 2000) + 8 * (np.arange(2000) % 20 == 0)
    runs = table(normal(0, 2000), tasks=20), table(after, tasks=20)
    assert rd.check(*runs, measures="x:lower", axes="task", tolerate="20%").verdict == "failed"


def test_a_tolerance_for_the_rate_is_none_for_a_measure():
    outcome = ["pass", "pass", "fail"] * 200
    runs = (table(normal(run, 600, mean, sd=0.001), outcome=outcome) for run, mean in enumerate([0.01, 0.05]))
    assert rd.check(*runs, success="pass", measures="x:lower", axes="task", tolerate=0.2).verdict == "failed"


@pytest.mark.parametrize(
    ("margin", "verdict"), [(None, "passed"), (0.01, "inconclusive"), ("0.1%", "inconclusive")]
)
def test_margins(margin, verdict):
    assert (
        rd.check(table(normal(0)), table(normal(1)), measures="x:lower", axes="task", margin=margin).verdict
        == verdict
    )


def test_a_tolerance_for_an_unknown_name_is_refused():
    with pytest.raises(rd.InputError, match="a tolerance for 'cost'"):
        rd.check(table(normal(0)), table(normal(1)), measures="x:lower", axes="task", tolerate={"cost": 1})
