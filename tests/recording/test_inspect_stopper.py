"""The early stopper, under the real Inspect and its mock model."""

import subprocess
import sys

import pytest

import rundelta as rd
from rundelta.stopping import UntilSettled

inspect_ai = pytest.importorskip("inspect_ai")
pytestmark = pytest.mark.filterwarnings("ignore")  # Inspect's own

SAMPLES, EPOCHS = 8, 5


def evaluate(folder, wrong=0, stopper=None, *, crash=False, epochs=EPOCHS, **options):
    from anyio import sleep
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, solver

    def answer(messages, *_):
        output = ModelOutput.from_content(
            "mock", "no" if int(messages[-1].text.split()[-1]) < wrong else "yes"
        )
        output.usage = ModelUsage()  # or the mock would fetch a tokenizer
        return output

    @solver
    def uneven():
        async def solve(state, _):
            if crash and (state.sample_id, state.epoch) == (1, 1):
                raise OSError("no sandbox")
            await sleep(0.1 * (state.sample_id == 2 and stopper is not None))
            return state

        return solve

    dataset = [Sample(f"question {number}", target="yes") for number in range(SAMPLES)]
    task = inspect_ai.Task(
        dataset,
        solver=[uneven(), generate()],
        scorer=includes(),
        epochs=epochs,
        name="quiz",
        early_stopping=stopper,
    )
    model = get_model("mockllm/model", custom_outputs=answer)
    return inspect_ai.eval(task, model, log_dir=str(folder), display="none", log_realtime=False, **options)[0]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("inspect")))
        yield evaluate(tmp_path_factory.mktemp("baseline")).location


@pytest.mark.parametrize(
    ("wrong", "margin", "verdict", "epochs"), [(0, 0.25, "passed", 3), (3, 0.1, "failed", 2)]
)
def test_it_stops_where_a_later_check_of_the_log_settles(baseline, tmp_path, wrong, margin, verdict, epochs):
    log = evaluate(tmp_path / "logs", wrong, UntilSettled(baseline, margin=margin), max_samples=40)
    said = log.results.early_stopping.metadata
    assert (log.status, said["verdict"], said["epochs"]) == ("success", verdict, epochs)
    assert len(log.samples) == said["epochs"] * SAMPLES < SAMPLES * EPOCHS
    assert log.eval.metadata["rundelta_stopping"] == {"budget": 40, "rounds": 5}
    result = rd.check(baseline, log.location, margin=margin)
    assert result.verdict == verdict
    assert f"at {len(log.samples)} of 40 episodes; the error rate holds" in str(result)
    store = rd.Store(tmp_path / "store")
    assert store.check(store.add(baseline, "a"), store.add(log.location, "b")).overall.equals(result.overall)


def test_a_sample_that_errs_and_is_retried_holds_nothing_up(baseline, tmp_path):
    options = {"fail_on_error": False, "retry_on_error": 1, "max_samples": 3}
    log = evaluate(tmp_path, 6, UntilSettled(baseline), crash=True, **options)
    assert (log.results.early_stopping.metadata["verdict"], len(log.samples)) == ("failed", SAMPLES)
    assert rd.check(baseline, log.location).verdict == "failed"


def test_an_undecided_task_runs_every_epoch(baseline, tmp_path):
    log = evaluate(tmp_path, 0, UntilSettled(baseline, margin=0.01), epochs=2)
    assert (log.results.early_stopping.metadata["verdict"], len(log.samples)) == ("inconclusive", 2 * SAMPLES)


def test_a_missing_baseline_is_refused_before_any_sample(baseline, tmp_path):
    log = evaluate(tmp_path, 0, UntilSettled(tmp_path / "absent.eval"))
    assert (log.status, bool(log.samples)) == ("error", False)
    assert "there is no file" in log.error.message


def test_importing_it_leaves_inspect_alone():
    code = "import sys, rundelta.stopping; sys.exit('inspect_ai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
