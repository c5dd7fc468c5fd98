"""Blocks of lines and strips of windows: what they save, as ratios, and that no bit changes."""

import numpy as np
import pytest
from network_support import Builder, infer, reference, relative_error

ROOMY = ("--set", "ocm.bytes=268435456")


def ocm(size):
    return "--set", f"ocm.bytes={size}"


def layer_of(run, operator):
    return next(layer for layer in run.layers if operator in layer["operators"])


def quantised(b, x, scale, zero=0):
    scale, zero = np.float32(scale), np.int8(zero)
    return b("DequantizeLinear", b("QuantizeLinear", x, scale, zero), scale, zero)


SPELLINGS = ["plain", "mask", "where", "operator", "grouped", "by hand", "columns", "int8", "zeros"]


def attention(spelling, heads, queries, keys, size):
    """A model of attention in one of its spellings, and inputs for it."""
    b = Builder(opset=23 if spelling in ("operator", "grouped") else 18)
    shared = 1 if spelling == "grouped" else heads
    shapes = {"q": [heads, queries], "k": [shared, keys], "v": [shared, keys]}
    inputs = {name: b.normal(1, *shape, size) for name, shape in shapes.items()}
    q, k, v = (b.input(name, array.shape) for name, array in inputs.items())
    if spelling in ("operator", "grouped"):
        return b.model(b("Attention", q, k, v, is_causal=int(spelling == "grouped"))), inputs

    def turned(x):
        return b("Transpose", x, perm=[0, 1, 3, 2])

    def rounded(x, scale, zero=3):
        is_quantised = spelling in ("int8", "zeros")
        return quantised(b, x, scale, zero * (spelling == "zeros")) if is_quantised else x

    if spelling == "columns":
        shares = b("Softmax", b("Mul", b("MatMul", k, turned(q)), size**-0.5), axis=-2)
        return b.model(b("MatMul", turned(v), shares)), inputs
    scores = rounded(b("MatMul", rounded(q, 0.03), rounded(turned(k), 0.03)), 0.25)
    scores = rounded(b("Div", scores, size**0.5), 0.04)
    seen = np.tril(np.ones((queries, keys), bool), 5)
    if spelling == "mask":
        scores = b("Add", scores, np.where(seen, 0, np.finfo(np.float32).min).astype(np.float32))
    if spelling == "where":
        scores = b("Where", seen, scores, -1e9)
    if spelling == "by hand":
        powers = b("Exp", b("Sub", scores, b("ReduceMax", scores, [-1])))
        shares = b("Div", powers, b("ReduceSum", powers, [-1]))
    else:
        shares = rounded(b("Softmax", scores, axis=-1), 1 / 512, -128)
    return b.model(rounded(b("MatMul", shares, rounded(v, 0.03)), 0.01)), inputs


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_scores_never_reach_ddr(spelling):
    model, inputs = attention(spelling, 4, 256, 384, 16)
    run = infer(model, inputs, *ocm(1 << 18))
    scores = 4 * 256 * 384
    assert run.record["epu"]["bytes"]["ocm_to_ddr"] < scores * 0.75
    assert run.cycles < 1.3 * infer(model, inputs, *ROOMY).cycles


