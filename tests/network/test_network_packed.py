"""Weights that stay packed, and 8-bit products with zero points, against onnxruntime."""

import ml_dtypes
import numpy as np
import pytest
from network_support import Builder, Refused, infer, reference, relative_error

MS = {"domain": "com.microsoft"}
NARROW = {"int4": ml_dtypes.int4, "uint4": ml_dtypes.uint4, "int8": np.int8, "uint8": np.uint8}
SMALL_CHIP = ["--machine", "q8", "--set", "ocm.bytes=32768", "--set", "core.register_words=128"]


def codes(b, kind, *shape):
    limits = ml_dtypes.iinfo(NARROW[kind])
    return b.random.integers(limits.min, limits.max + 1, shape).astype(NARROW[kind])


def scales(b, *shape):
    return np.float32(b.random.uniform(0.005, 0.02, shape) * b.random.choice([-1, 1], shape))


def feed(b, **arrays):
    for name, array in arrays.items():
        b.input(name, array.shape, array.dtype)
    return arrays


def checked(model, inputs, *options, limit=0.02):
    run = infer(model, inputs, *options)
    (expected,) = reference(model, inputs).values()
    assert relative_error(run.output, expected) < limit
    return run


def fetched(run):
    return run.record["epu"]["bytes"]["ddr_to_ocm"]


