"""A wrong type anywhere in a log is a refusal or is harmless, and never a crash."""

import copy
from contextlib import suppress

import pytest

from rundelta.base.errors import InputError
from rundelta.readers.harness import read_logs
from tests.readers.harness import test_agent_benchmarks as agents
from tests.readers.harness import test_lm_eval, test_other_formats, test_promptfoo
from tests.readers.harness.logs import sample, write

USAGE = {"input_tokens": 1, "output_tokens": 1}
LOGS = {
    "inspect.json": {
        "version": 2,
        "eval": {"created": "", "task": "t", "model": "m", "task_args": {"n": 1}, "model_args": {"n": 1}},
        "samples": [sample(1, metadata={"a": 1}, model_usage={"m": USAGE}, total_time=1, limit=None)],
    },
    "lm_eval.jsonl": [test_lm_eval.line(0, acc=1) | {"doc_hash": "0"}],
    "promptfoo.jsonl": [test_promptfoo.row(0, vars={"a": 1}) | {"response": {"tokenUsage": {"prompt": 1}}}],
    "tau2.json": agents.tau2() | {"simulations": [agents.simulation(0, 1)]},
    "harbor.json": {
        "n_total_trials": 1,
        "stats": {"evals": {"a__b": {"reward_stats": {"r": {"1": ["t__x"]}}}}},
    },
    "deepeval.json": {"testCases": [test_other_formats.deepeval_case("a", "b")], "hyperparameters": {"n": 1}},
    "lerobot.json": {
        "per_task": [{"task_group": "g", "task_id": 0, "metrics": {"sum_rewards": [1], "successes": [True]}}]
    },
    "evalplus.json": {"hash": "", "eval": {"a/1": [{"base_status": "pass", "plus_status": "pass"}]}},
    "helm.json": [test_other_formats.helm_record("id0", exact_match=1, num_prompt_tokens=1)],
    "bfcl.jsonl": [{"accuracy": 0.5, "correct_count": 1, "total_count": 2}, {"id": "a", "error_type": "b"}],
}


def damaged(value):
    """Copies of a document, each with one value replaced."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for wrong in (None, 10**400, "x", [[]], {"a": []}, *damaged(value[key])):
            (changed := copy.copy(value))[key] = wrong
            yield changed


@pytest.mark.parametrize("name", LOGS)
def test_a_wrong_type_is_no_crash(tmp_path, name):
    assert read_logs([write(tmp_path / name, LOGS[name])], {})
    for document in damaged(LOGS[name]):
        with suppress(InputError):
            read_logs([write(tmp_path / name, document)], {})
