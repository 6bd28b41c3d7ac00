"""python -m benchmarks [NAME...] runs the named `bench_NAME` modules, or all of them."""

import subprocess
import sys
from pathlib import Path

everything = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for name in sys.argv[1:] or everything:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.bench_{name}"], check=True)
