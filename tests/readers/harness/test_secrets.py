"""Text under a name that marks a secret reaches no name, column or note."""

import pytest

from rundelta.readers.harness import read_logs
from tests.readers.harness import test_lm_eval, test_other_formats, test_promptfoo
from tests.readers.harness.logs import inspect_log, sample, write

KEY = "sk-4f9a1c77"
FIELDS = {"api_key": KEY, "url": f"x?k={KEY}", "level": 1}


def inspect(folder):
    quoted = {"input": f"Use {KEY}", "error": {"message": f"bad key {KEY}"}}
    inspect_log(folder / "a", [sample(0), sample(1, metadata=FIELDS, **quoted)])
    for day in (1, 2):
        spec = {
            "task_args": {"token": KEY, "day": day},
            "model_args": {"headers": {"Authorization": KEY, "n": day}},
        }
        inspect_log(folder / f"2026-01-0{day}T00", [sample(0), sample(1, **quoted)], **spec)


def promptfoo(folder):
    rows = [
        test_promptfoo.row(0, vars=FIELDS),
        test_promptfoo.row(1, 2, description=f"with {KEY}", metadata=FIELDS),
    ]
    about = {"error": f"bad key {KEY}", "provider": {"id": f"https://me:{KEY}@bot.example/?key={KEY}"}}
    test_promptfoo.output(folder / "a.json", [row | about for row in rows])


def lm_eval(folder):
    test_lm_eval.samples(folder, "t", test_lm_eval.line(0, acc=1) | {"doc": FIELDS})


def deepeval(folder):
    case = test_other_formats.deepeval_case("test_case_0", f"Use {KEY}", error=f"bad key {KEY}")
    write(folder / "a.json", {"testCases": [case | {"metadata": FIELDS}]})


@pytest.mark.parametrize("make", [inspect, promptfoo, lm_eval, deepeval])
def test_a_key_is_kept_nowhere(tmp_path, make):
    make(tmp_path)
    logs = read_logs([tmp_path], {})
    assert KEY not in str([(log.name, log.notes, log.frame.rows()) for log in logs])
    assert any("level" in log.frame for log in logs)
