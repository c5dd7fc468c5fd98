"""Times one sweep on one worker and on two, on local cores and on Dask.

Usage: workers.py [ROUNDS], with corefield on the path or in $COREFIELD
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import LocalCluster

ORDER = 1200
SWEEP = """
command = "solve A.npy -o x.npy"
[grid]
machine = ["myriad1", "myriad2"]
shave.count = [2, 4, 6, 8]
dma.engines = [1, 2, 3, 4, 6, 8]
"""


def seconds(program: str, sweep: Path, option: str) -> float:
    """The time of the whole command, with nothing stored."""
    with tempfile.TemporaryDirectory() as results:
        started = time.perf_counter()
        words = [program, "sweep", str(sweep), f"--output={results}", option]
        done = subprocess.run(words, check=True, capture_output=True, text=True)
        elapsed = time.perf_counter() - started
    if "48 points: 48 ok" not in done.stdout:
        sys.exit(done.stdout)
    return elapsed


def compare(name: str, program: str, sweep: Path, options: list[str], rounds: int) -> None:
    times = [[seconds(program, sweep, option) for option in options] for _ in range(rounds)]
    one, two = (min(column) for column in zip(*times, strict=True))
    print(f"{name}: one worker {one:.2f} s, two {two:.2f} s, {one / two:.2f} times as fast")


def cluster(workers: int) -> LocalCluster:
    return LocalCluster(  # type: ignore[no-untyped-call, unused-ignore]
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def main() -> None:
    program = os.environ.get("COREFIELD", "corefield")
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    os.environ["COREFIELD_PYTHON"] = sys.executable
    with tempfile.TemporaryDirectory() as folder:
        g = np.random.default_rng(1).uniform(-1, 1, (ORDER, ORDER))
        np.save(Path(folder) / "A.npy", g @ g.T + ORDER * np.eye(ORDER))
        sweep = Path(folder) / "sweep.toml"
        sweep.write_text(SWEEP)
        compare("local", program, sweep, ["--workers=1", "--workers=2"], rounds)
        with cluster(1) as one, cluster(2) as two:
            options = [f"--scheduler={it.scheduler_address}" for it in (one, two)]
            compare("Dask", program, sweep, options, rounds)


if __name__ == "__main__":
    main()
