import json
import os
import subprocess
import sys

import pytest

from tests.waiting import PATIENCE

# What the refusal of each attempt in limits.py must say.
SAYS = {
    "rows above the header": "has no column 'outcome'",
    "a CSV row": "16 MiB",
    "a CSV header": "no header near its start",
    "a JSON record": str(16 << 20),
    "a JSON object": str(256 << 20),
    "a workbook": "1 GiB",
    "a stray cell": "16,384 columns",
    "labels in a table": "1,000 labels",
    "runs in a table": "1,000 runs",
    "a row of counts": "100,000,000",
    "a log": "2,048 MiB",
    "a log's nesting": "nests too deeply",
    "a log's member": "1,000 times",
    "labels in a recording": "1,000 different outcomes",
    "conditions in a sweep": "1,000,000 conditions",
    "one long axis": "1,000,000 conditions",
    "episodes in a sweep": "1,000,000,000 episodes",
    "jobs": "1,024",
    "events": "limit of 64",
    "permutations": "to 1,000,000,",
    "unequal arms": "too unequal",
    "a plan's episodes": "to 1,000,000,000,",
    "an evidence document": "4 MiB",
    "its nesting": "levels",
    "a script": "256 MiB",
    "a notebook": "256 MiB",
    "a bundle's array": "4 GiB",
    "a bundle's file": "5 GiB",
    "a bundle's nesting": "200 levels",
    "a bundle's integer": "4,300 digits",
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's data")
def test_each_limit_refuses_in_one_short_line_under_a_memory_cap(tmp_path, pytestconfig):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*sys.path, str(pytestconfig.rootpath)])}
    # mimalloc reserves address space a GiB at a time, which the cap would count as used.
    environment["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    command = [sys.executable, "-m", "tests.release.limits"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, timeout=PATIENCE)
    refusals = dict(map(json.loads, printed.splitlines()))
    assert refusals.keys() == SAYS.keys()
    assert not {
        name: text[:200] for name, text in refusals.items() if SAYS[name] not in text or len(text) > 500
    }
