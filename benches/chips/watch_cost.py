"""Prints what --check and --profile cost on the EPU and the Myriad, as ratios to a plain run.

The runs take turns, so that all meet the same noise, and the best time of each counts.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from solve_table import PROGRAM, covariance, row, solve

Workload = Callable[..., float]


def time_command(command: list[str], folder: Path, *options: str, program: str) -> float:
    record = folder / "record.json"
    subprocess.run(
        [program, *command, "--record", str(record), *options], capture_output=True, check=True
    )
    return float(json.loads(record.read_text())["wall"]["seconds"])


def time_solve(matrix: Path, machine: str, *options: str, program: str) -> float:
    record = solve(matrix, matrix.parent, "--machine", *machine.split(), *options, program=program)
    return float(record["wall"]["solve_seconds"])


def workloads(folder: Path, model: str | None) -> dict[str, Workload]:
    picture, matrix = folder / "in.pgm", folder / "a.npy"
    picture.write_bytes(b"P5 3840 2160 255\n" + np.random.default_rng(0).bytes(3840 * 2160))
    np.save(matrix, covariance(600))
    commands = {"Gaussian, 4K": ["filter", "gaussian", str(picture), "-o", str(folder / "o.pgm")]}
    if model:
        commands[Path(model).stem] = ["infer", model]
    found: dict[str, Workload] = {}
    for machine in ["q8", "q32"]:
        for name, command in commands.items():
            found[f"{name}, {machine}"] = partial(
                time_command, [*command, "--machine", machine], folder
            )
    for machine in ["q16", "myriad1", "myriad1 --tier naive", "myriad2"]:
        found[f"Solve of order 600, {machine}"] = partial(time_solve, matrix, machine)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="an ONNX file to time too")
    parser.add_argument("--baseline", help="another build of corefield, to compare plain runs with")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    runs: dict[str, tuple[str, list[str]]] = {"Plain": (PROGRAM, [])} | {
        f"`{option}`": (PROGRAM, [option]) for option in ["--check", "--profile"]
    }
    if arguments.baseline:
        runs["Baseline"] = (arguments.baseline, [])
    row("Workload", *runs)
    row(*["---"] * (1 + len(runs)))
    with tempfile.TemporaryDirectory() as folder:
        for name, workload in workloads(Path(folder), arguments.model).items():
            rounds = [
                [workload(*options, program=program) for program, options in runs.values()]
                for _ in range(arguments.rounds)
            ]
            plain, *others = (min(times) for times in zip(*rounds, strict=True))
            row(name, f"{plain * 1e3:.0f} ms", *(f"{time / plain:.2f}x" for time in others))


if __name__ == "__main__":
    main()
