"""Element types wider and narrower than the array's, bits, sequences and sampling."""

import numpy as np
import pytest
from network_support import Builder, Refused, infer, reference, relative_error
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

FLOAT, HALF, DOUBLE = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE
INT64 = TensorProto.INT64


def doubles(b, number):
    return b("Constant", value=numpy_helper.from_array(np.array(number, np.float64)))


def assert_same(model, inputs):
    np.testing.assert_equal(infer(model, inputs).outputs, reference(model, inputs))


@pytest.mark.parametrize(
    "compute",
    [
        lambda b, x, start: b("Sub", x, doubles(b, start)),
        lambda b, x, start: b("Cast", b("Floor", b("Div", x, doubles(b, 7))), to=INT64),
        lambda b, x, start: b("Cast", b("Mul", x, x), to=INT64),
        lambda b, x, start: b("Cast", b("MatMul", x, doubles(b, np.eye(32))), to=INT64),
        lambda b, x, start: b("TopK", x, [3], outputs=2)[1],
        lambda b, x, start: b("Greater", b("Softmax", x), doubles(b, 0.1)),
    ],
    ids=["difference", "floor", "square", "product", "order", "softmax"],
)
def test_float64_arithmetic_is_right_or_refused(compute):
    def case(start):
        b = Builder()
        x = b("Cast", b.input("x", [32], np.int64), to=DOUBLE)
        return b.model(compute(b, x, start)), {"x": start + np.arange(32)}

    assert_same(*case(1000))
    with pytest.raises(Refused, match="the float run"):
        infer(*case(1_700_000_000))


def test_float64_constants_fold_with_all_their_bits():
    b = Builder()
    seconds = b("Sub", doubles(b, 1.7e9 + np.arange(8)), doubles(b, 1.7e9))
    model = b.model(b("Add", b.input("x", [8], np.int64), b("Cast", seconds, to=INT64)))
    assert_same(model, {"x": np.arange(8)})


def test_a_cast_to_float16_rounds():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.r_[ties, -np.nextafter(ties, 0)[::7], np.nextafter(ties, 1e9)[::7], 65519, 65520, 1e38]
    b = Builder()
    given, expected = b.input("x", x.shape), b.input("expected", x.shape)
    model = b.model(b("Equal", b("Cast", b("Cast", given, to=HALF), to=FLOAT), expected))
    with np.errstate(over="ignore"):
        inputs = {"x": x.astype(np.float32), "expected": x.astype(np.float16).astype(np.float32)}
    assert infer(model, inputs).output.all()


@pytest.mark.parametrize("narrow", [HALF, TensorProto.BFLOAT16])
def test_what_a_narrowing_cast_drops_is_seen(narrow):
    b = Builder()
    x = b.input("x", [64])
    model = b.model(b("Sub", x, b("Cast", b("Cast", x, to=narrow), to=FLOAT)))
    inputs = {"x": b.normal(64)}
    assert relative_error(infer(model, inputs).output, *reference(model, inputs).values()) < 0.02


def test_a_quantiser_does_not_excuse_the_float_layers_after_it():
    b = Builder()
    grid = (0.5, np.int8(0))
    x = b("DequantizeLinear", b("QuantizeLinear", b.input("x", [400, 32]), *grid), *grid)
    sums = b("MatMul", x, b.normal(32, 50, spread=20))
    inputs = {"x": b.normal(400, 32)}
    model = b.model(b("Sin", sums))
    assert relative_error(infer(model, inputs).output, *reference(model, inputs).values()) < 0.02
    assert_same(b.model(b("ArgMax", b("Add", sums, 1e5), axis=1)), inputs)


def test_wide_integers_survive_means_norms_ranges_and_padding():
    b = Builder(opset=18)
    huge = np.int64(2**60 + 1)
    x, start = b.input("x", [4, 7], np.int32), b.input("start", [], np.int64)
    steps = b("Range", start, b("Add", start, np.int64(5)), np.int64(2))
    model = b.model(b("ReduceMean", x, [1]), steps, b("Pad", b("Cast", x, to=INT64), [1] * 4, huge))
    assert_same(
        model, {"x": b.random.integers(2**30, 2**31, (4, 7), np.int32), "start": np.array(huge)}
    )

    b = Builder(opset=18)
    model = b.model(b("ReduceL2", b.input("x", [4, 7], np.int64), [1]))
    assert_same(model, {"x": b.random.integers(-99, 99, (4, 7))})
    with pytest.raises(Refused, match="differs from the float run"):
        infer(model, {"x": b.random.integers(2**27, 2**28, (4, 7))})


def test_sign_keeps_nan():
    b = Builder()
    model = b.model(b("Sign", b.input("x", [5])))
    assert_same(model, {"x": np.array([np.nan, -3, 0, 1e-9, np.inf], np.float32)})


def test_the_first_nan_is_the_greatest():
    b = Builder()
    model = b.model(b("ArgMax", b.input("x", [3, 4]), axis=1, keepdims=0))
    x = np.array([[np.nan] * 4, [1, np.nan, 3, 0], [1, 2, 3, 0]], np.float32)
    np.testing.assert_equal(infer(model, {"x": x}).output, x.argmax(1))


def test_a_recurrent_layer_ends_with_zeros_for_an_item_without_steps():
    b = Builder()
    inputs = {"x": b.normal(5, 3, 3), "lengths": np.array([5, 2, 0], np.int32)}
    x, lengths = (b.input(name, array.shape, array.dtype) for name, array in inputs.items())
    weights, states = (b.normal(1, 16, 3), b.normal(1, 16, 4), ""), b.normal(2, 1, 3, 4)
    model = b.model(*b("LSTM", x, *weights, lengths, *states, outputs=3, hidden_size=4))
    found = infer(model, inputs).outputs
    for name, expected in reference(model, inputs).items():
        assert relative_error(found[name], expected) < 0.02


