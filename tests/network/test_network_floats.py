"""Float models against onnxruntime, on inputs that they were not calibrated on."""

import network_families as families
import numpy as np
import pytest
from network_support import Builder, infer, reference, relative_error, save_samples

# An OCM this small sends most tensors through DDR, in many blocks.
CRAMPED = ("--machine", "q8", "--set", "ocm.bytes=12288")


def counts(run):
    return [{key: value for key, value in layer.items() if key != "error"} for layer in run.layers]


def check_everywhere(model, inputs, options):
    """The bits do not depend on the machine, nor the counts on whether data is computed."""
    run = infer(model, inputs, *options)
    for machine in [("--machine", "q32"), CRAMPED]:
        other = infer(model, inputs, *options, *machine)
        np.testing.assert_equal(other.outputs, run.outputs)
        assert counts(infer(model, inputs, *options, *machine, "--cycles-only")) == counts(other)
    assert sum(layer["total_cycles"] for layer in run.layers) == run.record["cycles"]
    for route, total in run.record["epu"]["bytes"].items():
        assert sum(layer["bytes"][route] for layer in run.layers) == total
    return run


@pytest.mark.parametrize("family", families.VISION)
@pytest.mark.parametrize(("precision", "bound"), [("16", 0.003), ("auto", 0.02)])
def test_vision_family(family, precision, bound, tmp_path):
    model, (inputs,) = family(), families.pictures(1, seed=1)
    options = ("--calibrate", save_samples(tmp_path, families.pictures(16, seed=2)))
    run = check_everywhere(model, inputs, (*options, "--precision", precision))
    (expected,) = reference(model, inputs).values()
    error = relative_error(run.output, expected)
    assert error < bound
    assert run.layers[-1]["error"] == pytest.approx(error, rel=0.05, abs=1e-5)
    assert {finding["kind"] for finding in run.record["findings"]} <= {"replanned"}


@pytest.mark.parametrize("opset", [13, 17, 20])
def test_encoder_masks_padding_that_calibration_never_saw(opset, tmp_path):
    model, (inputs,) = families.bert(opset), families.sentences(1, seed=1, padding=4)
    options = ("--calibrate", save_samples(tmp_path, families.sentences(8, seed=2)))
    run = check_everywhere(model, inputs, (*options, "--precision", "16"))
    (expected,) = reference(model, inputs).values()
    assert relative_error(run.output, expected) < 0.002
    assert max(layer["error"] for layer in run.layers) < 0.002


def test_only_the_layer_whose_input_has_outliers_gets_16_bits():
    b = Builder()
    calm, spiky = b.input("calm", [64, 256]), b.input("spiky", [64, 256])
    model = b.model(b.dense(calm, 256, 8), b.dense(spiky, 256, 8))
    inputs = {"calm": b.normal(64, 256), "spiky": b.normal(64, 256)}
    inputs["spiky"][0, 0] = 100
    auto, eight = infer(model, inputs, "--tolerance", "5"), infer(model, inputs, "--precision", "8")
    assert [layer["mac_bits"] for layer in auto.layers] == [[8, 8], [16, 8]]
    assert auto.layers[1]["error"] < eight.layers[1]["error"] / 5
    assert [finding["kind"] for finding in auto.record["findings"]] == ["self-calibration"]
    assert "calibrated on the input itself" in auto.stderr


def test_normalisation_activation_and_residual_fuse_into_the_convolution():
    b = Builder()
    x = b.input("x", [1, 8, 9, 9])
    model = b.model(b("Relu", b("Add", b.batch_norm(b.conv(x, 8, 8), 8), x)))
    (layer,) = infer(model, {}).layers
    assert layer["operators"] == ["Conv", "BatchNormalization", "Add", "Relu"]
    assert layer["macs"] == 8 * 8 * 9 * 81


def late_layers(count):
    b = Builder()
    x = b.input("x", [1, 256, 7, 7])
    for _ in range(count):
        x = b("Relu", b.conv(x, 256, 256))
    return b.model(x)


def test_7x7_maps_keep_a_q32_busy_when_weights_arrive_in_time():
    fast_link = ("--set", "ddr.bytes_per_cycle=256")
    run = infer(late_layers(3), {}, "--machine", "q32", "--precision", "8", *fast_link)
    # One position to a core would use 49 of the 1024.
    assert run.layers[1]["mac_utilisation"] > 0.4


def test_tensors_stay_on_chip_and_weights_are_fetched_ahead():
    run = infer(late_layers(4), {}, "--machine", "q8", "--precision", "8")
    assert [layer["output_memory"] for layer in run.layers] == [
        "ocm",
        "ocm",
        "ocm",
        "ddr",
    ]
    assert run.record["epu"]["bytes"]["ocm_to_ddr"] == 256 * 49 * 2
    assert run.layers[2]["bytes"]["ddr_to_ocm"] >= 256 * 256 * 9
    assert run.layers[2]["cycles"]["data_external"] == 0


