"""Every form that onnxruntime's quantiser writes, layer by layer against onnxruntime."""

import logging
from types import SimpleNamespace

import network_families as families
import numpy as np
import onnx
import onnx.parser
import pytest
from network_support import (
    Builder,
    command,
    infer,
    reference,
    relative_error,
    save_samples,
    worst_layer_steps,
)
from onnxruntime.quantization import (
    QuantFormat,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

logging.disable(logging.WARNING)

S8, U8 = QuantType.QInt8, QuantType.QUInt8
# Format, activations, weights, per channel.
FORMS = {
    "qdq-s8s8-channel": (QuantFormat.QDQ, S8, S8, True),
    "qdq-u8s8-tensor": (QuantFormat.QDQ, U8, S8, False),
    "qdq-u8u8-channel": (QuantFormat.QDQ, U8, U8, True),
    "operator-s8s8-tensor": (QuantFormat.QOperator, S8, S8, False),
    "operator-u8s8-channel": (QuantFormat.QOperator, U8, S8, True),
    "operator-u8u8-tensor": (QuantFormat.QOperator, U8, U8, False),
}


def quantise(model, samples, folder, form, **extra_options):
    form, activations, weights, per_channel = form
    remaining = iter(samples)
    onnx.save(model, folder / "float.onnx")
    quantize_static(
        folder / "float.onnx",
        folder / "quantised.onnx",
        SimpleNamespace(get_next=lambda: next(remaining, None)),
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
        extra_options=extra_options,
    )
    return folder / "quantised.onnx"


def test_the_largest_products_add_up_exactly_here_and_in_the_reference():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        sums (uint8[1, 4] x) => (int32[1, 2] y)
        <int8[4, 2] w = {127, -128, 127, -128, 127, -128, 127, -128}, uint8 xz = {0}, int8 wz = {0}>
        { y = MatMulInteger(x, w, xz, wz) }
    """)
    inputs, expected = {"x": np.full((1, 4), 255, np.uint8)}, [[4 * 255 * 127, 4 * 255 * -128]]
    assert reference(model, inputs)["y"].tolist() == expected
    assert infer(model, inputs).output.tolist() == expected


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", [*families.VISION, families.bert])
def test_each_layer_is_within_one_step(family, form, tmp_path):
    make = families.sentences if family is families.bert else families.pictures
    model = onnx.version_converter.convert_version(family(), 17)
    if family is families.bert:
        # The quantiser itself cannot cope with a mask of -3e38.
        (mask,) = [w for w in model.graph.initializer if w.raw_data == b"\xff\xff\x7f\xff"]
        mask.raw_data = np.float32(-30).tobytes()
    path = quantise(model, make(8, seed=2), tmp_path, FORMS[form])
    (inputs,) = make(1, seed=1)
    steps = worst_layer_steps(path, inputs, "--precision", "16")
    assert len(steps) > 3
    assert max(steps.values()) <= 1, steps
    (expected,) = reference(path, inputs).values()
    assert relative_error(infer(path, inputs).output, expected) < 0.05


@pytest.mark.parametrize("form", FORMS)
def test_a_wholly_quantised_model_is_not_calibrated_and_uses_8_bit_macs(form, tmp_path):
    path = quantise(families.resnet(), families.pictures(4, seed=2), tmp_path, FORMS[form])
    (inputs,) = families.pictures(1, seed=1)
    run = infer(path, inputs)
    if form != "operator-s8s8-tensor":  # Here the quantiser leaves pooling in floating point.
        assert run.record["findings"] == []
        assert all(layer["error"] is None for layer in run.layers)
    assert {tuple(layer["mac_bits"]) for layer in run.layers if layer["macs"]} == {(8, 8)}
    assert all(layer["error"] < 0.05 for layer in infer(path, inputs, "--compare").layers)


@pytest.mark.parametrize("activations", [QuantType.QInt16, QuantType.QUInt16])
@pytest.mark.parametrize("weights", [S8, QuantType.QInt4])
def test_other_widths(activations, weights, tmp_path):
    form = (QuantFormat.QDQ, activations, weights, True)
    model = onnx.version_converter.convert_version(families.resnet(), 21)
    path = quantise(model, families.pictures(4, seed=2), tmp_path, form)
    assert max(worst_layer_steps(path, *families.pictures(1, seed=1)).values()) <= 1


def test_every_listed_microsoft_operator_that_the_quantiser_writes(tmp_path):
    b = Builder()
    x = b.input("x", [1, 3, 32, 32])
    y = b("LeakyRelu", b.conv(x, 3, 3))
    y = b(
        "Where",
        b.random.random((32, 32)) < 0.5,
        b("Mul", x, b("Sigmoid", y)),
        b("Add", x, y),
    )
    y = b("AveragePool", b("Concat", x, y, axis=1), kernel_shape=[3, 3], pads=[1] * 4)
    y = b(
        "Gemm",
        b("Flatten", b("GlobalAveragePool", y)),
        b.normal(6, 9),
        b.normal(9),
        alpha=2.0,
    )
    form, samples = FORMS["operator-u8s8-channel"], families.pictures(4, seed=2)
    path = quantise(
        b.model(b("Softmax", y)),
        samples,
        tmp_path,
        form,
        ForceQuantizeNoInputCheck=True,
    )
    written = {f"{node.domain}.{node.op_type}" for node in onnx.load(path).graph.node}
    listed = command("--list-ops").stdout.split()
    fused = ("com.microsoft.QLinear", "com.microsoft.QGemm")
    assert {name for name in listed if name.startswith(fused)} <= written
    assert max(worst_layer_steps(path, *families.pictures(1, seed=1)).values()) <= 1


@pytest.mark.parametrize(
    ("family", "weights", "per_channel"),
    [
        (families.bert, S8, True),
        (families.bert, U8, False),
        (families.resnet, U8, False),
    ],
)
def test_dynamic_quantisation(family, weights, per_channel, tmp_path):
    make = families.sentences if family is families.bert else families.pictures
    onnx.save(family(), tmp_path / "float.onnx")
    path = tmp_path / "dynamic.onnx"
    quantize_dynamic(tmp_path / "float.onnx", path, weight_type=weights, per_channel=per_channel)
    assert "DynamicQuantizeLinear" in {node.op_type for node in onnx.load(path).graph.node}
    (inputs,) = make(1, seed=1)
    calibration = save_samples(tmp_path / "samples", make(8, seed=2))
    run = infer(path, inputs, "--calibrate", calibration)
    assert relative_error(run.output, *reference(path, inputs).values()) < 0.03
    assert max(worst_layer_steps(path, inputs).values()) <= 1
