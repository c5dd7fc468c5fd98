"""Networks from Python, against onnxruntime and the command line."""

import corefield
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from PIL import Image

RANDOM = np.random.default_rng(0)


def convolution():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[1, 3, 12, 12] x) => (float[1, 4, 10, 10] y) { sums = Conv(x, w) y = Relu(sums) }
    """)
    weights = np.linspace(-1, 1, 108, dtype=np.float32).reshape(4, 3, 3, 3)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def test_a_float_model_is_calibrated_on_arrays_and_agrees_with_onnxruntime():
    model, samples = convolution(), RANDOM.random((8, 1, 3, 12, 12), np.float32)
    x = samples[0].transpose(0, 1, 3, 2).astype(">f4")
    result = corefield.Network(model).run(x, "q8", calibrate=[*samples, x], precision=16)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected = session.run(None, {"x": x.astype(np.float32)})[0]
    np.testing.assert_allclose(result.outputs["y"], expected, atol=2e-3, strict=True)
    layers = result.record.frame("network.layers")
    assert 0 < layers["total_cycles"].sum() <= result.record.cycles and "Conv" in str(result)


def test_a_picture_gives_the_command_lines_record(tmp_path, command_record):
    model, picture = tmp_path / "model.onnx", tmp_path / "a=b.png"
    onnx.save(convolution(), model)
    Image.fromarray(RANDOM.integers(0, 256, (20, 20, 3), np.uint8)).save(picture)
    with pytest.warns(corefield.CorefieldWarning, match="calibrated on the input itself"):
        result = corefield.Network(model).run(picture, mean=[-0.5, 0.4, 0.3], std=0.25)
    options = "--input", f"x={picture}", "--mean=-0.5,0.4,0.3", "--std=0.25"
    assert {**result.record, "wall": None} == command_record("infer", model, *options)


def test_integer_inputs_by_name_are_exact():
    network = corefield.Network(
        onnx.parser.parse_model("""
            <ir_version: 8, opset_import: ["" : 17]>
            net (int32[N] a, int32[N] b) => (int32[N] c, bool[N] d) { c = Sub(a, b) d = Less(a, b) }
        """)
    )
    a, b = RANDOM.integers(-1000, 1000, (2, 50), np.int32)
    outputs = network.run({"b": b, "a": a}).outputs
    np.testing.assert_array_equal(outputs["c"], a - b, strict=True)
    np.testing.assert_array_equal(outputs["d"], a < b, strict=True)
    assert network.run({"a": a, "b": b}, cycles_only=True).outputs == {}
    for inputs, words in (a, "by name"), ({"a": a}, "`b`"), ({"a": a, "b": b[1:]}, "49"):
        with pytest.raises(corefield.InputError, match=words):
            network.run(inputs)
    with pytest.raises(corefield.CycleLimit) as caught:
        network.run({"a": a, "b": b}, max_cycles=10)
    assert caught.value.record.findings[0].kind == "cycle-limit"


def test_what_is_not_a_model_is_refused():
    with pytest.raises(FileNotFoundError):
        corefield.Network("missing.onnx")
    with pytest.raises(corefield.InputError, match="not an ONNX model"):
        corefield.Network(b"text")


def test_outputs_that_cannot_be_accurate_raise():
    network = corefield.Network(
        onnx.parser.parse_model("""
            <ir_version: 8, opset_import: ["" : 17]>
            net (float[64] x) => (float[64] y) <float far = {1e9}> { e = Exp(x) a = Mul(e, far) y = Sin(a) }
        """)
    )
    with pytest.raises(corefield.AccuracyError, match="output `y`") as caught:
        network.run(RANDOM.random(64, np.float32) * 20)
    assert caught.value.record["network"]["outputs"]["y"]["error"] > 0.02