def n_bits(rows, depth, columns, bits=4, block=32, zeros=None, groups=None):
    b, blocks = Builder(), -(-depth // block)
    inputs = feed(b, x=b.normal(1, rows, depth))
    zero_points = {
        None: "",
        "packed": codes(b, "uint8", columns, -(-blocks * bits // 8)),
        "whole": np.float32(b.random.integers(0, 2**bits, (columns, blocks))),
        "real": np.float32(b.random.uniform(0, 2**bits, (columns, blocks))),
    }[zeros]
    weights = codes(b, "uint8", columns, blocks, block * bits // 8)
    operands = [weights, scales(b, columns, blocks), zero_points]
    operands += ["" if groups is None else np.int32(groups), b.normal(columns, spread=0.1)]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return b.model(b("MatMulNBits", "x", *operands, **sizes, **MS)), inputs


FORMS = [(bits, zeros) for bits in [2, 4, 8] for zeros in [None, "packed"]]


@pytest.mark.parametrize("bits, zeros", [*FORMS, (4, "whole"), (4, "real")])
@pytest.mark.parametrize(
    "sizes, block", [((1, 200, 300), 16), ((9, 75, 21), 32), ((2, 40, 5), 128)]
)
def test_matmul_n_bits(bits, zeros, sizes, block):
    model, inputs = n_bits(*sizes, bits, block, zeros)
    run = checked(model, inputs)
    assert run.layers[0]["mac_bits"][1] == bits
    assert np.array_equal(infer(model, inputs, *SMALL_CHIP).output, run.output)


@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize(
    "options, name, limit",
    [
        (["--precision", "8"], "8x4", 0.02),
        (["--precision", "16"], "16x4", 3e-4),
        (["--precision", "32"], "32x4", 2e-6),
        (["--precision", "float"], "floatxfloat", 2e-6),
    ],
)
def test_every_precision_takes_packed_weights(zeros, options, name, limit):
    model, inputs = n_bits(3, 160, 40, zeros=zeros)
    run = checked(model, inputs, *options, limit=limit)
    assert run.layers[0]["format"] == name
    assert infer(model, inputs, *options, "--cycles-only").cycles == run.cycles


def test_rows_of_very_different_sizes_keep_the_weights_packed():
    model, inputs = n_bits(4, 128, 32)
    model.graph.node[0].input.pop()
    inputs["x"] *= np.float32([1e4, 1, 1e-4, 1e-8])[:, None]
    found, (expected,) = infer(model, inputs), reference(model, inputs).values()
    assert found.layers[0]["format"] in ["16x4r", "32x4"]
    assert max(map(relative_error, found.output[0], expected[0])) < 1e-3


@pytest.mark.parametrize("groups", [np.arange(96) % 3, np.arange(96) // 40])
def test_channels_may_name_their_blocks(groups):
    checked(*n_bits(2, 96, 10, zeros="whole", groups=groups))


@pytest.mark.parametrize("bits, zeros, most", [(4, None, 0.6), (4, "packed", 0.63), (8, None, 1.1)])
def test_one_row_is_bound_by_the_link_to_ddr(bits, zeros, most):
    run = checked(*n_bits(1, 1024, 2048, bits, zeros=zeros))
    assert fetched(run) < most * 1024 * 2048
    assert run.layers[0]["limit"] == "ddr"
    assert run.cycles < 1.1 * fetched(run) / 12.8
    assert run.layers[0]["cycles"]["compute"] > 1024 * 2048 / 32 / 256, "each block is scaled"


def test_weights_of_the_wrong_size_are_refused():
    model, inputs = n_bits(1, 64, 8)
    next(own for own in model.graph.node[0].attribute if own.name == "N").i = 9
    with pytest.raises(Refused, match="9 x 64 of 4 bits in blocks of 32 need 288 of uint8"):
        infer(model, inputs)


def test_the_myriad_runs_packed_weights():
    checked(*n_bits(3, 75, 21, zeros="packed"), "--machine", "myriad2")


def dequantised(b, kind, shape, axis, block, has_zeros):
    """Weights with one scale if there is no axis, and otherwise one for each position or block."""
    grid = () if axis is None else (shape[axis],)
    if block:
        grid = [-(-size // block) if at == axis else size for at, size in enumerate(shape)]
    zeros = [codes(b, kind, *grid)] if has_zeros else []
    steps = np.abs(scales(b, *grid)) / (1 if "4" in kind else 16)
    operands = [codes(b, kind, *shape), steps, *zeros]
    return b("DequantizeLinear", *operands, axis=axis or 0, block_size=block)


def rounded(b, x, scale, zero):
    return b("DequantizeLinear", b("QuantizeLinear", x, scale, zero), scale, zero)


# The operator, its attributes, and the shapes of its data and its weights.
READERS = {
    "MatMul": ("MatMul", {}, (2, 512), (512, 160)),
    "Gemm": ("Gemm", {"transB": 1}, (2, 512), (160, 512)),
    "Conv": ("Conv", {"pads": [1] * 4}, (1, 64, 4, 4), (96, 64, 3, 3)),
    "grouped": ("Conv", {"group": 4}, (1, 256, 3, 3), (128, 64, 3, 3)),
}
GRIDS = [(None, 0), (0, 0), (1, 0), (0, 32), (1, 32)]


@pytest.mark.parametrize("kind, is_quantised", [("int4", False), ("uint4", True)])
@pytest.mark.parametrize("axis, block", GRIDS)
@pytest.mark.parametrize("reader", READERS)
def test_dequantised_weights_cross_the_link_packed(reader, axis, block, kind, is_quantised):
    b, (operator, attributes, data, shape) = Builder(21), READERS[reader]
    inputs = feed(b, x=b.normal(*data))
    x = rounded(b, "x", 0.03, np.int8(5)) if is_quantised else "x"
    weights = dequantised(b, kind, shape, axis, block, has_zeros=kind == "uint4")
    y = b(operator, x, weights, **attributes)
    y = b("Add", y, b.input("skip", ()))
    inputs["skip"] = np.array(0.5, np.float32)
    model = b.model(rounded(b, y, 0.1, np.int8(-3)) if is_quantised else y)
    run = checked(model, inputs)
    assert fetched(run) - 2 * inputs["x"].size < 0.7 * np.prod(shape)
    assert np.array_equal(infer(model, inputs, *SMALL_CHIP).output, run.output)


@pytest.mark.parametrize("axis, block", [(0, 0), (1, 32)])
@pytest.mark.parametrize("data", [(512,), (512, 1), (2, 512, 3)])
def test_weights_on_the_left_stay_packed(data, axis, block):
    b = Builder(21)
    inputs = feed(b, x=b.normal(*data))
    weights = dequantised(b, "uint4", (160, 512), axis, block, has_zeros=True)
    run = checked(b.model(b("MatMul", weights, "x")), inputs)
    assert fetched(run) - 2 * inputs["x"].size < 0.7 * 160 * 512


@pytest.mark.parametrize("shape, axis, block", [((2560, 32), 0, 0), ((160, 16, 32), 2, 32)])
def test_a_list_of_blocks_that_is_reshaped_stays_packed(shape, axis, block):
    b = Builder(21)
    inputs = feed(b, x=b.normal(2, 512))
    weights = b("Reshape", dequantised(b, "uint4", shape, axis, block, has_zeros=True), [160, 512])
    run = checked(b.model(b("Gemm", "x", weights, transB=1)), inputs)
    assert fetched(run) - 2 * inputs["x"].size < 0.7 * 160 * 512


@pytest.mark.parametrize("kind, has_zeros", [("int8", False), ("uint8", True)])
@pytest.mark.parametrize("reader, axis", [("MatMul", 0), ("Gemm", 1), ("Conv", 1)])
def test_blocks_of_bytes_cross_as_bytes(reader, axis, kind, has_zeros):
    b, (operator, attributes, data, shape) = Builder(21), READERS[reader]
    inputs = feed(b, x=b.normal(*data))
    weights = dequantised(b, kind, shape, axis, 32, has_zeros)
    model = b.model(b(operator, "x", weights, **attributes))
    assert fetched(checked(model, inputs, "--precision", "16", limit=1e-3)) < 1.22 * np.prod(shape)


@pytest.mark.parametrize("precision", ["auto", "32"])
@pytest.mark.parametrize("shape, block", [((7, 50, 3), 16), ((7, 50, 3), 20), ((7, 3, 3), 32)])
def test_blocks_that_do_not_fill_their_words_or_their_axis(shape, block, precision):
    b = Builder(21)
    inputs = feed(b, x=b.normal(2, shape[1], 6))
    y = b("Conv", "x", dequantised(b, "int4", shape, 1, block, True))
    checked(b.model(y), inputs, "--precision", precision)


@pytest.mark.parametrize("axis, block", GRIDS)
@pytest.mark.parametrize("gathered", [0, 1])
def test_a_gather_fetches_only_its_own_packed_rows(gathered, axis, block):
    b = Builder(21)
    inputs = feed(b, at=np.int64([[3, -1], [70, 33]]))
    table = dequantised(b, "uint4", (301, 255), axis, block, True)
    run = checked(b.model(b("Gather", table, "at", axis=gathered)), inputs)
    assert fetched(run) < 301 * 255 / 8


def test_one_table_serves_a_gather_and_a_product():
    b = Builder(21)
    inputs = feed(b, at=np.int64([3]))
    table = dequantised(b, "int4", (512, 256), 1, 32, False)
    run = checked(b.model(b("MatMul", b("Gather", table, "at"), b("Transpose", table))), inputs)
    assert fetched(run) < 0.7 * 512 * 256


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    "kind, bits, axes",
    [("uint8", bits, (0, 2)) for bits in [2, 4, 8]]
    + [("int4", 4, (1, 2)), ("uint4", 4, (0, 1)), ("int4", 4, (1, 1)), ("uint4", 4, (2, 0))],
)
def test_gather_block_quantized(kind, bits, axes, has_zeros):
    b, shape = Builder(21), [20, 18, 48]
    inputs = feed(b, at=np.int64([[3, 17], [-2, 3]]))
    grid = [-(-size // 16) if at == axes[1] else size for at, size in enumerate(shape)]
    in_bytes = lambda own: [*own[:2], -(-own[2] * bits // 8)] if kind == "uint8" else own
    zeros = [codes(b, kind, *in_bytes(grid))] if has_zeros else []
    operands = [codes(b, kind, *in_bytes(shape)), "at", scales(b, *grid), *zeros]
    attributes = {"gather_axis": axes[0], "quantize_axis": axes[1], "bits": bits, "block_size": 16}
    checked(b.model(b("GatherBlockQuantized", *operands, **attributes, **MS)), inputs)


def product_of_activations(form, kind, zeros, rows):
    b = Builder(21)
    inputs = feed(b, a=codes(b, kind, 3, rows, 96), w=codes(b, kind, 3, 96, 80))
    p, q = (NARROW[kind](zero + (128 if kind == "uint8" else 0)) for zero in zeros)
    if form == "MatMulInteger":
        return b.model(b(form, "a", "w", p, q)), inputs
    if form == "QLinearMatMul":
        return b.model(b(form, "a", 0.02, p, "w", 0.03, q, 2.0, p)), inputs
    y = b("MatMul", b("DequantizeLinear", "a", 0.02, p), b("DequantizeLinear", "w", 0.03, q))
    return b.model(b("QuantizeLinear", y, 2.0, p)), inputs


@pytest.mark.parametrize("kind", ["int8", "uint8"])
@pytest.mark.parametrize("zeros", [(3, 0), (0, -7), (-128, 127)])
@pytest.mark.parametrize("form", ["MatMulInteger", "QLinearMatMul", "QDQ"])
def test_zero_points_leave_a_product_of_activations_at_8_bits(form, zeros, kind):
    model, inputs = product_of_activations(form, kind, zeros, rows=128)
    run, plain = infer(model, inputs), infer(*product_of_activations(form, kind, (0, 0), rows=128))
    (expected,) = reference(model, inputs).values()
    assert np.abs(run.output.astype(int) - expected).max() <= (form != "MatMulInteger")
    assert run.layers[0]["mac_bits"] == [8, 8]
    assert run.cycles < 1.3 * plain.cycles
    assert np.array_equal(infer(model, inputs, *SMALL_CHIP).output, run.output)


def test_zero_points_that_the_run_finds_leave_the_product_at_8_bits():
    b = Builder(21)
    inputs = feed(b, a=b.normal(2, 9, 40) + 1, w=b.normal(2, 40, 11) - 1)
    (a, _, p), (w, _, q) = (b("DynamicQuantizeLinear", name, outputs=3) for name in "aw")
    model = b.model(b("MatMulInteger", a, w, p, q))
    run = checked(model, inputs, limit=1e-3)
    assert [layer["mac_bits"] for layer in run.layers if layer["mac_bits"]] == [[8, 8]]


def test_each_row_and_column_may_have_its_own_zero_point():
    b = Builder(21)
    inputs = feed(b, a=codes(b, "uint8", 9, 40), w=codes(b, "int8", 40, 11))
    p, q = codes(b, "uint8", 9), codes(b, "int8", 11)
    run = infer(b.model(b("MatMulInteger", "a", "w", p, q)), inputs)
    expected = (inputs["a"].astype(int) - p[:, None]) @ (inputs["w"].astype(int) - q)
    assert run.output.tolist() == expected.tolist()
    assert run.layers[0]["mac_bits"] == [8, 8]
