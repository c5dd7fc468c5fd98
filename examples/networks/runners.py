"""Running one ONNX file with `corefield infer` and with onnxruntime."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from exact_sums import with_unsigned_weights
from onnx import helper

COREFIELD = os.environ.get("COREFIELD", "corefield")

Tensors = dict[str, np.ndarray]


@dataclass
class Run:
    """What `corefield infer` wrote and printed."""

    outputs: Tensors
    record: dict[str, Any]
    stdout: str
    stderr: str

    @property
    def cycles(self) -> int:
        return int(self.record["cycles"])

    @property
    def layers(self) -> list[dict[str, Any]]:
        return list(self.record["network"]["layers"])

    @property
    def output(self) -> np.ndarray:
        (only,) = self.outputs.values()
        return only


class Refused(Exception):
    """`corefield infer` ended with an error message."""


def command(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """Runs `corefield infer` with these arguments."""
    done = subprocess.run(
        [COREFIELD, "infer", *arguments], capture_output=True, text=True, check=False
    )
    if done.returncode in (1, 2):
        raise Refused(done.stderr)
    if done.returncode != 0:
        raise RuntimeError(f"corefield ended with status {done.returncode}: {done.stderr}")
    return done


def run_corefield(model: Path | onnx.ModelProto, inputs: Tensors, *options: str | Path) -> Run:
    """Runs a model on a simulated chip. Each `/` in an output's name becomes `_`, as in its file's."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, folder / "model.onnx")
            model = folder / "model.onnx"
        arguments: list[str | Path] = [
            model,
            "--record",
            folder / "record.json",
            *options,
        ]
        for index, (name, array) in enumerate(inputs.items()):
            np.save(folder / f"{index}.npy", array)
            arguments += ["--input", f"{name}={folder / f'{index}.npy'}"]
        if "--cycles-only" not in options:
            arguments += ["--output", folder / "out"]
        done = command(*arguments)
        outputs = {path.stem: np.load(path) for path in sorted(folder.glob("out/*.npy"))}
        record = json.loads((folder / "record.json").read_text())
        return Run(outputs, record, done.stdout, done.stderr)


def run_onnxruntime(model: Path | onnx.ModelProto, inputs: Tensors) -> Tensors:
    """onnxruntime's outputs, with each node run as it is written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    loaded = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    source = with_unsigned_weights(loaded).SerializeToString()
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name.replace("/", "_") for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def worst_layer_steps(path: Path, inputs: Tensors, *options: str) -> dict[str, int]:
    """For each quantised tensor, the most steps between our result and onnxruntime's.

    The model is cut at every such tensor and each piece gets onnxruntime's own inputs, so that a
    difference in one layer does not reach the next.
    """
    model = onnx.load(path)
    graph = model.graph
    quantisers = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm")
    cuts = [node.output[0] for node in graph.node if node.op_type.startswith(quantisers)]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts)
    expected = run_onnxruntime(model, inputs)

    inputs = dict(inputs)
    for name, array in zip(cuts, expected.values(), strict=True):
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(f"{name}.cut", kind, array.shape))
        inputs[f"{name}.cut"] = array
    for node in graph.node:
        node.input[:] = [f"{name}.cut" if name in cuts else name for name in node.input]
    found = run_corefield(model, inputs, *options).outputs
    return {name: int(np.abs(found[name].astype(int) - expected[name]).max()) for name in expected}
