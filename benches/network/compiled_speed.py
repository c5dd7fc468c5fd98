"""Times the runs of a compiled `corefield.Network` beside onnxruntime's warm runs, on one thread.

    python benches/network/export_models.py FOLDER resnet50-script vit
    python benches/network/compiled_speed.py FOLDER/resnet50-script FOLDER/vit

Each folder holds `model.onnx`, `input/NAME.npy` and `samples/`. All other settings are the defaults,
so a run includes the float run that judges it. The status is 1 if a ratio is over the target.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import corefield
import numpy as np
import onnxruntime

TARGET = 5.0


def measure(folder: Path, repeats: int, clock: Callable[[], float], has_samples: bool) -> float:
    inputs = {path.stem: np.load(path) for path in (folder / "input").glob("*.npy")}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    network = corefield.Network(folder / "model.onnx")
    samples = folder / "samples" if has_samples else None

    started = clock()
    network.run(inputs, calibrate=samples, threads=1)
    first = clock() - started
    peer.run(None, inputs)
    # They take turns, so that both see the same machine.
    ours, theirs = [], []
    for _ in range(repeats):
        started = clock()
        result = network.run(inputs, calibrate=samples, threads=1)
        between = clock()
        peer.run(None, inputs)
        ours.append(between - started)
        theirs.append(clock() - between)
    own, other = statistics.median(ours), statistics.median(theirs)
    print(
        f"{folder.name:20} first run {first:6.2f} s, later runs {1e3 * own:6.0f} ms "
        f"({result.new_plans} new plans, error {100 * result.record['network']['error']:.2f} %), "
        f"onnxruntime {1e3 * other:5.0f} ms: {own / other:.2f} times as long"
    )
    return own / other


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=11)
    parser.add_argument("--no-samples", action="store_true", help="calibrate on the input itself")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", corefield.CorefieldWarning)
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(f"onnxruntime {onnxruntime.__version__}, medians of {arguments.repeats}")
    ratios = [
        measure(folder, arguments.repeats, clock, not arguments.no_samples)
        for folder in arguments.folders
    ]
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
