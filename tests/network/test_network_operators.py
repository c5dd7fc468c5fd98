"""Operators and features that the onnx wheel's node tests cover thinly, against onnxruntime."""

import numpy as np
import onnx
import onnx.parser
import pytest
from network_support import Builder, Refused, infer, reference, relative_error, save_samples
from onnx import TensorProto, helper, numpy_helper


def agree(model, inputs, *options):
    run = infer(model, inputs, *options)
    for name, expected in reference(model, inputs).items():
        if expected.dtype.kind == "f" and expected.any():
            assert relative_error(run.outputs[name], expected) < 0.0205, name
        else:
            np.testing.assert_array_equal(run.outputs[name], expected, strict=True)
    return run


def parse(text, opsets='"" : 18'):
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")


@pytest.mark.parametrize(("length", "count"), [(1, 1), (37, 1), (37, 5), (37, 37), (1000, 20)])
def test_top_k_breaks_ties_by_position(length, count):
    b = Builder()
    x = b.input("x", [2, length, 3])
    results = [b("TopK", x, [count], axis=1, largest=largest, outputs=2) for largest in (0, 1)]
    agree(b.model(*results[0], *results[1]), {"x": b.normal(2, length, 3, spread=9).round()})


@pytest.mark.parametrize("seed", range(4))
def test_non_max_suppression_of_computed_scores(seed, tmp_path):
    b = Builder(seed=seed)
    scores = b("Sigmoid", b("MatMul", b.normal(3, 8), b.input("x", [2, 8, 60])))
    limits = [[50, 5][seed // 2]], [0.3], [0.6]
    boxes = b.input("boxes", [2, 60, 4])
    model = b.model(b("NonMaxSuppression", boxes, scores, *limits, center_point_box=seed % 2))
    feeds = [{"x": b.normal(2, 8, 60), "boxes": abs(b.normal(2, 60, 4)) * 99} for _ in range(3)]
    assert len(agree(model, feeds[0], "--calibrate", save_samples(tmp_path, feeds[1:])).output) > 20


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_in_both_directions_with_lengths(operator, gates):
    b = Builder()
    weights = [b.normal(2, gates * 16, size, spread=0.3) for size in (8, 16)]
    lengths, more = (
        b.input("lengths", [3], np.int32),
        {"linear_before_reset": 1} if gates == 3 else {},
    )
    operands = (
        b.input("x", [12, 3, 8]),
        *weights,
        b.normal(2, gates * 32),
        lengths,
        b.normal(2, 3, 16),
    )
    results = b(operator, *operands, direction="bidirectional", hidden_size=16, outputs=2, **more)
    agree(b.model(*results), {"x": b.normal(12, 3, 8), "lengths": np.int32([12, 5, 1])})


def test_a_shape_that_the_network_computes():
    b = Builder()
    x = b.input("x", [6, 8])
    total = b("ReduceSum", b("Ceil", b("Exp", b.dense(x, 8, 1))), keepdims=0)
    steps = b("Range", 0, b("Cast", total, to=TensorProto.INT64), 1)
    large = b("GatherND", x, b("Transpose", b("NonZero", b("Greater", x, 0.5))))
    run = agree(b.model(steps, large), {"x": b.normal(6, 8)})
    assert len(run.record["network"]["outputs"]) == 2


def test_an_index_out_of_range_is_refused_even_if_its_flat_place_exists():
    b = Builder()
    model = b.model(
        b("GatherElements", b.input("x", [3, 4]), b.input("i", [1, 1], np.int64), axis=1)
    )
    with pytest.raises(Refused, match="GatherElements.*index 5 is outside an axis of 4"):
        infer(model, {"x": b.normal(3, 4), "i": np.array([[5]])})


LOOP = """
    net (float[4] x) => (float[4] y, float[N, 4] steps, float[4] z) <float limit = {50}> {
        go = Constant <value = bool {1}> ()
        y, steps = Loop ("", go, x) <body = turn (int64 i, bool c, float[4] v) => (bool d, float[4] w, float[4] s) {
            w = Add(v, x)
            total = ReduceSum <keepdims = 0> (w)
            d = Less(total, limit)
            s = Neg(w)
        }>
        peak = ReduceMax <keepdims = 0> (y)
        high = Greater(peak, limit)
        z = If (high) <then_branch = a () => (float[4] t) { t = Sqrt(y) },
                       else_branch = b () => (float[4] e) { e = Mul(y, x) }>
    }
"""


@pytest.mark.parametrize("x", [[1, 2, 3, 1.5], [40, 1, 1, 1]])
def test_a_loop_and_a_branch_on_computed_conditions(x):
    agree(parse(LOOP), {"x": np.float32(x)})


def test_an_endless_loop_is_refused():
    with pytest.raises(Refused, match="limit of 10000 turns"):
        infer(parse(LOOP), {"x": np.zeros(4, np.float32)})


def test_local_functions_nest_and_take_attributes():
    header = '<domain: "own", opset_import: ["" : 18, "own" : 1]>'
    main = "net (float[32] x) => (float[32] y) { t = own.Twice <slope = 0.5> (x) y = own.Leak(t) }"
    leak = "Leak <alpha: float = 0.25> (a) => (t) { t = LeakyRelu <alpha: float = @alpha> (a) }"
    twice = "Twice <slope> (a) => (b) { t = own.Leak <alpha: float = @slope> (a) b = Add(t, t) }"
    x = Builder().normal(32)
    run = infer(parse(f"{main} {header} {leak} {header} {twice}", '"" : 18, "own" : 1'), {"x": x})
    assert relative_error(run.output, np.where(x < 0, x / 4, 2 * x)) < 0.02
    endless = "Twice <slope> (a) => (b) { b = own.Twice(a) }"
    with pytest.raises(Refused, match="function `Twice` passes the limit"):
        infer(parse(f"{main} {header} {leak} {header} {endless}", '"" : 18, "own" : 1'), {"x": x})


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initialisers(indices):
    model = parse("net (int32[2, 3] x) => (int32[2, 3] y) { y = Add(x, w) }")
    parts = (
        numpy_helper.from_array(np.int32([7, 9]), "w"),
        numpy_helper.from_array(np.array(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert infer(model, {"x": np.ones((2, 3), np.int32)}).output.tolist() == [[1, 8, 1], [1, 1, 10]]


def test_noise_has_its_distribution_and_repeats():
    b = Builder()
    x = b.input("x", [10000])
    noises = [
        b("RandomNormal", shape=[10000], mean=3.0, scale=2.0),
        b("RandomNormalLike", x, mean=3.0, scale=2.0),
        b("RandomUniform", shape=[10000], low=3 - 12**0.5, high=3 + 12**0.5),
        b("RandomUniformLike", x, low=3 - 12**0.5, high=3 + 12**0.5, seed=1.0),
    ]
    model, inputs = (
        b.model(*(b("Add", x, noise) for noise in noises)),
        {"x": np.zeros(10000, np.float32)},
    )
    found = np.array(list(infer(model, inputs).outputs.values()))
    np.testing.assert_allclose(found.mean(axis=1), 3, atol=0.1)
    np.testing.assert_allclose(np.cov(found), 4 * np.eye(4), atol=0.2)
    np.testing.assert_array_equal(list(infer(model, inputs).outputs.values()), found)


def test_operators_of_the_newest_opset():
    model = parse(
        "net (float[40] x) => (float[40] a, float[40] b) { a = Expm1(x) b = Log1p(x) }", '"" : 29'
    )
    x = np.logspace(-9, 0, 40, dtype=np.float32)
    outputs = infer(model, {"x": x}, "--precision", "float").outputs
    np.testing.assert_allclose([outputs["a"], outputs["b"]], [np.expm1(x), np.log1p(x)], rtol=1e-5)


def test_the_highest_of_two_opsets_counts():
    model = parse(
        "net (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax(x) }", '"" : 11, "ai.onnx" : 13'
    )
    np.testing.assert_allclose(
        infer(model, {"x": Builder().normal(1, 2, 2)}).output.sum(-1), 1, atol=0.02
    )


def test_quantising_rounds_before_it_adds_the_zero_point():
    b = Builder()
    x = b.input("x", [2, 4])
    by_row = b("QuantizeLinear", x, [1.0, 1.0], np.uint8([1, 2]), axis=0)
    halves = {"x": np.float32([[0.5, 1.5, 2.5, 3.5], [-1, 0.5, 1.5, 254]])}
    agree(b.model(by_row, b("DynamicQuantizeLinear", x, outputs=3)[0]), halves)


def test_resizing_integers_rounds_and_saturates():
    b = Builder(opset=19)
    x, step = b.input("x", [1, 1, 1, 12], np.uint8), np.uint8([[[[0] * 4 + [255] * 6 + [0] * 2]]])
    model = b.model(b("Resize", x, "", [1, 1, 1, 0.75], mode="cubic", antialias=1))
    (expected,) = reference(model, {"x": step}).values()
    np.testing.assert_allclose(infer(model, {"x": step}).output.astype(int), expected, atol=1)
    b = Builder(opset=19)
    model = b.model(b("Resize", b.input("x", [2], np.int8), "", [2.0], mode="linear"))
    assert infer(model, {"x": np.int8([0, 7])}).output.tolist() == [0, 2, 5, 7]


@pytest.mark.parametrize("scale", [0.6, 1.7])
def test_resizing_at_the_corners_and_in_opset_10(scale):
    inputs, scales = {"x": np.arange(9, dtype=np.float32).reshape(1, 1, 1, 9)}, [1, 1, 1, scale]
    b = Builder(opset=10)
    agree(b.model(b("Resize", b.input("x", [1, 1, 1, 9]), scales, mode="nearest")), inputs)
    b, how = Builder(), {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    agree(b.model(b("Resize", b.input("x", [1, 1, 1, 9]), "", scales, **how)), inputs)
