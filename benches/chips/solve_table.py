"""Solves one system on every machine, and prints the table of docs/solver/chips.md.

The default is the covariance matrix of 1000 random points in a square. It fails unless every
machine meets the limit on the backward error without a fallback. e16 and e64 need the SDK.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MACHINES = ["native", "myriad1", "myriad2", "e16", "e64", "q8", "q16", "q32"]
PROGRAM = os.environ.get("COREFIELD", "corefield")


def covariance(order: int) -> NDArray[np.float64]:
    """Dense and positive definite: the correlation of two points decays with their distance."""
    x, y = np.random.default_rng(1).random((2, order))
    matrix: NDArray[np.float64] = np.exp(-np.hypot(x[:, None] - x, y[:, None] - y) / 0.2)
    return matrix


def solve(matrix: Path, folder: Path, *options: str, program: str = PROGRAM) -> dict[str, Any]:
    """The record of one solve, with b = A * ones."""
    record = folder / "record.json"
    command = [program, "solve", str(matrix), "-o", str(folder / "x.npy"), "--method", "mixed"]
    done = subprocess.run(
        [*command, "--record", str(record), *options], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(options)}: {done.stderr}")
    return dict(json.loads(record.read_text()))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrix", nargs="?", type=Path, help="a matrix of your own")
    parser.add_argument("--order", type=int, default=1000)
    parser.add_argument("--machines", nargs="+", default=MACHINES)
    arguments = parser.parse_args()
    times = ["Simulated time", "On the chip", "On its host"]
    row("Machine", *times, "Iterations", "Backward error", "Time to run")
    row(*["---"] * 7)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        matrix = arguments.matrix or folder / "a.npy"
        if arguments.matrix is None:
            np.save(matrix, covariance(arguments.order))
        for machine in arguments.machines:
            record = solve(matrix, folder, "--machine", machine)
            outcome, offload = record["solve"], record.get("offload")
            error, limit = outcome["backward_error"], outcome["backward_error_limit"]
            if outcome["path"] != "mixed" or not error <= limit:
                sys.exit(f"{machine}: {outcome['reason']}, with a backward error of {error:.1e}")
            fields = ["seconds", "chip_seconds", "host_seconds"]
            times = [f"{offload[field] * 1e3:.1f} ms" if offload else "" for field in fields]
            wall = f"{record['wall']['solve_seconds']:.3f} s"
            row(f"`{machine}`", *times, outcome["iterations"], f"{error:.1e}", wall)
    order, condition = outcome["order"], outcome["scaled_condition"]
    print(f"\nOrder {order}; condition number about {condition:.0e}; limit {limit:.1e}.")


if __name__ == "__main__":
    main()
