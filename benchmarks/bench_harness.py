"""Reading a large Inspect log, against Inspect's own reader; and passing over a large table."""

import importlib.util
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl

from benchmarks.timing import best_of, print_table
from rundelta.readers.harness import read_logs

SAMPLES = 2_000
TARGET = 2


def write_logs(folder):
    """Have Inspect run a short conversation, then save many renumbered copies of it in each format."""
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.log import write_eval_log
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, user_message

    reply = ModelOutput.from_content("mockllm/model", "Carry the one, and the sum is 5. " * 10)
    reply.usage = ModelUsage()
    task = Task(
        dataset=[Sample("What is 2 + 3?", target=target, metadata={"op": "add"}) for target in "56"],
        solver=[generate(), user_message("Check your answer."), generate()],
        scorer=includes(),
    )
    model = get_model("mockllm/model", custom_outputs=[reply] * 4)
    (log,) = eval(task, model=model, log_dir=str(folder), display="none", log_realtime=False)
    log.samples = [log.samples[i % 2].model_copy(update={"id": i}) for i in range(SAMPLES)]
    for name in ("large.eval", "large.json"):
        write_eval_log(log, str(folder / name))
        yield folder / name
    yield as_if_killed(folder / "large.eval")


def as_if_killed(path):
    """A deflate copy with no summaries, our slow case: every transcript has to be parsed."""
    killed = path.with_name("killed.eval")
    with ZipFile(path) as whole, ZipFile(killed, "w", ZIP_DEFLATED) as copy:
        for name in set(whole.namelist()) - {"header.json", "summaries.json"}:
            copy.writestr(name, whole.read(name))
    return killed


def inspect_rows(folder):
    from inspect_ai.log import read_eval_log

    for path in write_logs(folder):
        (log,) = read_logs([path], {})
        assert (log.frame["outcome"] == "correct").sum() * 2 == log.frame.height == SAMPLES
        ours = best_of(lambda path=path: read_logs([path], {}), 3)
        full = best_of(lambda path=path: read_eval_log(path), 2)
        yield path.name, path.stat().st_size / 1e6, ours, full, full / ours, TARGET


def table_rows(folder):
    table = pl.select(task=pl.int_range(1_000_000), outcome=pl.lit("pass"))
    writers = {"csv": table.write_csv, "json": table.write_json, "jsonl": table.write_ndjson}
    for suffix, write in writers.items():
        write(path := folder / f"table.{suffix}")
        yield path.suffix, path.stat().st_size / 1e6, 1000 * best_of(lambda path=path: read_logs([path], {}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(["table", "MB", "ms to see that it is no log"], table_rows(Path(name)))
        if importlib.util.find_spec("inspect_ai") is None:
            print("Inspect is not installed, so it was not timed: install the `bench` dependency group.")
        else:
            header = ["Inspect log", "MB", "ours, s", "read_eval_log, s", "speed-up", "target"]
            print_table(header, inspect_rows(Path(name)))
