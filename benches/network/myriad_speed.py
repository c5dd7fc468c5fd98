"""Times GoogLeNet on `myriad2` beside onnxruntime on one thread.

    python benches/network/myriad_speed.py

All times are CPU time. corefield's are those of the whole process, with reading the model.
"""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import googlenet
import numpy as np
import onnx
import onnxruntime

COREFIELD = os.environ.get("COREFIELD", "target/release/corefield")
REPEATS = 5
MODES = {
    "with data": [],
    "--cycles-only": ["--cycles-only"],
    "--precision 16": ["--precision", "16"],
    "--precision 16 --cycles-only": ["--precision", "16", "--cycles-only"],
}


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def medians(actions: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The actions take turns, so that all see the same machine."""
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(REPEATS):
        for name, action in actions.items():
            started = cpu_seconds()
            action()
            times[name].append(cpu_seconds() - started)
    return {name: statistics.median(own) for name, own in times.items()}


def compare(folder: Path) -> None:
    model, picture = folder / "googlenet.onnx", folder / "data.npy"
    onnx.save(googlenet.model(), model)
    data = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    np.save(picture, data)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.run(None, {"data": data})

    totals: set[str] = set()

    def simulate(mode: list[str]) -> None:
        command = [COREFIELD, "infer", str(model), "--machine", "myriad2", "--input", str(picture)]
        text = subprocess.run(command + mode, check=True, capture_output=True, text=True).stdout
        totals.update(line for line in text.splitlines() if line.startswith("myriad2: "))

    actions: dict[str, Callable[[], object]] = {
        name: partial(simulate, mode) for name, mode in MODES.items()
    }
    # The peer's runs follow one another, so that its caches stay warm.
    (peer,) = medians({"peer": lambda: session.run(None, {"data": data})}).values()
    times = medians(actions)
    print(f"{f'onnxruntime {onnxruntime.__version__}, a warm run':40} {1e3 * peer:6.0f} ms")
    for name, seconds in times.items():
        print(f"corefield, {name:29} {1e3 * seconds:6.0f} ms: {seconds / peer:4.1f} times that")
    print("The modes give:", *sorted(totals), sep="\n  ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch))
