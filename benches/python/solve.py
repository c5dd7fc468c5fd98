"""`corefield.solve` against the same solve in a Rust program, and against SciPy.

Start it with benches/python/run. The three take turns on one system, each with its defaults.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import corefield
import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

TURNS = 9
REPEATS = 5
Array = NDArray[np.float64]


def system(n: int) -> tuple[Array, Array]:
    """Entries uniform in (-1, 1), and a diagonal that gives a condition number near 10."""
    random = np.random.default_rng(1)
    below = np.tril(random.uniform(-1, 1, (n, n)), -1)
    return below + below.T + 1.4 * n**0.5 * np.eye(n), random.uniform(-1, 1, n)


def timed(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def backward_error(a: Array, b: Array, x: Array) -> float:
    residual = b - a.astype(np.longdouble) @ x
    return float(abs(residual).max() / abs(a).sum(1).max() / abs(x).max())


def compare(program: str, n: int, threads: int) -> str:
    a, b = system(n)
    fortran = np.asfortranarray(a)
    solvers: list[Callable[[], Array]] = [
        lambda: corefield.solve(a, b, threads=threads),
        lambda: scipy.linalg.solve(a, b, assume_a="pos"),
        lambda: scipy.linalg.solve(fortran, b, assume_a="pos"),
    ]
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([a.ravel(), b]).tofile(file.name)
        command = [program, file.name, str(threads)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rust:

            def in_rust() -> float:
                assert rust.stdin and rust.stdout
                rust.stdin.write(b"\n")
                rust.stdin.flush()
                return float(rust.stdout.readline())

            timers: list[Callable[[], float]] = [in_rust]
            timers += [partial(timed, solver) for solver in solvers]
            turns: list[list[float]] = [[] for _ in timers]
            for _ in range(TURNS):
                for timer, times in zip(timers, turns):
                    # The last contender's threads spin for a while before they sleep.
                    time.sleep(0.12)
                    times.append(min(timer() for _ in range(REPEATS)))
    native, ours, *layouts = (1e3 * statistics.median(times) for times in turns)
    errors = [backward_error(a, b, solver()) for solver in solvers[:2]]
    return (
        f"| {threads} | {n} | {native:.3g} | {ours:.3g} ({errors[0]:.0e}) "
        f"| {min(layouts):.3g} ({errors[1]:.0e}) | {ours / native:.2f} | {min(layouts) / ours:.2f} |"
    )


def main() -> None:
    program, *orders = sys.argv[1:]
    print("| Threads | n | Rust | `corefield.solve` | SciPy | Time over Rust's | Against SciPy |")
    print("|---|---|---|---|---|---|---|")
    for threads in 1, 2:
        with threadpool_limits(threads):
            for n in map(int, orders or ["150", "2000"]):
                print(compare(program, n, threads), flush=True)


if __name__ == "__main__":
    main()
