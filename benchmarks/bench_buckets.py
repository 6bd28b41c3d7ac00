"""A store in a bucket: requests, bytes and time, against MinIO on loopback with 30 ms added to each request."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from obstore.store import S3Store

import rundelta as rd
from benchmarks import workloads
from benchmarks.timing import fresh, print_table
from rundelta.store.buckets import each
from tests import buckets

DELAY, RUNS = 0.03, 2_000


def compare(url):
    result = rd.Store(url).compare()
    assert result.cells.height and result.verdict


def list_runs(url):
    assert rd.Store(url).runs().height == RUNS


def cpu_seconds(work, url):
    start = time.process_time()
    work(url)
    return time.process_time() - start


def upload(prefix, files):
    raw = S3Store(buckets.BUCKET, prefix=prefix)
    each(lambda key: raw.put(key, files[key]), files, 8)
    return f"s3://{buckets.BUCKET}/{prefix}", sum(map(len, files.values()))


def files_of(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def many_runs():
    """A list reads no part, so one small one a run will do."""
    part, files = next(workloads.store("small").rglob("*.parquet")).read_bytes(), {}
    for number in range(RUNS):
        run_id = f"20261201T000000Z-{number:04x}"
        manifest = workloads.manifest(run_id, f"night-{number}", "0" * 16, 1)
        files[f"{run_id}/manifest.json"] = json.dumps(manifest).encode()
        files[f"{run_id}/episodes/part-00000.parquet"] = part
    return files


def delayed(method, path, forward):
    time.sleep(DELAY)
    return forward()


def rows(proxy):
    def row(title, work, url, size):
        proxy.reset()
        proxy.meddle = delayed
        timed = fresh(cpu_seconds, work, url, repeats=1, keep=float)
        read = sum(sent for *_, sent in proxy.answered)
        figures = title, len(proxy.answered), read / 1e6, f"{read / size:.1%}", timed.seconds, timed.value
        proxy.reset()
        return figures

    for paired, design in (True, "paired"), (False, "unpaired"):
        url, size = upload(design, files_of(workloads.store("medium", paired)))
        yield row(f"compare medium, {design}, cold", compare, url, size)
        rd.Store(url).compact()
        yield row(f"compare medium, {design}, summarised", compare, url, size)
    yield row(f"list {RUNS:,} runs", list_runs, *upload("many", many_runs()))


if __name__ == "__main__":
    if not buckets.MINIO:
        print(f"Skipped: it {buckets.NO_MINIO}")
        sys.exit()
    with (
        tempfile.TemporaryDirectory() as folder,
        buckets.server(Path(folder)) as port,
        buckets.Proxy(port) as proxy,
    ):
        os.environ.update(buckets.settings(proxy.port))
        print_table(
            ["work", "requests", "MB read", "of the runs' bytes", "seconds", "client CPU s"], rows(proxy)
        )
