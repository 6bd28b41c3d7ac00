"""Processes that a test can stop at a known point, and a Dask cluster that leaves nothing in the test's own."""

import os
import subprocess
import sys
from contextlib import contextmanager

# Every Python process imports `sitecustomize`, so this reaches workers however they are started.
_HOLD = """
import os, sys, time

def hold(event, arguments):
    if event == "os.rename" and "/.poisson/artifacts/" in str(arguments[1]):
        if len(os.listdir(os.path.dirname(arguments[1]))) >= 2:
            os.mkdir(f"{folder}/held-{os.getpid()}")
            while not os.path.exists(f"{folder}/go"):
                time.sleep(0.01)
            os.rmdir(f"{folder}/held-{os.getpid()}")

folder = os.path.dirname(__file__)
sys.addaudithook(hold)
"""

_NODE = """
import asyncio, sys
from distributed import Scheduler, Worker

async def serve(scheduler=None):
    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    node = Worker(scheduler, nthreads=1, memory_limit=0, **loopback) if scheduler else Scheduler(port=0, **loopback)
    async with node:
        print(node.address, flush=True)
        await node.finished()

asyncio.run(serve(*sys.argv[1:]))
"""


class Gate:
    """Once a store has two artifacts, a process with `environment` waits just short of publishing another."""

    def __init__(self, folder):
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(_HOLD)
        path = os.pathsep.join([str(folder), *sys.path])
        self.folder, self.environment = folder, os.environ | {"PYTHONPATH": path}

    def held(self):
        return [int(path.name.removeprefix("held-")) for path in self.folder.glob("held-*")]

    def open(self):
        (self.folder / "go").touch()


@contextmanager
def python(*arguments, **options):
    """A process that is killed when the block ends."""
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def dask_node(*scheduler, environment):
    """Yield the address of a running scheduler or, given one's address, of a worker."""
    with python("-c", _NODE, *scheduler, env=environment) as node:
        yield node.stdout.readline().strip()