def test_cycles_only_computes_the_indices_that_steer_a_gather():
    b = Builder()
    best = b("ArgMax", b.dense(b.input("x", [5, 16]), 16, 7), axis=1, keepdims=0)
    model, inputs = b.model(b("Gather", b.normal(7, 300), best)), {"x": b.normal(5, 16)}
    run = check_everywhere(model, inputs, ("--precision", "16"))
    assert relative_error(run.output, *reference(model, inputs).values()) < 1e-3


@pytest.mark.parametrize("seed", range(30))
def test_random_windows(seed):
    b = Builder(opset=19, seed=seed)
    rank = 1 + seed % 3
    groups, channels, filters, batch = b.random.integers(1, 4, 4).tolist()
    kernel, strides, dilations = b.random.integers(1, 4, (3, rank)).tolist()
    pads = [int(b.random.integers(0, size)) for size in kernel * 2]
    shape = [batch, groups * channels, *b.random.integers(7, 12, rank).tolist()]
    x, window = (
        b.input("x", shape),
        {"strides": strides, "dilations": dilations, "pads": pads},
    )
    forward = b.normal(groups * filters, channels, *kernel)
    backward = b.normal(groups * channels, filters, *kernel)
    pool = {"kernel_shape": kernel, "ceil_mode": seed % 2, **window}
    model = b.model(
        b("Conv", x, forward, b.normal(groups * filters), group=groups, **window),
        b(
            "ConvTranspose",
            x,
            backward,
            b.normal(groups * filters),
            group=groups,
            **window,
        ),
        b(
            "ConvTranspose",
            x,
            backward,
            b.normal(groups * filters),
            group=groups,
            strides=kernel,
        ),
        b("MaxPool", x, **pool),
        b("AveragePool", x, count_include_pad=seed // 2 % 2, **pool),
    )
    inputs = {"x": b.normal(*shape)}
    run = check_everywhere(model, inputs, ("--precision", "16"))
    for name, expected in reference(model, inputs).items():
        assert relative_error(run.outputs[name], expected) < 1e-3, name


@pytest.mark.parametrize("shape", [(1, 70001, 1), (3, 1031, 2), (300, 257, 1), (2, 65, 130)])
def test_long_rows(shape):
    b = Builder()
    x = b.input("x", shape)
    reductions = [b(operator, x, axes=[1]) for operator in ("ReduceMean", "ReduceMax")]
    unit = b("LayerNormalization", x, b.normal(*shape[1:]), axis=1)
    model = b.model(
        *reductions, unit, b("Softmax", x, axis=1), b("Slice", x, [-1], [0], [1], [-97])
    )
    inputs = {"x": b.normal(*shape) + 3}
    run = check_everywhere(model, inputs, ("--precision", "16"))
    for name, expected in reference(model, inputs).items():
        assert relative_error(run.outputs[name], expected) < 4e-3, name


def test_narrow_integers_wrap_between_fused_steps():
    b = Builder()
    x = b.input("x", [256], np.uint8)
    model = b.model(b("Div", b("Add", b("Mul", x, x), np.uint8(200)), np.uint8(3)))
    values = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(infer(model, {"x": values}).output, (values * values + 200) // 3)


def test_weights_with_outliers_get_16_bits_in_a_layer_of_their_own():
    b = Builder()
    weights = b.normal(4096, 8)
    weights[0] = 60
    model = b.model(b("MatMul", b.dense(b.input("x", [4, 16]), 16, 4096), weights))
    assert [layer["mac_bits"] for layer in infer(model, {}, "--tolerance", "4").layers] == [
        [8, 8],
        [16, 16],
    ]


@pytest.mark.parametrize("size", [0, 1e-30, 1e-9, 1e-6, 1e-4])
@pytest.mark.parametrize(("precision", "bound"), [("8", 0.02), ("16", 2e-4)])
def test_a_dead_channel_keeps_its_bias_and_the_layer_its_width(size, precision, bound):
    b = Builder()
    weights = b.normal(3, 4, 1, 1) * np.float32([1, size, size])[:, None, None, None]
    model = b.model(b("Conv", b.input("x", [1, 4, 5, 5]), weights, [0.1, 3.3, -1.7]))
    inputs = {"x": b.normal(1, 4, 5, 5)}
    run, (expected,) = (
        infer(model, inputs, "--precision", precision),
        reference(model, inputs).values(),
    )
    assert run.layers[0]["mac_bits"] == [int(precision)] * 2
    assert relative_error(run.output, expected) < bound
    np.testing.assert_allclose(run.output[0, 1:], expected[0, 1:], atol=3e-4)
