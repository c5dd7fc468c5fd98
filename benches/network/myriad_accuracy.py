"""Writes the tables that compare GoogLeNet on `myriad2` with a Myriad 2 stick.

    python benches/network/myriad_accuracy.py [OPTION...]

The options, such as `--set ddr.latency_cycles=60`, go to `corefield infer`. The program is the one
that COREFIELD names, or else `corefield` on the path.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import googlenet
import onnx

# Milliseconds with 12 SHAVEs, from the example of mvNCProfile in the manual of Movidius's NCSDK 2
# (github.com/movidius/ncsdk, docs/tools/profile.html).
TOTAL_MS = 88.66
BRANCHES = ("1x1", "3x3_reduce", "3x3", "5x5_reduce", "5x5", "pool", "pool_proj")
MODULE_MS = {
    "3a": (0.67, 0.81, 4.52, 0.37, 0.73, 0.42, 0.54),
    "3b": (0.95, 0.94, 7.99, 0.36, 2.32, 0.55, 0.61),
    "4a": (0.95, 0.47, 2.09, 0.19, 0.31, 0.28, 0.36),
    "4b": (1.18, 0.80, 2.58, 0.26, 0.78, 0.31, 0.46),
    "4c": (0.65, 0.65, 3.23, 0.26, 0.78, 0.31, 0.46),
    "4d": (0.77, 0.85, 2.80, 0.31, 0.84, 0.29, 0.44),
    "4e": (1.47, 1.28, 4.62, 0.39, 1.20, 0.31, 0.68),
    "5a": (0.77, 0.50, 1.66, 0.27, 0.50, 0.14, 0.47),
    "5b": (1.03, 0.56, 1.79, 0.33, 0.73, 0.15, 0.47),
}
LAYER_MS = {
    "conv1/7x7_s2": 5.63,
    "pool1/3x3_s2": 1.06,
    "pool1/norm1": 0.54,
    "conv2/3x3_reduce": 0.97,
    "conv2/3x3": 11.55,
    "conv2/norm2": 1.44,
    "pool2/3x3_s2": 0.77,
    "pool3/3x3_s2": 0.55,
    "pool4/3x3_s2": 0.24,
    "pool5/7x7_s1": 0.20,
    "loss3/classifier": 0.78,
    "prob": 0.18,
} | {
    f"inception_{module}/{branch}": time
    for module, times in MODULE_MS.items()
    for branch, time in zip(BRANCHES, times, strict=True)
}
LONG_LAYER_MS = 0.5

# By the number of SHAVEs: milliseconds on the host, and the whole stick's watts. They were read to
# about 5 ms and 0.03 W from the plots of github.com/softserveinc-rnd/fpga-gpu-benchmarking.
SCALING = {1: (563, 0.76), 2: (300, 0.90), 4: (172, 1.12), 8: (118, 1.43), 12: (100, 1.73)}
# What the host adds to the chip's own time: the difference of the two sources at 12 SHAVEs.
HOST_MS = SCALING[12][0] - TOTAL_MS


@dataclass
class Simulated:
    """One run of the network."""

    layer_ms: dict[str, float]
    total_ms: float
    watts: float


def simulate(model: Path, shaves: int, options: list[str]) -> Simulated:
    path = model.with_suffix(".json")
    command = [os.environ.get("COREFIELD", "corefield"), "infer", str(model), "--record", str(path)]
    command += ["--machine", "myriad2", "--set", f"shave.count={shaves}"]
    command += ["--precision", "16", "--cycles-only", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    record = json.loads(path.read_text())
    layers = {layer["name"]: 1e3 * layer["seconds"] for layer in record["network"]["layers"]}
    seconds = record["seconds"]
    return Simulated(layers, 1e3 * seconds, record["myriad"]["derived_joules"] / seconds)


def measure(options: list[str]) -> dict[int, Simulated]:
    """A run for each number of SHAVEs that was measured."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "googlenet.onnx"
        onnx.save(googlenet.model(), model)
        return {shaves: simulate(model, shaves, options) for shaves in SCALING}


def long_layer_errors(run: Simulated) -> list[float]:
    long = {name: time for name, time in LAYER_MS.items() if time > LONG_LAYER_MS}
    return [abs(run.layer_ms[name] / time - 1) for name, time in long.items()]


def stick_factor(runs: dict[int, Simulated]) -> float:
    """The stick's watts for each of the chip's, which only the two curves' heights can tell."""
    return statistics.geometric_mean(SCALING[n][1] / run.watts for n, run in runs.items())


def percent(ours: float, theirs: float) -> str:
    return f"{round(100 * (ours / theirs - 1)):+d} %"


def tables(runs: dict[int, Simulated]) -> str:
    """The comparison, in Markdown."""
    full, errors, factor = runs[12], long_layer_errors(runs[12]), stick_factor(runs)
    mean, worst = 100 * statistics.mean(errors), 100 * max(errors)
    total = f"{full.total_ms:.2f} ms, {percent(full.total_ms, TOTAL_MS)} from the stick's"
    times = "SHAVEs | Simulated, ms | With the host's share | Stick, ms | Error"
    lines = [
        f"With 12 SHAVEs the total is {total} {TOTAL_MS} ms. The {len(errors)} layers that take",
        f"it over {LONG_LAYER_MS} ms are {mean:.1f} % off on average, and {worst:.0f} % at worst.",
        "",
        f"| {times} | Chip, W | Times {factor:.2f} | Stick, W | Error |",
        "|---" * 9 + "|",
    ]
    for shaves, run in runs.items():
        (time, watts), on_host = SCALING[shaves], run.total_ms + HOST_MS
        lines.append(
            f"| {shaves} | {run.total_ms:.0f} | {on_host:.0f} | {time} | {percent(on_host, time)}"
            f" | {run.watts:.3f} | {factor * run.watts:.2f} | {watts:.2f}"
            f" | {percent(factor * run.watts, watts)} |"
        )

    def cell(name: str) -> str:
        return f"{full.layer_ms[name]:.2f} ({LAYER_MS[name]:.2f})"

    lines += ["", "Each layer's simulated milliseconds follow, with the stick's in brackets.", ""]
    lines += [f"| Module | {' | '.join(BRANCHES)} |", "|---" * (1 + len(BRANCHES)) + "|"]
    for module in MODULE_MS:
        cells = (cell(f"inception_{module}/{branch}") for branch in BRANCHES)
        lines.append(f"| {module} | {' | '.join(cells)} |")
    lines += ["", "| Layer | ms |", "|---|---|"]
    lines += [f"| {name} | {cell(name)} |" for name in LAYER_MS if "inception" not in name]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(tables(measure(sys.argv[1:])), end="")
