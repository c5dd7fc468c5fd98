"""Times int8 ResNet-18 on q16 beside onnxruntime, and beside SCALE-Sim on the same layers.

    python examples/networks/resnet18.py FOLDER
    python benches/network/resnet18_speed.py FOLDER [--scale-sim PYTHON] [--layers NAME...]

PYTHON is that of a virtualenv with `scalesim` and `numpy<2`. Peak memory needs GNU time.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.utils
import onnxruntime

COREFIELD = os.environ.get("COREFIELD", "target/release/corefield")
REPEATS = 11


def seconds(*actions: Callable[[], object]) -> list[float]:
    """The median time of each action. They take turns, so that all see the same machine."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(REPEATS):
        for action, own in zip(actions, times, strict=True):
            started = time.perf_counter()
            action()
            own.append(time.perf_counter() - started)
    return [statistics.median(own) for own in times]


def corefield(model: Path, *options: str | Path) -> list[str | Path]:
    return [COREFIELD, "infer", model, "--machine", "q16", "--threads", "1", *options]


def run(command: list[str | Path]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, check=True, capture_output=True, text=True)


def against_onnxruntime(model: Path, sample: Path, scratch: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def load() -> onnxruntime.InferenceSession:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    whole = corefield(model, "--input", sample, "--output", scratch)
    counts = corefield(model, "--input", sample, "--cycles-only")
    loaded, inputs = load(), {"image": np.load(sample)}
    ours, cycles_only, theirs, inference = seconds(
        lambda: run(whole),
        lambda: run(counts),
        lambda: load().run(None, inputs),
        lambda: loaded.run(None, inputs),
    )
    print(f"onnxruntime {onnxruntime.__version__}, load and run {theirs * 1e3:8.1f} ms")
    print(f"  of which the run, once warm    {inference * 1e3:8.1f} ms")
    print(f"corefield, whole process         {ours * 1e3:8.1f} ms: {ours / theirs:.2f} times that")
    print(f"  with --cycles-only             {cycles_only * 1e3:8.1f} ms")
    peak = int(run(["time", "-f", "%M", *whole]).stderr.split()[-1]) * 1024
    print(f"peak memory {peak / 1e6:.0f} MB, for a model of {model.stat().st_size / 1e6:.1f} MB")


def against_scale_sim(path: Path, python: str, names: list[str] | None, scratch: Path) -> None:
    """Cuts the named convolutions out of the model, each from its int8 input to its int8 output."""
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graph = model.graph
    makers = {node.output[0]: node for node in graph.node}
    readers = {node.input[0]: node for node in graph.node}
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in graph.value_info
    }
    convolutions = {node.name: node for node in graph.node if node.op_type == "Conv"}
    topology = ["name, rows, columns, filter rows, filter columns, channels, filters, stride,"]
    inputs, outputs = set(), set()
    for index, name in enumerate(names or convolutions):
        node = convolutions[name]
        filters, channels, size, _ = shapes[node.input[1]]
        stride = onnx.helper.get_node_attr_value(node, "strides")[0]
        # SCALE-Sim has no padding, so it gets the input that gives the same output size.
        side = (shapes[node.output[0]][2] - 1) * stride + size
        topology.append(f"conv{index},{side},{side},{size},{size},{channels},{filters},{stride},")
        inputs.add(makers[node.input[0]].input[0])
        outputs.add(readers[node.output[0]].output[0])
    (scratch / "layers.csv").write_text("\n".join(topology) + "\n")
    cut = onnx.utils.Extractor(model).extract_model(sorted(inputs - outputs), sorted(outputs))
    onnx.save(cut, scratch / "layers.onnx")

    (ours,) = seconds(lambda: run(corefield(scratch / "layers.onnx")))
    script = Path(__file__).with_name("scale_sim.py")
    theirs = float(run([python, script, scratch / "layers.csv"]).stdout.split()[-1])
    print(f"layers {', '.join(names or convolutions)}:")
    print(f"SCALE-Sim, without its imports   {theirs * 1e3:8.0f} ms")
    print(
        f"corefield, whole process         {ours * 1e3:8.1f} ms: {theirs / ours:.0f} times faster"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="what examples/networks/resnet18.py wrote")
    parser.add_argument("--scale-sim", metavar="PYTHON")
    parser.add_argument("--layers", nargs="+", metavar="NAME", help="default: all 20 convolutions")
    arguments = parser.parse_args()
    model = arguments.folder / "resnet18-int8.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        against_onnxruntime(model, arguments.folder / "calibration/0.npy", Path(scratch))
        if arguments.scale_sim:
            against_scale_sim(model, arguments.scale_sim, arguments.layers, Path(scratch))
    return 0


if __name__ == "__main__":
    sys.exit(main())