def test_scan_along_any_axis_in_either_direction():
    b = Builder()
    steps = [
        helper.make_node("Add", ["sum", "row"], ["next"]),
        helper.make_node("Neg", ["next"], ["shown"]),
    ]
    ends = [
        helper.make_tensor_value_info(name, INT64, [4]) for name in ["sum", "row", "next", "shown"]
    ]
    body = helper.make_graph(steps, "body", ends[:2], ends[2:])
    ways = {
        f"scan_{end}_{kind}": [1] for end in ("input", "output") for kind in ("axes", "directions")
    }
    x = b.input("x", [4, 6], np.int64)
    model = b.model(*b("Scan", [1, 2, 3, 4], x, outputs=2, body=body, num_scan_inputs=1, **ways))
    assert_same(model, {"x": b.random.integers(-99, 99, (4, 6))})


@pytest.mark.parametrize("mode", ["wrap", "reflect", "edge"])
def test_negative_padding_crops_first(mode):
    b = Builder(opset=19)
    model = b.model(b("Pad", b.input("x", [6, 6], np.int32), [-1, 2, 3, -2], mode=mode))
    x = np.arange(36, dtype=np.int32).reshape(6, 6)
    expected = np.pad(x[1:, :-2], [(0, 3), (2, 0)], mode)
    np.testing.assert_equal(infer(model, {"x": x}).output, expected)


def test_gemm_of_any_rank_and_scatter_by_mean():
    b = Builder(opset=29)
    x, weights = b.normal(2, 5, 3), b.normal(5, 4)
    product = b("Gemm", b.input("x", x.shape), weights, transA=1)
    means = b(
        "ScatterElements", b.input("n", [3], np.int64), [0, 0, 2], [2, 4, -8], reduction="mean"
    )
    found = infer(b.model(product, means), {"x": x, "n": np.array([1, 5, 1])}).outputs
    assert relative_error(found[product], x.swapaxes(1, 2) @ weights) < 0.02
    assert found[means].tolist() == [2, 5, -4]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64])
def test_bits(dtype):
    b, ends = Builder(opset=28), np.iinfo(dtype)
    x, y = b.random.integers(ends.min, ends.max, (2, 80), dtype, endpoint=True)
    inputs = {"x": x, "y": y, "n": np.arange(80, dtype=dtype)}
    for name in inputs:
        b.input(name, [80], dtype)
    expected = {
        b("BitwiseAnd", "x", "y"): x & y,
        b("BitwiseOr", "x", "y"): x | y,
        b("BitwiseXor", "x", "y"): x ^ y,
        b("BitwiseNot", "x"): ~x,
        b("BitShift", "x", "n", direction="LEFT"): x << inputs["n"],
        b("BitShift", "x", "n", direction="RIGHT"): x >> inputs["n"],
    }
    np.testing.assert_equal(infer(b.model(*expected), inputs).outputs, expected)


def test_a_loop_collects_its_results_in_a_sequence():
    b = Builder()
    rows = b("SplitToSequence", b.input("x", [4, 6], np.int64), keepdims=0)
    steps = [
        helper.make_node("SequenceAt", [rows, "turn"], ["row"]),
        helper.make_node("Add", ["row", "turn"], ["sum"]),
        helper.make_node("SequenceInsert", ["list", "sum"], ["longer"]),
        helper.make_node("Identity", ["goes"], ["still"]),
    ]
    arguments = [
        helper.make_tensor_value_info("turn", INT64, []),
        helper.make_tensor_value_info("goes", TensorProto.BOOL, []),
        helper.make_tensor_sequence_value_info("list", INT64, None),
    ]
    results = [ValueInfoProto(name=name) for name in ("still", "longer")]
    body, empty = helper.make_graph(steps, "body", arguments, results), b("SequenceEmpty", dtype=7)
    sums = b("Loop", b("SequenceLength", rows), True, empty, body=body)
    first, last = (b("SequenceAt", sums, np.int64(at)) for at in (0, -1))
    ends = b("SequenceInsert", b("SequenceConstruct", first, last), last, np.int64(-2))
    stacked = b("ConcatFromSequence", b("SequenceErase", sums, np.int64(1)), axis=-1, new_axis=1)
    pairs = b("SplitToSequence", "x", np.int64(4), axis=1)
    model = b.model(stacked, b("ConcatFromSequence", ends, axis=0), b("SequenceAt", pairs, 1))
    inputs = {"x": b.random.integers(-99, 99, (4, 6))}
    assert_same(model, inputs)
    with pytest.raises(Refused, match="is not a tensor, but a sequence"):
        infer(b.model(sums), inputs)
    with pytest.raises(Refused, match="needs tensors, not a sequence"):
        infer(b.model(b("Neg", sums)), inputs)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample_within_and_beyond_the_picture(mode, padding, aligned):
    b = Builder(opset=20)
    inputs = {"x": b.normal(2, 3, 5, 7), "grid": b.normal(2, 4, 6, 2, spread=1.5)}
    names = [b.input(name, array.shape) for name, array in inputs.items()]
    model = b.model(b("GridSample", *names, mode=mode, padding_mode=padding, align_corners=aligned))
    assert relative_error(infer(model, inputs).output, *reference(model, inputs).values()) < 0.02