@pytest.mark.parametrize("seed", range(3 * len(SPELLINGS)))
def test_blocks_change_no_bit_and_no_layers_error(seed):
    random = np.random.default_rng(seed)
    heads, queries, keys, size = random.integers([2, 20, 30, 3], [5, 90, 300, 20]).tolist()
    model, inputs = attention(SPELLINGS[seed % len(SPELLINGS)], heads, queries, keys, size)
    options = ["--precision", ["16", "32", "auto"][seed // len(SPELLINGS)]]
    whole = infer(model, inputs, *options, *ROOMY)
    scores = heads * queries * keys
    assert whole.record["epu"]["peak_ocm_bytes"] > 4 * scores
    machine = ["--set", f"grid.size={random.choice([5, 8, 16])}", *ocm(max(2 * scores, 40_000))]
    blocked = infer(model, inputs, *options, *machine)
    assert np.array_equal(blocked.output, whole.output)
    assert [own["error"] for own in blocked.layers] == [own["error"] for own in whole.layers]
    assert sum(own["total_cycles"] for own in blocked.layers) == blocked.cycles
    assert infer(model, inputs, *options, *machine, "--cycles-only").cycles == blocked.cycles


@pytest.mark.parametrize("size", [1 << 17, 1 << 23])
@pytest.mark.parametrize("precision", ["16", "32"])
@pytest.mark.parametrize(
    "operator, shape, axis",
    [
        ("Softmax", [3, 211, 515], -1),
        ("Softmax", [2, 21, 90, 90], 1),
        ("LogSoftmax", [600, 500], -1),
        ("LayerNormalization", [700, 384], -1),
        ("InstanceNormalization", [1, 96, 50, 50], None),
    ],
)
def test_a_lone_softmax_or_normalisation_crosses_ddr_once(operator, shape, axis, precision, size):
    b = Builder()
    x, length = b.input("x", shape), shape[-1 if axis else 1]
    weights = [b.normal(length) + 3, b.normal(length)] if "Norm" in operator else []
    model = b.model(b(operator, x, *weights, **({"axis": axis} if axis else {})))
    inputs = {"x": b.normal(*shape)}
    run = infer(model, inputs, "--precision", precision, *ocm(size))
    assert relative_error(run.output, *reference(model, inputs).values()) < 0.01
    once, moved = inputs["x"].size * int(precision) // 8, run.record["epu"]["bytes"]
    assert moved["ocm_to_ddr"] == once
    assert moved["ddr_to_ocm"] < 1.05 * once


def test_a_stem_pools_in_a_fraction_of_its_convolutions_time():
    b = Builder()
    x = b("Relu", b.conv(b.input("x", [1, 3, 112, 112]), 3, 64, size=7, stride=2))
    x = b("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    run = infer(b.model(b.conv(x, 64, 8)), {"x": b.normal(1, 3, 112, 112)}, "--precision", "8")
    pool = layer_of(run, "MaxPool")
    assert pool["total_cycles"] < run.layers[0]["total_cycles"] / 4
    assert pool["bytes"]["neighbour"] > 0


@pytest.mark.parametrize("counts_padding", [0, 1])
def test_an_average_pool_fetches_its_input_about_once(counts_padding):
    b = Builder()
    x, inputs = b.input("x", [1, 32, 56, 56]), {"x": b.normal(1, 32, 56, 56)}
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    model = b.model(b("AveragePool", x, count_include_pad=counts_padding, **window))
    run = infer(model, inputs, "--precision", "16")
    assert relative_error(run.output, *reference(model, inputs).values()) < 1e-3
    assert run.record["epu"]["bytes"]["ocm_to_array"] < 2 * (2 * inputs["x"].size)


@pytest.mark.parametrize(
    "mode, coordinates, side",
    [
        ("linear", "half_pixel", 64),
        ("linear", "align_corners", 64),
        ("linear", "asymmetric", 75),
        ("nearest", "asymmetric", 64),
        ("nearest", "half_pixel", 75),
    ],
)
def test_a_resize_costs_little_beside_the_convolution_after_it(mode, coordinates, side):
    b = Builder()
    x, inputs = b.conv(b.input("x", [1, 3, 32, 32]), 3, 32), {"x": b.normal(1, 3, 32, 32)}
    sizes = np.array([1, 32, side, side])
    x = b("Resize", x, "", "", sizes, mode=mode, coordinate_transformation_mode=coordinates)
    model = b.model(b.conv(x, 32, 16))
    run = infer(model, inputs, "--precision", "16")
    assert relative_error(run.output, *reference(model, inputs).values()) < 1e-3
    assert layer_of(run, "Resize")["total_cycles"] < run.layers[-1]["total_cycles"] / 4


@pytest.mark.parametrize(
    "side, size, stride, least",
    [
        (56, 3, 1, [0.065, 0.2]),
        (28, 5, 1, [0.12, 0.3]),
        (28, 5, 2, [0.05, 0.15]),
        (7, 7, 1, [0.06, 0.16]),
    ],
)
@pytest.mark.parametrize("precision", ["8", "16"])
def test_depthwise_layers_use_the_macs(side, size, stride, least, precision):
    b, channels = Builder(), 96
    x = b("Relu", b.conv(b.input("x", [1, 8, side, side]), 8, channels, size=1))
    x = b("Relu", b.conv(x, channels, channels, size, stride, group=channels))
    model, inputs = b.model(b.conv(x, channels, 8, size=1)), {"x": b.normal(1, 8, side, side)}
    run = infer(model, inputs, "--precision", precision)
    assert relative_error(run.output, *reference(model, inputs).values()) < 0.04
    assert run.layers[1]["mac_utilisation"] > least[precision == "16"]
    assert run.layers[1]["mac_peak"] == run.record["epu"]["mac_peak"] == f"{precision}-bit"
    assert f"{precision}-bit" in run.stdout
