"""The test data in the onnx wheel: node tests for every listed operator, and the light networks."""

import functools
import re
from collections import Counter

import numpy as np
import onnx
import pytest
from network_support import (
    ONNX_DATA,
    Refused,
    command,
    infer,
    reference,
)
from onnx import TensorProto, numpy_helper

# A real output is within this share of the largest expected value of its tensor.
BOUNDS = {"16": 0.002, "auto": 0.03}
# Rounding to integers may go the other way where the input is within a 16-bit step of a tie.
ROUNDING = {"QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul"}
# The wheel's data for these is not what onnxruntime gives, which is followed here. For `Attention`,
# later releases of onnx agree with onnxruntime on which scores each mode shows.
AS_ONNXRUNTIME = re.compile(
    r"test_attention_.*qk_matmul_(bias|softcap)(?!.*expanded)"
    r"|test_resize_downsample_scales_(linear|cubic)_align_corners"
)
# Log(ReduceSum(Exp(x))). No 16-bit tensor holds both e and e^60, so a forced run must warn.
BEYOND_16_BITS = re.compile(r"test_reduce_log_sum_exp_(?!default).*keepdims_.*_expanded")
# Its sums reach 30 times the size of its state, so 16 bits leave a little more error.
LOOSER = {"test_gru_seq_length": 2}
# These have no node test in the wheel but with random results, and test_network_operators.py has them.
TESTED_APART = {
    *("Expm1", "Log1p"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
}
# This is onnxruntime's own, though it has no domain. test_network_fused.py has it.
TESTED_APART |= {"SimplifiedLayerNormalization"}
# Their node tests take or give sequences, which exist only inside a model. test_network_types.py
# has them.
TESTED_APART |= {"ConcatFromSequence", "SplitToSequence"}
TESTED_APART |= {
    f"Sequence{end}" for end in ["At", "Construct", "Empty", "Erase", "Insert", "Length"]
}
FOREIGN_TYPES = {
    getattr(TensorProto, name)
    for name in TensorProto.DataType.keys()  # noqa: SIM118
    if name.startswith(("FLOAT8", "FLOAT4", "STRING"))
}


@functools.cache
def listed_operators():
    lines = command("--list-ops").stdout.splitlines()
    return {line.strip() for line in lines if line.startswith("  ")}


@functools.cache
def node_tests():
    """Each test all of whose operators are listed, by name."""
    paths = sorted(ONNX_DATA.glob("node/*/model.onnx"))
    models = {path.parent.name: onnx.load(path) for path in paths}
    return {
        name: model
        for name, model in models.items()
        if all(node.op_type in listed_operators() - TESTED_APART for node in model.graph.node)
    }


def tensors(name, kind):
    """The test's inputs or outputs, in the types that a .npy file can hold."""
    paths = ONNX_DATA.glob(f"node/{name}/test_data_set_0/{kind}_*.pb")
    paths = sorted(paths, key=lambda path: int(path.stem.split("_")[1]))
    arrays = [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
    wider = {"bfloat16": np.float32, "int4": np.int8, "uint4": np.uint8}
    return [array.astype(wider.get(array.dtype.name, array.dtype)) for array in arrays]


def expected_refusal(name):
    """What the test needs that the EPU lacks, as words of the message that must refuse it."""
    graph = node_tests()[name].graph
    ends = [*graph.input, *graph.output]
    if not all(end.type.HasField("tensor_type") for end in ends):
        return "is not a tensor|unsupported operators"
    if any(end.type.tensor_type.elem_type in FOREIGN_TYPES for end in ends):
        return "element type"
    if name.startswith("test_training_dropout") and "zero_ratio" not in name:
        return "training mode"
    if name == "test_scan_sum":
        return "opset 8"
    return None


def given_inputs(name):
    names = [value.name for value in node_tests()[name].graph.input]
    return dict(zip(names, tensors(name, "input"), strict=True))


def check(name, precision):
    graph = node_tests()[name].graph
    path = ONNX_DATA / "node" / name / "model.onnx"
    run = infer(path, given_inputs(name), "--precision", precision)
    results = tensors(name, "output")
    if name.startswith("test_qlinearmatmul") and "_int8" in name:
        # The wheel's data wraps around where the specification, and onnxruntime, saturate.
        # onnxruntime lacks the float16 variant, whose operands are the same.
        twin = name.replace("float16", "float32")
        results = reference(ONNX_DATA / "node" / twin / "model.onnx", given_inputs(twin)).values()
    if AS_ONNXRUNTIME.match(name):
        results = reference(path, given_inputs(name)).values()
    bound = BOUNDS[precision] * LOOSER.get(name, 1)
    for output, expected in zip(graph.output, results, strict=True):
        found = run.outputs[output.name]
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(found, expected, rtol=0, atol=bound * float(peak))
        else:
            steps = any(node.op_type in ROUNDING for node in graph.node)
            np.testing.assert_allclose(found.astype(np.int64), expected, rtol=0, atol=int(steps))


@pytest.mark.parametrize("name", node_tests())
def test_node(name):
    refusal = expected_refusal(name)
    if refusal is None:
        check(name, "auto")
        if BEYOND_16_BITS.match(name):
            path = ONNX_DATA / "node" / name / "model.onnx"
            assert "from the float run" in infer(path, given_inputs(name), "--precision=16").stderr
        elif all(np.isfinite(array).all() for array in tensors(name, "input")):
            check(name, "16")
        return
    inputs = {} if refusal != "training mode" else given_inputs(name)
    with pytest.raises(Refused, match=refusal):
        infer(ONNX_DATA / "node" / name / "model.onnx", inputs)


def test_every_listed_standard_operator_has_a_node_test_that_runs():
    outcomes = Counter(expected_refusal(name) for name in node_tests())
    print(outcomes)
    running = (model for name, model in node_tests().items() if expected_refusal(name) is None)
    covered = {node.op_type for model in running for node in model.graph.node}
    assert {name for name in listed_operators() if "." not in name} - covered == TESTED_APART


LIGHT = sorted(ONNX_DATA.glob("light/*.onnx"))


def test_there_are_nine_light_networks():
    assert len(LIGHT) == 9


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_light_network(path):
    graph = onnx.load(path).graph
    constants = {tensor.name for tensor in graph.initializer}
    (source,) = [value for value in graph.input if value.name not in constants]
    shape = [dim.dim_value for dim in source.type.tensor_type.shape.dim]
    # The input that onnx's own runner makes for these.
    ramp = (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)
    expected = numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    run = infer(path, {source.name: ramp}, "--precision", "16")
    np.testing.assert_allclose(run.output, expected, rtol=BOUNDS["16"])
    # Their weights are all alike, so most give a uniform answer whatever happens on the way.
    assert max(layer["error"] for layer in run.layers) < 0.02
