"""What the network tests share: the examples' two runners, and a way to write small models."""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/networks"
ONNX_DATA = Path(onnx.__file__).parent / "backend/test/data"

os.environ.setdefault("COREFIELD", str(ROOT / "target/debug/corefield"))
sys.path.insert(0, str(EXAMPLES))
runners = importlib.import_module("runners")
command, Refused, worst_layer_steps = (
    runners.command,
    runners.Refused,
    runners.worst_layer_steps,
)
reference = runners.run_onnxruntime


def infer(model, inputs, *options):
    """Every run with data is checked, so that a false alarm in any operator fails a test."""
    check = [] if "--cycles-only" in options else ["--check"]
    return runners.run_corefield(model, inputs, *options, *check)


def relative_error(found, expected):
    assert found.shape == expected.shape
    expected = expected.astype(np.float64)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def save_samples(folder, samples):
    """Writes dicts of arrays as a calibration folder."""
    for index, sample in enumerate(samples):
        (folder / str(index)).mkdir(parents=True)
        for name, array in sample.items():
            np.save(folder / str(index) / f"{name}.npy", array)
    return folder


class Builder:
    """Writes a model a node at a time. Arrays and numbers among a node's inputs become weights."""

    def __init__(self, opset=17, seed=0):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs = [], [], []

    def input(self, name, shape, dtype=np.float32):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def __call__(self, operator, *inputs, outputs=1, **attributes):
        name = f"{operator}_{len(self.nodes)}"
        results = [f"{name}_{index}" for index in range(outputs)]
        names = [self.name_of(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def normal(self, *shape, spread=1.0):
        return (self.random.standard_normal(shape) * spread).astype(np.float32)

    def conv(self, x, channels, filters, size=3, stride=1, group=1, **attributes):
        depth = channels // group
        weights = self.normal(filters, depth, size, size, spread=(2 / (depth * size * size)) ** 0.5)
        attributes.setdefault("pads", [size // 2] * 4)
        bias = self.normal(filters, spread=0.1)
        return self("Conv", x, weights, bias, strides=[stride] * 2, group=group, **attributes)

    def batch_norm(self, x, channels):
        scale, variance = self.random.uniform(0.5, 1.5, (2, channels))
        shift, mean = self.normal(2, channels, spread=0.2)
        return self("BatchNormalization", x, scale, shift, mean, variance)

    def dense(self, x, inputs, outputs):
        product = self("MatMul", x, self.normal(inputs, outputs, spread=inputs**-0.5))
        return self("Add", product, self.normal(outputs, spread=0.1))

    def model(self, *outputs):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(own, 1) for own in {n.domain for n in self.nodes} - {""}]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return onnx.shape_inference.infer_shapes(model)
